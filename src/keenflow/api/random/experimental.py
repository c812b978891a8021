"""`tf.random.experimental`."""
