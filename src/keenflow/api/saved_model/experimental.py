"""`tf.saved_model.experimental`."""
