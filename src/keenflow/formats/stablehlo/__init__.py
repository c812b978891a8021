"""Writes a graph as a StableHLO module. It is a back end of `core/lowering.py`, and knows no op."""
