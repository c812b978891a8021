"""Graphs, checkpoints and saved models."""

EXPORTS: dict[str, str] = {}
