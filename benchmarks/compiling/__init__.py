"""The cost of compiling: sizes that keep changing, very large graphs, and a network's start."""
