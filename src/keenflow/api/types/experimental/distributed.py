"""`tf.types.experimental.distributed`."""
