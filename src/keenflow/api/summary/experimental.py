"""`tf.summary.experimental`."""
