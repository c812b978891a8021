"""`tf.autodiff`: reverse and forward differentiation."""

from keenflow.autodiff.tape import GradientTape

__all__ = ["GradientTape"]
