"""Strings, and sparse and ragged tensors."""

EXPORTS: dict[str, str] = {}
