"""`tf.profiler`."""

__all__: list[str] = []
