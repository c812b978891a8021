"""The compiler: from a graph and its input shapes to native calls."""
