"""`tf.quantization`."""
