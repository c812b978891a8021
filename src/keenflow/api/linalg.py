"""`tf.linalg`."""

from keenflow.ops.grids import eye
from keenflow.ops.linalg import matmul

__all__ = ["eye", "matmul"]
