"""Philox 4x32-10 (Salmon et al., SC 2011), which maps a 128-bit counter to 128 random bits."""

from typing import Any, NamedTuple

import numpy as np

from keenflow.core.tensor import Array

_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_WORD = 0xFFFFFFFF

# Python's integers are quicker than NumPy's calls for a few blocks. Many go in pieces that stay
# in the processor's cache.
_FEW = 10
_PIECE = 1 << 13


def _encrypt(a: Any, b: Any, c: Any, d: Any, key: int) -> tuple[Any, Any, Any, Any]:
    """Takes the counter's words, lowest first, as ints or as uint64 arrays."""
    low_key, high_key = key & _WORD, key >> 32 & _WORD
    for _ in range(10):
        first, second = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
        a, c = (second >> 32) ^ b ^ low_key, (first >> 32) ^ d ^ high_key
        b, d = second & _WORD, first & _WORD
        low_key, high_key = (low_key + _KEY_STEPS[0]) & _WORD, (high_key + _KEY_STEPS[1]) & _WORD
    return a, b, c, d


class Philox(NamedTuple):
    """A place in a sequence. The counter's upper half is `sequence`, and its lower is `start`."""

    key: int
    sequence: int
    start: int

    def blocks(self, count: int) -> Array:
        """`count` rows of four uint32, for the counters from `start` on."""
        return self.blocks_at(np.arange(count))

    def blocks_at(self, offsets: Array) -> Array:
        """A row of four uint32 for each of the counters `start + offsets`."""
        upper = self.sequence & _WORD, self.sequence >> 32 & _WORD
        if offsets.size <= _FEW:
            counters = [self.start + offset for offset in offsets.tolist()]
            rows = [_encrypt(n & _WORD, n >> 32 & _WORD, *upper, self.key) for n in counters]
            return np.array(rows, np.uint32).reshape(-1, 4)
        words = np.empty((offsets.size, 4), np.uint32)
        for first in range(0, offsets.size, _PIECE):
            lower = offsets[first : first + _PIECE].astype(np.uint64) + self.start
            for column, word in enumerate(_encrypt(lower & _WORD, lower >> 32, *upper, self.key)):
                words[first : first + _PIECE, column] = word
        return words

    def skip(self, count: int) -> "Philox":
        return Philox(self.key, self.sequence, self.start + count)
