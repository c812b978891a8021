"""`tf.sets`."""
