"""The stages that give each replica its part of a step. A row has each replica's row in turn."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import int64
from keenflow.core.tensor import Tensor
from keenflow.data import batches, elements, stages
from keenflow.data.dataset import Dataset
from keenflow.data.elements import Row
from keenflow.data.handles import declare
from keenflow.data.kinds import Layout
from keenflow.data.pipeline import UNKNOWN, Pipeline, Run

_batch_size = declare(
    "ComputeBatchSize",
    "input_dataset: variant",
    "batch_size: int64",
    kernel=lambda dataset: dataset.item().batch_size,
    shape=lambda dataset: (),
)


def compute_batch_size(dataset: Dataset) -> Tensor:
    """The size of a dataset's full batches, or -1 if it cannot be told. Keras asks."""
    sizes = {(elements.shape_of(x) or (None,))[0] for x in elements.leaves(dataset.element_spec)}
    if None in sizes:
        found: Tensor = _batch_size(dataset._variant)
        return found
    return to_tensor(sizes.pop() if len(sizes) == 1 else -1, int64)


def split(source: Pipeline, layout: Layout, count: int, kept: range) -> Pipeline:
    """Cuts each batch into `count`, and yields the `kept` ones. The last may be short or empty."""

    def pieces(row: Row) -> Iterator[Row]:
        length = batches.batch_length(row, layout)
        ends = [min(-(-length // count) * place, length) for place in range(count + 1)]
        return (batches.cut(row, layout, ends[place], ends[place + 1]) for place in kept)

    return Pipeline(
        lambda run: stages.flattened(map(pieces, source.start(run))),
        min(source.count, 0) or source.count * len(kept),
    )


def steps(
    source: Pipeline, count: int, empty: Row | None, for_any: Callable[[bool], bool] | None
) -> Pipeline:
    """`count` rows at a time. A short step is filled up with `empty`, or without that, dropped.

    `for_any` asks the other workers, so that all take the same number of steps.
    """

    def start(run: Run) -> Iterator[Row]:
        rows = source.start(run)

        def step() -> Row | None:
            group: list[Any] = list(itertools.islice(rows, count))
            if empty is None:
                lacks = len(group) < count
                goes_on = not (for_any(lacks) if for_any else lacks)
            else:
                goes_on = for_any(bool(group)) if for_any else bool(group)
            group += [empty] * (count - len(group))
            return [array for row in group for array in row] if goes_on else None

        return iter(step, None)

    total = source.count // count if empty is None else -(-source.count // count)
    return Pipeline(start, UNKNOWN if for_any else min(source.count, 0) or total)
