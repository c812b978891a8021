"""What a dataset is at run time: a recipe for iterators over rows of arrays."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.tensor import Array
from keenflow.data.elements import Row

AUTOTUNE = -1
INFINITE = -1
UNKNOWN = -2

# What the stages of one outermost iterator keep from epoch to epoch.
Run = dict[Any, Any]


class Pipeline:
    """`start` makes an iterator, and never fails. An error while iterating loses one element.

    `count` is the cardinality, and `batch_size` is that of its full batches, if it is known.
    """

    def __init__(
        self, start: Callable[[Run], Iterator[Any]], count: int = UNKNOWN, batch_size: int = -1
    ) -> None:
        self.start = start
        self.count = count
        self.batch_size = batch_size

    def __repr__(self) -> str:
        return "<dataset>"


class Table(Pipeline):
    """Rows that can be picked by number. `order` yields the numbers.

    A stage that only drops, repeats or moves rows does so to the numbers, and a batch is gathered.
    """

    def __init__(
        self, pick: Callable[[int], Row], gather: Callable[[Array], Row], order: Pipeline
    ) -> None:
        super().__init__(lambda run: map(pick, order.start(run)), order.count)
        self.pick = pick
        self.gather = gather
        self.order = order


def rearranging(stage: Callable[..., Pipeline]) -> Callable[..., Pipeline]:
    """Marks a stage that does not look into its rows."""

    def apply(source: Pipeline, *arguments: Any) -> Pipeline:
        if isinstance(source, Table):
            return Table(source.pick, source.gather, stage(source.order, *arguments))
        result = stage(source, *arguments)
        result.batch_size = source.batch_size
        return result

    return apply


def resuming(turns: Callable[[], Iterator[Any]]) -> Iterator[Any]:
    """A generator ends at its first error, so this calls it again. Its state must be outside it."""
    ended = False

    def attempt() -> Iterator[Any]:
        nonlocal ended
        yield from turns()
        ended = True

    return itertools.chain.from_iterable(iter(lambda: None if ended else attempt(), None))


def at_least(least: int, value: int, name: str) -> None:
    if value < least:
        raise invalid(f"`{name}` must be at least {least}, but is {value}")


def listed(rows: Sequence[Any]) -> Pipeline:
    return Pipeline(lambda run: iter(rows), len(rows))


def row_count(columns: Row) -> int:
    counts = {len(column) if column.ndim else None for column in columns}
    if len(counts) != 1 or None in counts:
        found = ", ".join(str(list(column.shape)) for column in columns)
        raise invalid(f"The tensors to slice need one first dimension, but have the shapes {found}")
    return len(columns[0])


def slices(columns: Row) -> Table:
    # `take` would copy all of a strided column for each batch.
    count, columns = row_count(columns), list(map(np.ascontiguousarray, columns))
    return Table(
        lambda place: [column[place, ...] for column in columns],
        lambda places: [column.take(places, 0) for column in columns],
        listed(range(count)),
    )


def numbers(start: int, stop: int, step: int, dtype: DType) -> Table:
    if not step:
        raise invalid("The step of a range cannot be 0")
    values, kind = range(start, stop, step), dtype._numpy
    endless = stop == (2**63 - 1 if step > 0 else -(2**63))
    return Table(
        lambda value: (np.array(value).astype(kind, copy=False),),
        lambda values: (values.astype(kind, copy=False),),
        Pipeline(lambda run: iter(values), INFINITE if endless else len(values)),
    )


def counter(start: int, step: int, dtype: DType) -> Table:
    return numbers(start, 2**63 - 1 if step > 0 else -(2**63), step, dtype)
