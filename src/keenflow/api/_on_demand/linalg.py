"""Linear algebra and signals."""

EXPORTS: dict[str, str] = {}
