"""The stages that drop, repeat or move rows without looking into them."""

import itertools
import operator
import sys
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from keenflow.core.errors import invalid
from keenflow.data.pipeline import (
    INFINITE,
    UNKNOWN,
    Pipeline,
    Run,
    at_least,
    rearranging,
    resuming,
)
from keenflow.ops import random_streams
from keenflow.ops.philox import Philox


class _Shuffle(Pipeline):
    """TensorFlow fuses one with a `repeat` that follows it."""


@rearranging
def repeat(source: Pipeline, count: int) -> Pipeline:
    def start(run: Run) -> Iterator[Any]:
        rows: Iterator[Any] | None = None
        left, is_empty = count, True

        def turns() -> Iterator[Any]:
            nonlocal rows, left, is_empty
            while left:
                if rows is None:
                    rows, is_empty = source.start(run), True
                for row in rows:
                    is_empty = False
                    yield row
                if is_empty and left < 0:
                    return
                rows, left = None, left - 1
            if count and not isinstance(source, _Shuffle):
                source.start(run)  # TensorFlow begins one pass too many, which uses up seeds.

        return resuming(turns)

    if not count or not source.count:
        return Pipeline(start, 0)
    return Pipeline(start, INFINITE if count < 0 else min(source.count, 0) or source.count * count)


def _every(source: Pipeline, first: int, stop: int, step: int) -> Pipeline:
    """`itertools.islice` that outlives an error. A `stop` of -1 is never reached."""

    def start(run: Run) -> Iterator[Any]:
        rows = source.start(run)
        place, wanted = 0, first

        def turns() -> Iterator[Any]:
            nonlocal place, wanted
            for row in rows if stop else ():
                place += 1
                if place > wanted:
                    wanted += step
                    yield row
                if place == stop:
                    return

        return resuming(turns)

    if source.count == UNKNOWN or max(stop, source.count) < 0:
        return Pipeline(start, source.count)
    return Pipeline(start, len(range(first, min(n for n in (stop, source.count) if n >= 0), step)))


@rearranging
def take(source: Pipeline, count: int) -> Pipeline:
    return _every(source, 0, max(count, -1), 1)


@rearranging
def skip(source: Pipeline, count: int) -> Pipeline:
    return _every(source, 0, 0, 1) if count < 0 else _every(source, count, -1, 1)


@rearranging
def shard(source: Pipeline, count: int, index: int) -> Pipeline:
    at_least(1, count, "num_shards")
    if not 0 <= index < count:
        raise invalid(f"The index of a shard must be in [0, {count}), but is {index}")
    return _every(source, index, -1, count)


@rearranging
def remember(source: Pipeline) -> Pipeline:
    """Only a pass that reaches the end is kept."""
    kept: list[Any] | None = None

    def passes(run: Run) -> Iterator[Any]:
        nonlocal kept
        seen = []

        def note(row: Any) -> Any:
            nonlocal kept
            seen.append(row)
            if len(seen) == source.count:
                kept = seen
            return row

        yield map(note, source.start(run))
        kept = seen

    return Pipeline(
        lambda run: itertools.chain.from_iterable(passes(run)) if kept is None else iter(kept),
        source.count,
    )


def _words(seed: int, seed2: int) -> Iterator[int]:
    """Random 32-bit integers: TensorFlow's for these seeds, unless both are 0."""

    def pieces() -> Iterator[list[int]]:
        stream, blocks = Philox(seed, seed2, 0), 8
        while True:
            if seed or seed2:
                yield stream.blocks(blocks).ravel().tolist()
            else:
                yield random_streams.entropy().integers(2**32, size=4 * blocks).tolist()
            stream, blocks = stream.skip(blocks), min(4 * blocks, 2048)

    return itertools.chain.from_iterable(pieces())


def seeds_of(seed: Any) -> tuple[int, int]:
    """The pair that a random op would get for its own `seed`, with zeros for none."""

    def pair(seed: int = 0, seed2: int = 0, stream: Any = None) -> tuple[int, int]:
        return seed, seed2

    return random_streams.run_seeded(pair, seed)  # type: ignore[arg-type, return-value]


@rearranging
def shuffle(source: Pipeline, size: int, seed: int, seed2: int, reshuffles: bool) -> Pipeline:
    if size != UNKNOWN:
        at_least(1, size, "buffer_size")
    size = sys.maxsize if size == UNKNOWN else size
    if not (seed or seed2 or reshuffles):
        seed = int(random_streams.entropy().integers(1, np.iinfo(np.int64).max))
    epochs, lock = _words(seed, seed2), threading.Lock()

    def start(run: Run) -> Iterator[Any]:
        with lock:
            seeds = (
                (next(epochs), next(epochs)) if reshuffles and (seed or seed2) else (seed, seed2)
            )
        return _shuffled(source.start(run), size, _words(*seeds))

    return _Shuffle(start, source.count)


def _shuffled(rows: Iterator[Any], size: int, words: Iterator[int]) -> Iterator[Any]:
    """A random row leaves the ring, the oldest moves to its place, and a new one comes in last."""
    ring: list[Any] = []
    oldest = 0

    def turns() -> Iterator[Any]:
        nonlocal oldest
        if len(ring) < size - 1:
            ring.extend(itertools.islice(rows, size - 1 - len(ring)))
        for row, word in zip(rows, words, strict=False):
            if len(ring) < size:
                ring.append(row)
            else:
                ring[oldest - 1] = row
            place = (oldest + word) % size
            row = ring[place]
            ring[place] = ring[oldest]
            oldest = (oldest + 1) % size
            yield row
        # Reversed, so that the oldest is the cheap one to remove.
        left = (ring[oldest:] + ring[:oldest])[: size - 1][::-1]
        ring.clear()
        for back in map(operator.mod, words, range(len(left), 0, -1)):
            row = left[~back]
            left[~back] = left[-1]
            del left[-1]
            yield row

    return resuming(turns)
