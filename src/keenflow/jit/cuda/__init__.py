"""The back end for NVIDIA cards: plans as CUDA C, cuBLAS calls, and the order to run them in."""
