"""The stages that call a function on rows, or that combine pipelines."""

import collections
import itertools
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from keenflow.core import errors
from keenflow.core.errors import invalid
from keenflow.core.tensor import Array
from keenflow.data.elements import Row
from keenflow.data.pipeline import (
    AUTOTUNE,
    INFINITE,
    UNKNOWN,
    Pipeline,
    Run,
    at_least,
    listed,
    resuming,
)

# A function of rows, as one iterator calls it.
RowFunction = Callable[[Run], Callable[[Row], Row]]


def holding(value: Any) -> Array:
    """The array of a scalar variant."""
    array = np.empty((), object)
    array[()] = value
    return array


def mapped(source: Pipeline, function: RowFunction) -> Pipeline:
    return Pipeline(lambda run: map(function(run), source.start(run)), source.count)


def _test(predicate: Callable[[Row], Row]) -> Callable[[Row], Array]:
    def holds(row: Row) -> Array:
        (answer,) = predicate(row)
        if answer.ndim:
            raise invalid(f"A predicate must give a scalar, not the shape {list(answer.shape)}")
        return answer

    return holds


def filtered(source: Pipeline, predicate: RowFunction) -> Pipeline:
    return Pipeline(
        lambda run: filter(_test(predicate(run)), source.start(run)), UNKNOWN, source.batch_size
    )


def taken_while(source: Pipeline, predicate: RowFunction) -> Pipeline:
    return Pipeline(lambda run: itertools.takewhile(_test(predicate(run)), source.start(run)))


def scanned(source: Pipeline, function: RowFunction, initial: Row) -> Pipeline:
    """The function gives the next state, and then the output."""

    def start(run: Run) -> Iterator[Row]:
        call, state = function(run), initial

        def step(row: Row) -> Row:
            nonlocal state
            results = call([*state, *row])
            state = results[: len(initial)]
            return results[len(initial) :]

        return map(step, source.start(run))

    return Pipeline(start, source.count)


def reduced(source: Pipeline, function: RowFunction, initial: Row) -> Pipeline:
    """One row: the last state."""

    def start(run: Run) -> Iterator[Row]:
        call, state = function(run), initial
        for row in source.start(run):
            state = call([*state, *row])
        yield state

    return Pipeline(start, 1)


def only(source: Pipeline) -> Pipeline:
    def start(run: Run) -> Iterator[Row]:
        rows = list(itertools.islice(source.start(run), 2))
        if len(rows) != 1:
            raise invalid(
                "The dataset has more than one element" if rows else "The dataset is empty"
            )
        yield rows[0]

    return Pipeline(start, 1)


def zipped(*sources: Pipeline) -> Pipeline:
    def start(run: Run) -> Iterator[Row]:
        iterators = [source.start(run) for source in sources]

        def step() -> Row:
            # Each input moves on even if one fails, so that they stay in step.
            joined: list[Array] = []
            failure = None
            for rows in iterators:
                try:
                    joined += next(rows)
                except errors.OpError as error:
                    failure = failure or error
            if failure:
                raise failure
            return joined

        return iter(step, None)

    counts = [source.count for source in sources]
    finite = [count for count in counts if count >= 0]
    count = UNKNOWN if UNKNOWN in counts else min(finite, default=INFINITE)
    return Pipeline(start, count, _shared_batch_size(sources))


def _shared_batch_size(sources: Sequence[Pipeline]) -> int:
    sizes = {source.batch_size for source in sources}
    return sizes.pop() if len(sizes) == 1 else -1


def concatenated(*sources: Pipeline) -> Pipeline:
    counts = [source.count for source in sources]
    return Pipeline(
        lambda run: itertools.chain.from_iterable(source.start(run) for source in sources),
        INFINITE if INFINITE in counts else UNKNOWN if UNKNOWN in counts else sum(counts),
        _shared_batch_size(sources),
    )


def flattened(sources: Iterator[Iterator[Any]]) -> Iterator[Any]:
    """`itertools.chain` that outlives an error of `sources`."""
    current: Iterator[Any] = iter(())

    def turns() -> Iterator[Any]:
        nonlocal current
        yield from current
        for current in sources:
            yield from current

    return resuming(turns)


