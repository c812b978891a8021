"""The settings that change a card's results. On the CPU there is no TF32, and all ops repeat."""

from typing import NamedTuple


class Settings(NamedTuple):
    tf32: bool = True
    deterministic: bool = False


# It is replaced whole, so it can be part of a key.
settings = Settings()
