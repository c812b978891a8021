"""`tf.types.experimental`: classes for annotations and `isinstance`."""
