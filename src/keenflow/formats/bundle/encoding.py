"""The small encodings of a checkpoint: varints, checksums, Snappy blocks, keys and strings.

Bad data raises ValueError, to which the reader adds the file's name.
"""

from collections.abc import Sequence
from typing import Any

import google_crc32c
import numpy as np

from keenflow.core.tensor import Array

# The most that a byte of Snappy can expand to: three bytes copy 64.
_SNAPPY_RATIO = 22


def varint(number: int) -> bytes:
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)
    return bytes(out)


def read_varints(data: bytes, start: int, count: int) -> tuple[list[int], int]:
    """The numbers, and the place after them."""
    numbers: list[int] = []
    number = shift = 0
    while len(numbers) < count:
        if start >= len(data) or shift > 63:
            raise ValueError("a number is cut off or too long")
        byte = data[start]
        number, shift, start = number | (byte & 0x7F) << shift, shift + 7, start + 1
        if byte < 0x80:
            numbers.append(number)
            number = shift = 0
    return numbers, start


def checksum(*buffers: Any) -> int:
    """CRC-32C, rotated and offset so that data which holds checksums is still well checked."""
    crc = 0
    for buffer in buffers:
        crc = google_crc32c.extend(crc, buffer)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def unsnappy(data: bytes) -> bytes:
    (size,), at = read_varints(data, 0, 1)
    if size > _SNAPPY_RATIO * len(data):
        raise ValueError(f"a compressed block of {len(data)} bytes claims to hold {size}")
    out = bytearray()
    while at < len(data) and len(out) <= size:
        upper, kind = divmod(data[at], 4)
        width = (max(upper - 59, 0), 1, 2, 4)[kind]
        operand = int.from_bytes(data[at + 1 : at + 1 + width], "little")
        at += 1 + width
        if kind == 0:
            length = (operand if width else upper) + 1
            out += data[at : at + length]
            at += length
            continue
        length, back = (
            (upper % 8 + 4, upper // 8 << 8 | operand) if kind == 1 else (upper + 1, operand)
        )
        if not 0 < back <= len(out):
            raise ValueError("a compressed block copies from before its start")
        start = len(out) - back
        out += (out[start : start + length] * -(-length // back))[:length]
    if len(out) != size or at != len(data):
        raise ValueError("a compressed block does not have the size that it states")
    return bytes(out)


def slice_key(name: bytes, extents: Sequence[tuple[int, int]]) -> bytes:
    """The key of a part of a tensor. An extent is a start and a length, which is -1 for all."""
    escapes = {0x00: b"\x00\xff", 0xFF: b"\xff\x00"}
    escaped = b"".join(escapes.get(byte, bytes([byte])) for byte in name)
    rank = bytes([1, len(extents)]) if extents else b"\x00"
    numbers = b"".join(_ordered(number) for extent in extents for number in extent)
    return b"\x00" + escaped + b"\x00\x01" + rank + numbers


def _ordered(number: int) -> bytes:
    """Two's complement, with as many leading bits flipped as it has bytes, so that it sorts."""
    width = (~number if number < 0 else number).bit_length() // 7 + 1
    flipped = (1 << width) - 1 << 7 * width
    return (number % (1 << 8 * width) ^ flipped).to_bytes(width, "big")


def pack_strings(strings: Sequence[bytes]) -> tuple[bytes, int]:
    """The lengths, their checksum and the strings; and the checksum of it all."""
    lengths = list(map(len, strings))
    fixed = _fixed_width(lengths)
    rest = b"".join([checksum(fixed).to_bytes(4, "little"), *strings])
    return b"".join([*map(varint, lengths), rest]), checksum(fixed, rest)


def unpack_strings(data: bytes, count: int) -> tuple[Array, int]:
    """The inverse of `pack_strings`."""
    lengths, start = read_varints(data, 0, count)
    if start + 4 + sum(lengths) != len(data):
        raise ValueError(f"the lengths of its strings do not add up to its {len(data)} bytes")
    crc = checksum(_fixed_width(lengths), data[start:])
    return split_strings(data, start + 4, lengths), crc


def split_strings(data: bytes, start: int, lengths: Sequence[int]) -> Array:
    return np.fromiter([data[start : (start := start + length)] for length in lengths], object)


def _fixed_width(lengths: Sequence[int]) -> bytes:
    """The form in which lengths are checksummed."""
    return b"".join([x.to_bytes(8 if x >> 32 else 4, "little") for x in lengths])
