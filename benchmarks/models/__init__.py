"""Other people's model files, loaded and run by keenflow and by TensorFlow."""
