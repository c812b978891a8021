"""`tf.io.gfile`: local files, with TensorFlow's errors."""
