"""`tf.random`."""

from keenflow.ops.random_ops import normal, truncated_normal, uniform
from keenflow.ops.random_streams import set_seed

__all__ = ["normal", "set_seed", "truncated_normal", "uniform"]
