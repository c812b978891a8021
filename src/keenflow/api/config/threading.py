"""`tf.config.threading`."""
