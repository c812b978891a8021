"""Joins rows into batches, and splits batches into rows."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from keenflow.core import errors
from keenflow.core.errors import invalid
from keenflow.core.tensor import Array
from keenflow.data.elements import Row
from keenflow.data.kinds import Layout
from keenflow.data.pipeline import INFINITE, UNKNOWN, Pipeline, Run, Table, at_least
from keenflow.data.stages import flattened
from keenflow.ops.indices import check_room


def _grouped(source: Pipeline, size: int, drops: bool, join: Callable[[Any], Row]) -> Pipeline:
    at_least(1, size, "batch_size")

    def start(run: Run) -> Iterator[Row]:
        if source.count == INFINITE:
            # The list of one batch's rows, which would grow until the process is killed.
            check_room([size], 8)
        rows = source.start(run)

        def step() -> Row | None:
            group = list(itertools.islice(rows, size))
            return join(group) if len(group) >= (size if drops else 1) else None

        return iter(step, None)

    count = source.count // size if drops else -(-source.count // size)
    return Pipeline(start, min(source.count, 0) or count, size)


def batched(source: Pipeline, size: int, drops: bool, layout: Layout) -> Pipeline:
    if isinstance(source, Table):
        return _grouped(source.order, size, drops, lambda at: source.gather(np.array(at, np.int64)))

    def join(rows: Sequence[Row]) -> Row:
        columns = list(zip(*rows, strict=True))
        return [array for leaf in layout for array in leaf.join(*columns[leaf.at])]

    return _grouped(source, size, drops, join)


def padded(source: Pipeline, size: int, drops: bool, wanted: Row, fillers: Row) -> Pipeline:
    """In a wanted shape, -1 stands for the batch's largest size."""

    def join(rows: Sequence[Row]) -> Row:
        return list(map(_pad, zip(*rows, strict=True), wanted, fillers))

    return _grouped(source, size, drops, join)


def _pad(arrays: Row, wanted: Array, filler: Array) -> Array:
    sizes = wanted.tolist()
    for shape in {x.shape for x in arrays}:
        if len(shape) != len(sizes) or any(0 <= n < m for n, m in zip(wanted, shape, strict=True)):
            kind = errors.DataLossError if len(shape) == len(sizes) else errors.InvalidArgumentError
            raise kind(None, None, f"Cannot pad the shape {list(shape)} to {wanted.tolist()}")
        sizes = list(map(max, sizes, shape))
    batch = np.empty((len(arrays), *sizes), filler.dtype)
    batch[...] = filler
    for place, x in enumerate(arrays):
        batch[place, ...][(*map(slice, x.shape), ...)] = x  # type: ignore[index]
    return batch


def batch_length(row: Row, layout: Layout) -> int:
    """The first dimension, which all the leaves must share."""
    length, *others = lengths = [leaf.length(row[leaf.at]) for leaf in layout]
    if length is None or any(other != length for other in others):
        raise invalid(f"The tensors of a batch need one first dimension, but have {lengths}")
    return length


def cut(row: Row, layout: Layout, first: int, stop: int) -> Row:
    return [array for leaf in layout for array in leaf.cut(row[leaf.at], first, stop)]


def _rows_of(row: Row, layout: Layout) -> Iterator[Row]:
    count = batch_length(row, layout)
    leaves = zip(*[leaf.rows(row[leaf.at], count) for leaf in layout], strict=True)
    return map(tuple, map(itertools.chain.from_iterable, leaves))


def unbatched(source: Pipeline, layout: Layout, size: int | None) -> Pipeline:
    """`size` is that of every batch, if it is known."""

    def start(run: Run) -> Iterator[Row]:
        return flattened(map(_rows_of, source.start(run), itertools.repeat(layout)))

    return Pipeline(start, UNKNOWN if size is None else min(source.count, 0) or source.count * size)