def interleaved(sources: Pipeline, cycle: int, block: int) -> Pipeline:
    """Takes `block` rows in turn from `cycle` of the pipelines that the rows of `sources` hold."""
    cycle = (os.cpu_count() or 1) if cycle == AUTOTUNE else cycle
    at_least(1, cycle, "cycle_length")
    at_least(1, block, "block_length")

    def start(run: Run) -> Iterator[Row]:
        waiting = map(lambda row: row[0].item().start(run), sources.start(run))  # noqa: C417
        if cycle == 1:
            return flattened(waiting)
        # The first place of the ring has the turn. None is a place that waits for a pipeline.
        ring: collections.deque[Iterator[Row] | None] = collections.deque([None])
        left, may_grow = block, True

        def turns() -> Iterator[Row]:
            nonlocal left, may_grow
            while ring:
                if ring[0] is None:
                    ring[0] = next(waiting, None)
                if (rows := ring[0]) is None:
                    ring.popleft()
                    may_grow = False
                    continue
                row = next(rows, None)
                left -= 1
                if row is None:
                    ring[0] = None
                if row is None or not left:
                    ring.rotate(-1)
                    left = block
                    if may_grow and len(ring) < cycle:
                        ring.appendleft(None)
                if row is not None:
                    yield row

        return resuming(turns)

    return Pipeline(start)


def windows(
    source: Pipeline, size: int, shift: int, stride: int, drops: bool, spans: Sequence[range]
) -> Pipeline:
    """A row has a pipeline for each leaf of the source's elements, whose arrays are at `spans`."""
    for value, name in ((size, "size"), (shift, "shift"), (stride, "stride")):
        at_least(1, value, name)
    span = (size - 1) * stride + 1

    def start(run: Run) -> Iterator[Row]:
        rows = source.start(run)
        held: list[Row] = []
        unwanted = 0

        def turns() -> Iterator[Row]:
            nonlocal unwanted
            while True:
                while unwanted and next(rows, None) is not None:
                    unwanted -= 1
                held.extend(itertools.islice(rows, span - len(held)))
                if len(held) < (span if drops else 1):
                    return
                window, unwanted = held[::stride], max(shift - len(held), 0)
                del held[:shift]
                yield [holding(listed([row[at.start : at.stop] for row in window])) for at in spans]

        return resuming(turns)

    count = len(range(0, source.count - (span - 1) * drops, shift))
    return Pipeline(start, min(source.count, 0) or count)


def grouped(source: Pipeline, key_of: RowFunction, size_of: RowFunction) -> Pipeline:
    """A row is a key, and a pipeline of a window of the rows that have that key."""

    def start(run: Run) -> Iterator[Row]:
        rows, key_call, size_call = source.start(run), key_of(run), size_of(run)
        groups: dict[int, list[Row]] = {}
        sizes: dict[int, int] = {}

        def window(key: int) -> Row:
            return np.array(key, np.int64), holding(listed(groups.pop(key)))

        def turns() -> Iterator[Row]:
            for row in rows:
                found = key_call(row)
                key = scalar(found[0])
                if key not in sizes:
                    at_least(1, size := scalar(size_call(found)[0]), "window_size")
                    sizes[key] = size
                groups.setdefault(key, []).append(row)
                if len(groups[key]) == sizes[key]:
                    yield window(key)
            yield from map(window, sorted(groups))

        return resuming(turns)

    return Pipeline(start)


def scalar(array: Array) -> Any:
    if array.ndim:
        raise invalid(f"Expected a scalar, but got the shape {list(array.shape)}")
    return array.item()


def distinct(source: Pipeline) -> Pipeline:
    def start(run: Run) -> Iterator[Row]:
        seen: set[Any] = set()

        def is_new(row: Row) -> bool:
            before = len(seen)
            seen.add((row[0].shape, *row[0].ravel().tolist()))
            return len(seen) > before

        return filter(is_new, source.start(run))

    return Pipeline(start)


def forgiving(source: Pipeline, logs: bool) -> Pipeline:
    def start(run: Run) -> Iterator[Row]:
        rows = source.start(run)
        while True:
            try:
                yield from rows
                return
            except errors.OpError as error:
                if logs:
                    logging.getLogger("keenflow").warning("An element is left out: %s", error)

    return Pipeline(start)


def counted(source: Pipeline, count: int) -> Pipeline:
    """Claims a cardinality, and fails where the source proves to have another."""

    def start(run: Run) -> Iterator[Row]:
        rows, seen, failed = source.start(run), 0, False

        def step() -> Row | None:
            nonlocal seen, failed
            row = None if failed else next(rows, None)
            seen += row is not None
            if not failed and (seen != count if row is None else seen > count >= 0):
                failed, found = True, f"{'' if row is None else 'at least '}{seen}"
                message = f"The dataset was said to have {count} elements, but has {found}"
                raise errors.FailedPreconditionError(None, None, message)
            return row

        return iter(step, None)

    return Pipeline(start, count)
