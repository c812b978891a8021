"""`tf.ragged`."""
