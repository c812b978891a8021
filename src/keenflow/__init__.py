"""TensorFlow's eager runtime, rebuilt in pure Python."""
