"""`tf.test.experimental`."""
