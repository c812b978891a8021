"""`tf.compat.v1.nn`."""
