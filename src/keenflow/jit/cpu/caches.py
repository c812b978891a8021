"""The size of the processor's cache, from which blocks take theirs. No result depends on it."""

import functools
from pathlib import Path

_SECOND_LEVEL = Path("/sys/devices/system/cpu/cpu0/cache/index2/size")
_LEAST, _USUAL, _MOST = 256 << 10, 512 << 10, 2 << 20


@functools.cache
def second_level_bytes() -> int:
    try:
        stated = int(_SECOND_LEVEL.read_text().strip().removesuffix("K")) << 10
    except (OSError, ValueError):
        return _USUAL
    return min(max(stated, _LEAST), _MOST)
