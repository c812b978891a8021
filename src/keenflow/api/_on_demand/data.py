"""Datasets and files."""

EXPORTS: dict[str, str] = {}
