"""Modules, test cases and the alias."""

EXPORTS: dict[str, str] = {}
