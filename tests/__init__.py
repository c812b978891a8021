"""The tests, and the tools that record what TensorFlow answers to them."""
