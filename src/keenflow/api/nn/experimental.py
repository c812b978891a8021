"""`tf.nn.experimental`."""
