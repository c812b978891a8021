"""FarmHash's 64-bit fingerprint, written out where its library has no wheels.

The same formulas serve one string, on Python's integers, and many at once, on arrays of uint64.
Python's do not wrap, so they are cut to 64 bits before each shift to the right.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core.tensor import Array
from keenflow.ops.strings.elements import each, listed

# Takes an offset and a count of bytes, and gives the little-endian number there.
Read = Callable[..., Any]

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_WORD = 2**64 - 1
_BLOCK = 64
# Fewer strings than this are quicker one by one.
_MANY = 16


def _turned(x: Any, bits: int) -> Any:
    x = x & _WORD
    return x >> bits | x << 64 - bits


def _folded(x: Any) -> Any:
    x = x & _WORD
    return x ^ x >> 47


def _joined(u: Any, v: Any, factor: Any) -> Any:
    return _folded((v ^ _folded((u ^ v) * factor)) * factor) * factor & _WORD


def _up_to_3(read: Read, size: Any) -> Any:
    low, high = read(0, 1) + (read(size >> 1, 1) << 8), size + (read(size - 1, 1) << 2)
    return _folded(low * _K2 ^ high * _K0) * _K2 & _WORD


def _up_to_7(read: Read, size: Any) -> Any:
    return _joined(size + (read(0, 4) << 3), read(size - 4, 4), _K2 + size * 2)


def _up_to_16(read: Read, size: Any) -> Any:
    factor, first, last = _K2 + size * 2, read(0) + _K2, read(size - 8)
    return _joined(_turned(last, 37) * factor + first, (_turned(first, 25) + last) * factor, factor)


def _four_words(a: Any, b: Any, c: Any, d: Any, salt: Any, factor: Any) -> tuple[Any, Any]:
    rough = _turned(a + b, 43) + _turned(c, 30) + d
    return rough, _joined(rough, a + _turned(b + salt, 18) + c, factor)


def _up_to_32(read: Read, size: Any) -> Any:
    factor = _K2 + size * 2
    ends = read(size - 8) * factor, read(size - 16) * _K2
    return _four_words(read(0) * _K1, read(8), *ends, _K2, factor)[1]


def _up_to_64(read: Read, size: Any) -> Any:
    factor, first = _K2 + size * 2, read(0) * _K2
    ends = read(size - 8) * factor, read(size - 16) * _K2
    rough, mixed = _four_words(first, read(8), *ends, _K2, factor)
    inner = (rough + read(size - 32)) * factor, (mixed + read(size - 24)) * factor
    return _four_words(read(16) * factor, read(24), *inner, first, factor)[1]


def _half_block(words: list[Any], a: Any, b: Any) -> tuple[Any, Any]:
    a = a + words[0]
    total = a + words[1] + words[2]
    return total + words[3], _turned(b + a + words[3], 21) + _turned(total, 44) + a


def _block(read: Read, start: Any, state: tuple[Any, ...], factor: Any, weight: int) -> Any:
    x, y, z, v0, v1, w0, w1 = state
    words = [read(start + offset) for offset in range(0, _BLOCK, 8)]
    x = _turned(x + y + v0 + words[1], 37) * factor ^ w1 * weight
    y = _turned(y + v1 + words[6], 42) * factor + v0 * weight + words[5]
    z = _turned(z + w0, 33) * factor
    v, w = _half_block(words, v1 * factor, x + w0), _half_block(words[4:], z + w1, y + words[2])
    return tuple(part & _WORD for part in (z, y, x, *v, *w))


def _longer(read: Read, size: Any) -> Any:
    """Of several strings, all have the same number of blocks."""
    zero = size * 0
    y = (zero + 81) * _K1 + 113
    state = ((zero + 81) * _K2 + read(0), y, _folded(y * _K2 + 113) * _K2, *[zero] * 4)
    for start in range(0, int(np.max(size)) - _BLOCK, _BLOCK):
        state = _block(read, start, state, _K1, 1)
    x, y, z, v0, v1, w0, w1 = state
    factor, w0 = _K1 + ((z & 0xFF) << 1), w0 + (size - 1) % _BLOCK
    state = x, y, z, v0 + w0, v1, v0 + w0 + w0, w1
    x, y, z, v0, v1, w0, w1 = _block(read, size - _BLOCK, state, factor, 9)
    low, high = _joined(v0, w0, factor) + _folded(y) * _K0 + z, _joined(v1, w1, factor) + x
    return _joined(low, high, factor)


_FORMULAS = {3: _up_to_3, 7: _up_to_7, 16: _up_to_16, 32: _up_to_32, 64: _up_to_64}
# By size, up to one past a block.
_FORMULA_FOR: list[Callable[[Read, Any], Any]] = [
    lambda read, size: size + _K2,
    *[_FORMULAS[min(n for n in _FORMULAS if n >= size)] for size in range(1, _BLOCK + 1)],
    _longer,
]
_LEAST_ALIKE = np.array([_FORMULA_FOR.index(formula) for formula in _FORMULA_FOR])


def _of_one(text: bytes) -> Any:
    def read(offset: int, count: int = 8) -> int:
        return int.from_bytes(text[offset : offset + count], "little")

    return _FORMULA_FOR[min(len(text), _BLOCK + 1)](read, len(text))


def _of_alike(joined: bytes, starts: Array, sizes: Array) -> Any:
    def read(offset: Any, count: int = 8) -> Array:
        everywhere = np.ndarray(len(joined) - count + 1, f"<u{count}", joined, strides=1)
        return everywhere[(starts + offset).view(np.int64)].astype(np.uint64, copy=False)

    return _FORMULA_FOR[min(sizes[0], _BLOCK + 1)](read, sizes)


def fingerprints(x: Array) -> Array:
    if sys.version_info < (3, 14):
        import farmhash  # It is ten times as fast on a small batch, and more on long strings.

        return each(farmhash.Fingerprint64, x, np.uint64)
    return _written_out(x)


def _written_out(x: Array) -> Array:
    if x.size < _MANY:
        return each(_of_one, x, np.uint64)
    texts, sizes = x.ravel(), each(len, x.ravel(), np.int64)
    joined, starts = b"".join(listed(x)), (sizes.cumsum() - sizes).view(np.uint64)
    kinds = _LEAST_ALIKE[np.minimum(sizes, _BLOCK + 1)] + np.maximum(sizes - 1, 0) // _BLOCK
    order, found = kinds.argsort(), np.empty(x.size, np.uint64)
    for group in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
        if len(group) < _MANY:
            found[group] = each(_of_one, texts[group], np.uint64)
        else:
            found[group] = _of_alike(joined, starts[group], sizes[group].view(np.uint64))
    return found.reshape(x.shape)
