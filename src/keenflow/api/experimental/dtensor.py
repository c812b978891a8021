"""`tf.experimental.dtensor`. Keras imports it, but none of its names is built."""
