"""The recurrent network of the benchmarks."""
