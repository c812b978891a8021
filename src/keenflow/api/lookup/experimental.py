"""`tf.lookup.experimental`."""
