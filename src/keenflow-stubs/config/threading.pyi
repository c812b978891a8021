# Written by `make public-api`.
from keenflow.api._settings import (
    get_inter_op_parallelism_threads as get_inter_op_parallelism_threads,
)
from keenflow.api._settings import (
    set_inter_op_parallelism_threads as set_inter_op_parallelism_threads,
)
from keenflow.core.threads import (
    get_intra_op_parallelism_threads as get_intra_op_parallelism_threads,
)
from keenflow.core.threads import (
    set_intra_op_parallelism_threads as set_intra_op_parallelism_threads,
)
