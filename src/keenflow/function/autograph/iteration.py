"""What a `for` can go over in a graph.

A type takes part by a method `_staged_turns(self) -> Turns`, which is called only in a trace.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import TensorLike
from keenflow.function.autograph.built_ins import TensorRows
from keenflow.function.control.maps import Rows
from keenflow.graph.inference import complete_value
from keenflow.graph.traced_tensor import TracedTensor
from keenflow.ops import comparison, logical, piecewise, ranges
from keenflow.ops.cast import cast


class Turns(NamedTuple):
    """A loop over a cursor, which is a nest of tensors.

    - `test(cursor)`: whether to take another turn. It must have no effects.
    - `advance(cursor)`: returns `present, take, next_cursor`. The body runs on `take()` if
      `present`, which is True, or a tensor for a source that finds its end only by trying.
    """

    start: Any
    test: Callable[[Any], Any]
    advance: Callable[[Any], tuple[Any, Callable[[], Any], Any]]


def turns_of(items: Any) -> Turns:
    if not isinstance(items, TensorLike):
        turns: Turns = items._staged_turns()
        return turns
    bounds = _bounds_of_range(items)
    if bounds is None:
        rows = Rows(items)
        return Turns(0, lambda at: at < rows.count, lambda at: (True, lambda: rows[at], at + 1))
    return _counted(*bounds) if items._dtype.is_integer else _numbered(*bounds)


def _numbered(start: Any, limit: Any, delta: Any) -> Turns:
    """A running sum of floats would round to other elements, and to another length."""
    steps = cast(comparison.where(delta == 0, delta, (limit - start) / delta), dtypes.float64)
    count = cast(piecewise.minimum(-piecewise.floor(-steps), 2.0**62), dtypes.int64)

    def advance(at: Any) -> tuple[Any, Callable[[], Any], Any]:
        return True, lambda: start + cast(at, start._dtype) * delta, at + 1

    return Turns(to_tensor(0, dtypes.int64), lambda at: at < count, advance)


def _counted(start: Any, limit: Any, delta: Any) -> Turns:
    dtype, step = start._dtype, complete_value(delta._ir)
    # The step past the limit could wrap around, and the loop would then go on.
    may_wrap = step is None or step.item() not in (1, -1)
    if may_wrap and dtype.size < 8:
        start, limit, delta = (cast(x, dtypes.int64) for x in (start, limit, delta))

    def test(at: Any) -> Any:
        if step is not None and step > 0:
            return at < limit
        return ((delta > 0) & (at < limit)) | ((delta < 0) & (at > limit))

    def following(at: Any) -> Any:
        moved = at + delta
        if may_wrap and dtype.size == 8:
            return comparison.where((moved > at) == (delta > 0), moved, limit)
        return moved

    return Turns(start, test, lambda at: (True, lambda: cast(at, dtype), following(at)))


def _bounds_of_range(items: Any) -> list[TracedTensor] | None:
    """A range is counted, not stored, since it may be far longer than its loop runs."""
    if isinstance(items, TracedTensor):
        for node in reversed(items._graph.nodes):
            if node.op is ranges.Range and node.outputs[0] is items._ir:
                return [TracedTensor(items._graph, x, items._label) for x in node.inputs]
    return None


class Zipped(TensorRows):
    """`zip` or `enumerate` of tensors. Anywhere but in a `for`, it is Python's own."""

    def __init__(self, sources: Sequence[Any], first_count: Any = None) -> None:
        self._sources = sources
        self._first_count = first_count

    @functools.cached_property
    def _unrolled(self) -> Iterator[Any]:
        if self._first_count is None:
            return zip(*self._sources, strict=False)
        return enumerate(self._sources[0], self._first_count)

    def __iter__(self) -> Iterator[Any]:
        return self._unrolled

    def __next__(self) -> Any:
        return next(self._unrolled)

    def _staged_turns(self) -> Turns:
        if "_unrolled" in vars(self):
            raise NotImplementedError("A `for` cannot go on with a `zip` of tensors that is begun.")
        parts = list(map(turns_of, self._sources))
        if self._first_count is not None:
            count = to_tensor(self._first_count)
            parts.insert(0, Turns(count, lambda at: True, lambda at: (True, lambda: at, at + 1)))

        def test(cursors: Sequence[Any]) -> Any:
            tests = [part.test(cursor) for part, cursor in zip(parts, cursors, strict=True)]
            return functools.reduce(logical.logical_and, tests)

        def advance(cursors: Sequence[Any]) -> tuple[Any, Callable[[], Any], Any]:
            steps = [part.advance(cursor) for part, cursor in zip(parts, cursors, strict=True)]
            _, takes, following = zip(*steps, strict=True)
            return True, lambda: tuple([take() for take in takes]), list(following)

        return Turns([part.start for part in parts], test, advance)
