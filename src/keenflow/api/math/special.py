"""`tf.math.special`."""
