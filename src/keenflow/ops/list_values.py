"""The immutable list that a variant tensor holds."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array

# A change copies one chunk and the list of chunks, so a loop of writes is not quadratic in effect.
_CHUNK = 64
_UNSET: tuple[Array | None, ...] = (None,) * _CHUNK
MAX_LENGTH = 1 << 28


class Elements(NamedTuple):
    """What is known of every element of a list."""

    dtype: DType
    shape: Shape


class TensorList:
    """An element that is None has not been written, and reads as zeros.

    It has no `__len__`, so that NumPy takes it for a scalar. Two lists add up element by element,
    as gradients must.
    """

    __slots__ = ("_chunks", "elements", "length", "limit")

    def __init__(
        self,
        elements: Elements,
        length: int = 0,
        chunks: tuple[tuple[Array | None, ...], ...] = (),
        limit: int = -1,
    ) -> None:
        if not 0 <= length <= MAX_LENGTH:
            raise invalid(f"A list has from 0 to {MAX_LENGTH} elements, not {length}")
        self.elements = elements
        self.length = length
        self.limit = limit
        self._chunks = chunks + (_UNSET,) * (-(-length // _CHUNK) - len(chunks))

    @staticmethod
    def of(elements: Elements, items: Iterable[Array | None]) -> "TensorList":
        flat = tuple(items)
        chunks = [(flat[at : at + _CHUNK] + _UNSET)[:_CHUNK] for at in range(0, len(flat), _CHUNK)]
        return TensorList(elements, len(flat), tuple(chunks))

    def items(self) -> Iterator[Array | None]:
        return (self._chunks[at // _CHUNK][at % _CHUNK] for at in range(self.length))

    def get(self, index: int) -> Array | None:
        if not 0 <= index < self.length:
            raise invalid(f"Cannot read element {index} of a list with {self.length} elements")
        return self._chunks[index // _CHUNK][index % _CHUNK]

    def put(self, index: int, item: Array | None) -> "TensorList":
        self._check_write(index, item)
        place, offset = divmod(index, _CHUNK)
        chunks = self._chunks
        chunk = (*chunks[place][:offset], item, *chunks[place][offset + 1 :])
        chunks = (*chunks[:place], chunk, *chunks[place + 1 :])
        return TensorList(self.elements, self.length, chunks, self.limit)

    def scattered(self, indices: Iterable[int], items: Iterable[Array]) -> "TensorList":
        """`put` for each pair in turn, with one copy of each chunk that changes."""
        changed: dict[int, list[Array | None]] = {}
        for index, item in zip(indices, items, strict=True):
            self._check_write(index, item)
            place, offset = divmod(index, _CHUNK)
            if place not in changed:
                changed[place] = list(self._chunks[place])
            changed[place][offset] = item
        chunks = list(self._chunks)
        for place, chunk in changed.items():
            chunks[place] = tuple(chunk)
        return TensorList(self.elements, self.length, tuple(chunks), self.limit)

    def _check_write(self, index: int, item: Array | None) -> None:
        if not 0 <= index < self.length:
            raise invalid(f"Cannot write element {index} of a list with {self.length} elements")
        wanted = self.elements.shape
        if item is not None and item.shape != wanted and not shapes.compatible(wanted, item.shape):
            raise invalid(
                f"An item of shape {shapes.show(item.shape)} does not fit a list whose elements "
                f"have the shape {shapes.show(wanted)}"
            )

    def resized(self, length: int) -> "TensorList":
        if 0 <= self.limit < length:
            raise invalid(f"A list of at most {self.limit} elements cannot hold {length}")
        chunks = self._chunks
        if 0 <= length < self.length:
            whole, rest = divmod(length, _CHUNK)
            chunks = chunks[:whole] + ((chunks[whole][:rest] + _UNSET[rest:],) if rest else ())
        return TensorList(self.elements, length, chunks, self.limit)

    def zeros(self, shape: Shape) -> Array:
        """What an element that was not written reads as. `shape` is what the reader knows."""
        dtype, known = self.elements
        if dtype is dtypes.variant:
            return np.array(TensorList(Elements(dtype, None)), object)
        known = shapes.merge(known, shape)
        if not shapes.is_known(known):
            written = {item.shape for item in self.items() if item is not None}
            known = shapes.merge(known, written.pop()) if len(written) == 1 else known
        if known is None or not shapes.is_known(known):
            raise invalid(
                "Cannot read an element that was not written, since the shape of the elements is "
                f"not fully known: {shapes.show(known)}"
            )
        return np.full(known, b"" if dtype is dtypes.string else 0, dtype._numpy)

    def zeros_like(self) -> "TensorList":
        return TensorList(self.elements, self.length)

    def __add__(self, other: Any) -> "TensorList":
        # The zero of a list of variants is an empty list, whatever the variants are.
        if type(other) is not TensorList:
            return NotImplemented
        short, long = sorted((self, other), key=lambda each: each.length)
        pairs = zip(short._chunks, long._chunks, strict=False)
        chunks = tuple([_add_chunks(*pair) for pair in pairs]) + long._chunks[len(short._chunks) :]
        return TensorList(long.elements, long.length, chunks)

    def __repr__(self) -> str:
        return f"<TensorList of {self.length} {self.elements.dtype.name} tensors>"


def _add_chunks(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Array | None, ...]:
    if first is _UNSET or second is _UNSET:
        return second if first is _UNSET else first
    return tuple(
        b if a is None else a if b is None else np.asarray(a + b, a.dtype)
        for a, b in zip(first, second, strict=True)
    )
