"""The same work on a GPU, beside PyTorch, JAX and CuPy."""
