"""The same work, timed in keenflow, TensorFlow, PyTorch and JAX."""
