"""`tf.config`."""

from keenflow.function.modes import functions_run_eagerly, run_functions_eagerly

__all__ = ["functions_run_eagerly", "run_functions_eagerly"]
