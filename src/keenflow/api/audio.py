"""`tf.audio`."""
