"""Philox 4x32-10 (Salmon et al., SC 2011), which maps a 128-bit counter to 128 random bits."""

from typing import Any, NamedTuple

import numpy as np

from keenflow.core import dtypes, offload
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Op
from keenflow.core.tensor import Array

_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_WORD = 0xFFFFFFFF
# A draw moves its stream on by this many blocks for each element, whatever it really uses.
BLOCKS_PER_ELEMENT = 256

# Up to this many blocks, arithmetic on one long Python int is quicker than a hundred NumPy calls.
_FEW = 128
# More go in pieces that stay in the processor's cache.
_PIECE = 1 << 13


class Philox(NamedTuple):
    """A place in a sequence. The counter's upper half is `sequence`, and its lower is `start`."""

    key: int
    sequence: int
    start: int

    def skip(self, count: int) -> "Philox":
        return Philox(self.key, self.sequence, self.start + count)

    def blocks(self, count: int) -> Array:
        """`count` rows of four uint32, for the counters from `start` on."""
        return self.blocks_at(np.arange(count))

    def blocks_at(self, offsets: Array) -> Array:
        """A row of four uint32 for each of the counters `start + offsets`."""
        carries, start = divmod(self.start, 2**64)
        counters = offsets.astype(np.uint64) + start
        here = Philox(self.key, self.sequence + carries, 0)
        words = here._blocks_of(counters)
        if start >= 2**63 and (wrapped := counters < start).any():
            words[wrapped] = here._replace(sequence=here.sequence + 1)._blocks_of(counters[wrapped])
        return words

    def _blocks_of(self, counters: Array) -> Array:
        count = counters.size
        if count <= _FEW:
            lanes = int.from_bytes(counters.astype("<u8", copy=False).tobytes(), "little")
            ones = int.from_bytes(b"\1\0\0\0\0\0\0\0" * count, "little")
            a, b, c, d = self._encrypt(lanes, ones)
            pairs = (a | b << 32 | (c | d << 32) << 64 * count).to_bytes(16 * count, "little")
            halves = np.frombuffer(pairs, "<u4").reshape(2, count, 2)
            return halves.swapaxes(0, 1).astype(np.uint32, "C").reshape(count, 4)
        if count >= offload.LARGE:
            place = [np.array(word % 2**64, np.uint64) for word in (self.key, self.sequence)]
            if compiled := offload.results(_Blocks, [counters, *place], {}):
                return np.stack(compiled, 1).astype("<u8", copy=False).view("<u4")
        words = np.empty((count, 4), np.uint32)
        for first in range(0, count, _PIECE):
            for column, word in enumerate(self._encrypt(counters[first : first + _PIECE], 1)):
                words[first : first + _PIECE, column] = word
        return words

    def _encrypt(self, counters: Any, ones: int) -> tuple[Any, Any, Any, Any]:
        """Works on 64-bit lanes: of a uint64 array, or of an int. `ones` is 1 in every lane."""
        mask = _WORD * ones
        a, b = counters & mask, counters >> 32 & mask
        c, d = (self.sequence & _WORD) * ones, (self.sequence >> 32 & _WORD) * ones
        low_key, high_key = self.key, self.key >> 32
        for _ in range(10):
            first, second = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
            a = (second >> 32 ^ b ^ (low_key & _WORD) * ones) & mask
            c = (first >> 32 ^ d ^ (high_key & _WORD) * ones) & mask
            b, d = second, first  # Their upper halves are masked off where they are used.
            low_key, high_key = low_key + _KEY_STEPS[0], high_key + _KEY_STEPS[1]
        return a, b & mask, c, d & mask


def _halves(counters: Array, key: Array, sequence: Array) -> list[Array]:
    a, b, c, d = Philox(int(key), int(sequence), 0)._encrypt(counters, 1)
    return [a | b << 32, c | d << 32]


class Place(NamedTuple):
    """`Philox` for a compiler, in uint64 scalars. Without a seed, no order of numbers is owed."""

    key: Term
    sequence: Term
    start: Term
    is_ordered: bool = True


def lower_block(m: Builder, place: Place, offsets: Term) -> list[Term]:
    """The four words, in uint64, for each of the counters `place.start + offsets`."""
    counters = place.start + offsets
    carries = m.cast(counters < offsets, dtypes.uint64)
    return lower_rounds(counters, place.key, place.sequence + carries)


def lower_rounds(counters: Term, key: Term, sequence: Term) -> list[Term]:
    # Upper halves are left as they fall until a product needs them clear, which costs nothing.
    a, b, c, d = counters, counters / 2**32, sequence, sequence / 2**32
    low_key, high_key = key, key / 2**32
    for _ in range(10):
        first, second = (a & _WORD) * _MULTIPLIERS[0], (c & _WORD) * _MULTIPLIERS[1]
        a, b, c, d = second / 2**32 ^ b ^ low_key, second, first / 2**32 ^ d ^ high_key, first
        low_key, high_key = low_key + _KEY_STEPS[0], high_key + _KEY_STEPS[1]
    return [word & _WORD for word in (a, b, c, d)]


def _lower_halves(m: Builder, counters: Term, key: Term, sequence: Term) -> list[Term]:
    a, b, c, d = lower_rounds(counters, key, sequence)
    return [a | b * 2**32, c | d * 2**32]


# Declared so that long draws can run compiled. It gives the two halves of each block.
_Blocks = Op(
    "_PhiloxBlocks",
    "counters: uint64, key: uint64, sequence: uint64",
    "low: uint64, high: uint64",
    kernel=_halves,
    shape=lambda counters, key, sequence: [counters.shape] * 2,
    lower=_lower_halves,
    listed=False,
)
