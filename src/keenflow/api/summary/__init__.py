"""`tf.summary`: files of events for TensorBoard."""
