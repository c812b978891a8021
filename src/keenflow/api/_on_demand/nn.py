"""Convolutions, pooling, normalisation and losses."""

EXPORTS: dict[str, str] = {}
