# Written by `make public-api`.
from keenflow.ops.ragged.functions import constant as constant
from keenflow.ops.ragged.functions import map_flat_values as map_flat_values
from keenflow.ops.ragged.functions import range as range
from keenflow.ops.ragged.layout import stack as stack
from keenflow.ops.ragged.rows import row_splits_to_segment_ids as row_splits_to_segment_ids
from keenflow.ops.ragged.rows import segment_ids_to_row_splits as segment_ids_to_row_splits
from keenflow.ops.ragged.selecting import boolean_mask as boolean_mask
from keenflow.ops.ragged.selecting import stack_dynamic_partitions as stack_dynamic_partitions
from keenflow.ops.sparse.crossing import ragged_cross as _cross
from keenflow.ops.sparse.crossing import ragged_cross_hashed as _cross_hashed

cross = _cross
cross_hashed = _cross_hashed
