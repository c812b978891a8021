"""`tf.config.optimizer`."""
