"""The ops and functions of `tf.signal` and `tf.audio`."""
