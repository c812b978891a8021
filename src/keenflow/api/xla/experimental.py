"""`tf.xla.experimental`."""
