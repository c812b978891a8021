"""Random numbers, initializers and images."""

EXPORTS: dict[str, str] = {}
