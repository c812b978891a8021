# Written by `make public-api`.
from keenflow.ops.sparse.arithmetic import add as add
from keenflow.ops.sparse.arithmetic import maximum as maximum
from keenflow.ops.sparse.arithmetic import minimum as minimum
from keenflow.ops.sparse.arithmetic import reduce_max as reduce_max
from keenflow.ops.sparse.arithmetic import reduce_sum as reduce_sum
from keenflow.ops.sparse.arithmetic import softmax as softmax
from keenflow.ops.sparse.arithmetic import sparse_dense_matmul as sparse_dense_matmul
from keenflow.ops.sparse.counting import bincount as bincount
from keenflow.ops.sparse.crossing import cross as cross
from keenflow.ops.sparse.crossing import cross_hashed as cross_hashed
from keenflow.ops.sparse.layout import concat as concat
from keenflow.ops.sparse.layout import expand_dims as expand_dims
from keenflow.ops.sparse.layout import eye as eye
from keenflow.ops.sparse.layout import fill_empty_rows as fill_empty_rows
from keenflow.ops.sparse.layout import from_dense as from_dense
from keenflow.ops.sparse.layout import map_values as map_values
from keenflow.ops.sparse.layout import reorder as reorder
from keenflow.ops.sparse.layout import reset_shape as reset_shape
from keenflow.ops.sparse.layout import reshape as reshape
from keenflow.ops.sparse.layout import retain as retain
from keenflow.ops.sparse.layout import slice as slice
from keenflow.ops.sparse.layout import split as split
from keenflow.ops.sparse.layout import to_dense as to_dense
from keenflow.ops.sparse.layout import to_indicator as to_indicator
from keenflow.ops.sparse.layout import transpose as transpose
from keenflow.ops.sparse.tensor import SparseTensor as SparseTensor
from keenflow.ops.sparse_segments import sparse_segment_mean as _segment_mean
from keenflow.ops.sparse_segments import sparse_segment_sqrt_n as _segment_sqrt_n
from keenflow.ops.sparse_segments import sparse_segment_sum as _segment_sum

segment_mean = _segment_mean
segment_sqrt_n = _segment_sqrt_n
segment_sum = _segment_sum
