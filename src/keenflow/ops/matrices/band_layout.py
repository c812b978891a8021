"""Where a band of diagonals lies in a matrix and in its packed form, and how to move it.

The packed form has one row for each diagonal, the highest first, and no such axis if there is
only one. A diagonal that is shorter than the longest is padded on one side.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from keenflow.core import dtypes
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, NotLowered, Term
from keenflow.core.shapes import Size
from keenflow.core.tensor import Array
from keenflow.ops import indices

ALIGNMENTS = ("LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT")
# Compiled code has a term for each diagonal.
_WIDEST_LOWERED = 16


class Diagonal(NamedTuple):
    number: int
    length: Size
    packed_row: int
    packed_start: Size
    flat_start: Size


class Band(NamedTuple):
    low: int
    high: int
    align: str

    @classmethod
    def of(cls, k: Sequence[int], align: str) -> "Band":
        if align not in ALIGNMENTS:
            raise invalid(f"`align` must be one of {ALIGNMENTS}, not {align!r}")
        if len(k) not in (1, 2) or k[0] > k[-1]:
            raise invalid(f"`k` must be one diagonal, or the lowest and the highest, not {k}")
        return cls(int(k[0]), int(k[-1]), align)

    @property
    def width(self) -> int:
        return self.high - self.low + 1

    def packed_shape(self, rows: Size, columns: Size) -> tuple[Size, ...]:
        """The last axes of the packed form."""
        longest = None
        if rows is not None and columns is not None:
            for number in (self.low, self.high):
                if number != 0 and not -rows < number < columns:
                    raise invalid(f"A {rows} by {columns} matrix has no diagonal {number}")
            longest = _shorter(rows + min(self.high, 0), columns - max(self.low, 0))
        return (longest,) if self.width == 1 else (self.width, longest)

    def diagonals(self, rows: Size, columns: Size) -> Iterator[Diagonal]:
        longest = self.packed_shape(rows, columns)[-1]
        above, below = self.align.split("_")
        for row, number in enumerate(range(self.high, self.low - 1, -1)):
            length = _shorter(rows + min(number, 0), columns - max(number, 0))
            start = 0 if (above if number >= 0 else below) == "LEFT" else longest - length
            yield Diagonal(number, length, row, start, number if number >= 0 else -number * columns)

    # Kernels

    def _views(self, matrices: Array, packed: Array) -> Iterator[tuple[Array, Array]]:
        """Each diagonal in both forms. They are views if the arrays are new."""
        rows, columns = matrices.shape[-2:]
        packed = packed[..., None, :] if self.width == 1 else packed
        for d in self.diagonals(rows, columns):
            view = matrices.diagonal(d.number, -2, -1)
            yield view, packed[..., d.packed_row, d.packed_start : d.packed_start + d.length]

    def read(self, matrices: Array, padding: Array) -> Array:
        shape = (*matrices.shape[:-2], *self.packed_shape(*matrices.shape[-2:]))
        packed = indices.filled(shape, padding)
        for source, target in self._views(matrices, packed):
            target[...] = source
        return packed

    def write(self, matrices: Array, packed: Array) -> Array:
        """Overwrites the band of `matrices`, a new array."""
        for target, source in self._views(matrices, packed):
            target.flags.writeable = True
            np.copyto(target, source)
        return matrices

    # Lowerings

    def _lowered(self, rows: Size, columns: Size) -> Iterator[Diagonal]:
        if self.width > _WIDEST_LOWERED:
            raise NotLowered
        return self.diagonals(rows, columns)

    def lower_read(self, m: Builder, matrices: Term, padding: Term) -> Term:
        *batch, rows, columns = matrices.shape
        packed_shape = self.packed_shape(rows, columns)
        flat = m.reshape(matrices, [*batch, rows * columns])
        parts = []
        for d in self._lowered(rows, columns):
            after = packed_shape[-1] - d.packed_start - d.length
            if d.packed_start != 0:
                parts.append(m.broadcast(padding, [*batch, d.packed_start]))
            parts.append(_along_last(m, flat, d.flat_start, d.length, columns + 1))
            if after != 0:
                parts.append(m.broadcast(padding, [*batch, after]))
        return m.reshape(m.concat(parts, len(batch)), [*batch, *packed_shape])

    def lower_write(self, m: Builder, matrices: Term, packed: Term) -> Term:
        *batch, rows, columns = matrices.shape
        longest = packed.shape[-1]
        flat = m.reshape(packed, [*batch, self.width * longest])
        numbers = diagonal_numbers(m, rows, columns)
        for d in self._lowered(rows, columns):
            values = _along_last(m, flat, d.packed_row * longest + d.packed_start, d.length, 1)
            # Above the main diagonal an element's place is its row, and below it is its column.
            size, upright = (rows, [rows, 1]) if d.number >= 0 else (columns, [1, columns])
            if d.length != size:
                count = len(batch) + 1
                values = m.embed(values, [*batch, size], [0] * count, [1] * count)
            values = m.reshape(values, [*batch, *upright])
            matrices = m.select(m.equal(numbers, d.number), values, matrices)
        return matrices


def _shorter(first: Size, second: Size) -> Size:
    """Equality is asked first, so that an export can tell when two unknown sizes leave it open."""
    return first if first == second else min(first, second)


def diagonal_numbers(m: Builder, rows: Size, columns: Size) -> Term:
    """Each element's column minus its row."""
    return m.iota([rows, columns], 1, dtypes.int32) - m.iota([rows, columns], 0, dtypes.int32)


def _along_last(m: Builder, x: Term, start: Size, length: Size, step: Size) -> Term:
    batch = x.shape[:-1]
    count = len(batch)
    return m.slice(x, [*[0] * count, start], [*batch, length], [*[1] * count, int(step)])
