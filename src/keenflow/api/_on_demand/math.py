"""Elementwise mathematics, statistics and assertions."""

EXPORTS: dict[str, str] = {}
