"""TensorFlow's namespaces."""
