"""What is behind `tf.summary`."""
