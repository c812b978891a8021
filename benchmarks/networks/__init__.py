"""The whole networks of the benchmarks."""
