"""The graph IR, tracing, passes and the interpreter."""
