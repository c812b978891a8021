"""`tf.linalg`."""

from keenflow.ops.grids import eye
from keenflow.ops.linalg import matmul
from keenflow.ops.norms import global_norm, norm

__all__ = ["eye", "global_norm", "matmul", "norm"]
