"""`tf.test`."""

from keenflow.autodiff.checker import compute_gradient

__all__ = ["compute_gradient"]
