"""NVIDIA cards as physical devices. Without one, only `discovery` is loaded."""
