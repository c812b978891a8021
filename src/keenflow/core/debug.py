"""`KEENFLOW_DEBUG`: 1 shows traces and compiles, 2 timings, 3 graphs and 4 generated code."""

import os
import sys


def _read_level() -> int:
    text = os.environ.get("KEENFLOW_DEBUG", "").strip() or "0"
    if not text.isdecimal():
        raise ValueError(f"KEENFLOW_DEBUG must be a number from 0 to 4, but is {text!r}")
    return int(text)


LEVEL = _read_level()


def log(level: int, message: str) -> None:
    """Writes to standard error. A caller whose message is costly to make checks `LEVEL` first."""
    if level <= LEVEL:
        print(f"keenflow: {message}", file=sys.stderr)
