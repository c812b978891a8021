"""`tf.tpu`."""
