"""`tf.function`: signatures, the trace cache, and calls with and without a tape."""
