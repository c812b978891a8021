"""How the arrays of a dense, a sparse and a ragged leaf are joined into batches, and cut."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from keenflow.core import shapes
from keenflow.core.errors import invalid
from keenflow.core.tensor import Array
from keenflow.data import elements
from keenflow.data.elements import Row
from keenflow.ops.ragged.spec import RaggedTensorSpec
from keenflow.ops.sparse.tensor import SparseTensorSpec


def stack(arrays: Row) -> Array:
    try:
        # `np.array` is several times quicker, but would keep unequal arrays as objects.
        return np.stack(arrays) if arrays[0].dtype.hasobject else np.array(arrays)
    except ValueError:
        other = next(x.shape for x in arrays if x.shape != arrays[0].shape)
        raise invalid(
            f"Cannot batch tensors of the shapes {shapes.show(arrays[0].shape)} and "
            f"{shapes.show(other)}. Use padded_batch"
        ) from None


class Dense:
    """A leaf whose arrays are at `span` in a row."""

    def __init__(self, spec: Any, span: range) -> None:
        self.spec = spec
        self.at = slice(span.start, span.stop)

    def join(self, *columns: Row) -> Row:
        """A column has one of the leaf's arrays, of each element."""
        return (stack(columns[0]),)

    def length(self, parts: Row) -> int | None:
        return len(parts[0]) if parts[0].ndim else None

    def cut(self, parts: Row, first: int, stop: int) -> Row:
        """A part of a batch, itself a batch. The bounds are within it."""
        return (parts[0][first:stop],)

    def rows(self, parts: Row, count: int) -> Iterable[Row]:
        (x,) = parts
        return ((x[place, ...],) for place in range(count))

    def empty(self, sizes: Sequence[int]) -> Row:
        return (np.empty(sizes, self.spec.dtype._numpy),)


class Sparse(Dense):
    """Its arrays are the indices, the values and the dense shape."""

    def join(self, *columns: Row) -> Row:
        indices, values, sizes = columns
        largest = stack(sizes).max(0)
        owners = np.repeat(np.arange(len(values)), list(map(len, values)))
        joined = np.column_stack([owners, np.concatenate(indices)])
        return joined, np.concatenate(values), np.append(len(values), largest)

    def length(self, parts: Row) -> int | None:
        return int(parts[2][0]) if len(parts[2]) else None

    def cut(self, parts: Row, first: int, stop: int) -> Row:
        indices, values, sizes = parts
        kept = (first <= indices[:, 0]) & (indices[:, 0] < stop)
        indices = indices[kept]
        indices[:, 0] -= first
        return indices, values[kept], np.append(stop - first, sizes[1:])

    def rows(self, parts: Row, count: int) -> Iterable[Row]:
        indices, values, sizes = parts
        if len(indices) and not 0 <= indices[:, 0].min() <= indices[:, 0].max() < count:
            raise invalid(f"A sparse tensor has an index outside its {count} rows")
        order = np.argsort(indices[:, 0], kind="stable")
        bounds = itertools.pairwise(np.searchsorted(indices[order, 0], np.arange(count + 1)))
        return ((indices[order[a:b], 1:], values[order[a:b]], sizes[1:]) for a, b in bounds)

    def empty(self, sizes: Sequence[int]) -> Row:
        indices = np.empty((0, len(sizes)), np.int64)
        return indices, *super().empty([0]), np.array(sizes, np.int64)


class Ragged(Dense):
    """Its arrays are the flat values, and the splits from the outermost on. It may have none."""

    def _splits(self, lengths: Any) -> Array:
        return np.append(0, np.cumsum(lengths)).astype(self.spec.row_splits_dtype._numpy)

    def join(self, *columns: Row) -> Row:
        values, *levels = columns
        if len(inner := {x.shape[1:] for x in values}) > 1:
            raise invalid(f"Cannot batch ragged tensors of the inner shapes {sorted(inner)}")
        outer = self._splits(list(map(self.length, zip(*columns, strict=True))))
        deeper = [self._splits(np.concatenate(list(map(np.diff, each)))) for each in levels]
        return np.concatenate(values), outer, *deeper

    def length(self, parts: Row) -> int | None:
        return len(parts[1]) - 1 if len(parts) > 1 else super().length(parts)

    def cut(self, parts: Row, first: int, stop: int) -> Row:
        levels = []
        for splits in parts[1:]:
            levels.append(splits[first : stop + 1] - splits[first])
            first, stop = splits[first], splits[stop]
        return parts[0][first:stop], *levels

    def rows(self, parts: Row, count: int) -> Iterable[Row]:
        if len(parts) == 1:
            return super().rows(parts, count)
        pieces = (self.cut(parts, place, place + 1) for place in range(count))
        return ((values, *levels) for values, _, *levels in pieces)

    def empty(self, sizes: Sequence[int]) -> Row:
        depth = self.spec.ragged_rank
        return *super().empty([0, *sizes[depth + 1 :]]), *[self._splits([])] * depth


Layout = Sequence[Dense]
_KINDS = {SparseTensorSpec: Sparse, RaggedTensorSpec: Ragged}


def layout_of(spec: Any) -> Layout:
    pairs = zip(elements.leaves(spec), elements.spans(spec), strict=True)
    return tuple(_KINDS.get(type(leaf), Dense)(leaf, span) for leaf, span in pairs)
