"""TensorFlow's C ABI, on the runtime. Nothing here is public to Python. See docs/c-api.md."""
