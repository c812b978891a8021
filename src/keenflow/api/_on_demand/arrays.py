"""Indexing, padding, sorting, scatters and segments."""

EXPORTS: dict[str, str] = {}
