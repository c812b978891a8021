"""`tf.sysconfig`."""
