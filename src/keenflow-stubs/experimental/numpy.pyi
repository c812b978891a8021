# Written by `make public-api`.
from keenflow.ops.assertions import finfo as finfo
from keenflow.ops.numpy_style import select as select
