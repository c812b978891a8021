"""`tf.tpu.experimental`."""
