"""Subscripts of ragged tensors."""

from typing import Any

import numpy as np

from keenflow.core.tensor import Tensor
from keenflow.ops import measures, ranges
from keenflow.ops.cast import cast
from keenflow.ops.comparison import where
from keenflow.ops.gathering import gather
from keenflow.ops.indices import known
from keenflow.ops.piecewise import clip_by_value
from keenflow.ops.ragged.ops import RaggedGather, RaggedRange
from keenflow.ops.ragged.rows import require

_ALL = slice(None)


def getitem(x: Any, key: Any) -> Any:
    keys = list(key) if isinstance(key, list | tuple) else [key]
    gaps = [position for position, part in enumerate(keys) if part is Ellipsis]
    used = sum(part is not None for part in keys) - len(gaps)
    rank = x.shape.rank
    if rank is not None and used > rank:
        raise IndexError(f"Too many indices for a ragged tensor of shape {x.shape}.")
    if gaps:
        if rank is None or len(gaps) > 1:
            raise ValueError("A ragged tensor takes one ellipsis, and only if its rank is known.")
        keys[gaps[0] : gaps[0] + 1] = [_ALL] * (rank - used)
    return _along_rows(x, keys)


def _is_all(key: slice) -> bool:
    return key.start is None and key.stop is None and key.step is None


def _take(x: Any, chosen: Tensor) -> Any:
    """The rows `chosen`, a vector, of a dense or ragged tensor."""
    if isinstance(x, Tensor):
        return gather(x, chosen)
    *splits, values = RaggedGather(
        *x.nested_row_splits, x.flat_values, chosen, OUTPUT_RAGGED_RANK=x.ragged_rank
    )
    return x._rebuilt([values, *splits])


def _along_rows(x: Any, keys: list[Any]) -> Any:
    """The first key is for the first axis."""
    if not keys:
        return x
    if isinstance(x, Tensor):
        return x[tuple(keys)]
    key, *rest = keys
    if key is None:
        inner = _along_rows(x, rest)
        if inner.shape.rank == 0:
            return inner[None]
        count = measures.shape(inner)[0] if isinstance(inner, Tensor) else inner.nrows()
        return x.from_uniform_row_length(inner, cast(count, x.row_splits._dtype), 1, False)
    if isinstance(key, slice):
        chosen = x if _is_all(key) else _take(x, ranges.range(x.nrows())[key])
        return _within_rows(chosen, rest)
    is_plain = isinstance(key, int | np.integer)
    if is_plain and (count := known(x.nrows())) and not -count[0] <= key < count[0]:
        raise IndexError(f"Row {key} is out of range for a ragged tensor of {count[0]} rows.")
    return _along_rows(x.values[x.row_starts()[key] : x.row_limits()[key]], rest)


def _within_rows(x: Any, keys: list[Any]) -> Any:
    """The first key is for the second axis."""
    if not keys:
        return x
    if isinstance(x, Tensor):
        return x[_ALL, *keys]
    key, *rest = keys
    dtype = x.row_splits._dtype
    if key is None:
        return x.from_uniform_row_length(_within_rows(x, rest), cast(1, dtype), x.nrows(), False)
    if not isinstance(key, slice):
        if x._width is None:
            raise ValueError("Cannot index into a ragged axis, since some rows may be too short.")
        column = cast(key, dtype)
        require((-x._width <= column) & (column < x._width), "The index is out of range.")
        return _within_rows(_take(x.values, x.row_starts() + column % x._width), rest)
    if _is_all(key):
        return x.with_values(_within_rows(x.values, rest))
    splits, chosen = RaggedRange(*_bounds(x, key), Tsplits=dtype)
    is_plain = all(n is None or isinstance(n, int) for n in (key.start, key.stop, key.step))
    width = len(range(x._width)[key]) if is_plain and x._width is not None else None
    return type(x)(_within_rows(_take(x.values, chosen), rest), (splits, width), True)


def _bounds(x: Any, key: slice) -> tuple[Tensor, Tensor, Tensor]:
    """The range that a slice picks from the values of each row, by Python's rules."""
    lengths = x.row_lengths()
    step = cast(1 if key.step is None else key.step, lengths._dtype)
    low = -cast(step < 0, lengths._dtype)
    high = lengths + low

    def bound(given: Any, forward: Tensor, backward: Tensor) -> Tensor:
        if given is None:
            return where(step < 0, backward, forward)
        given = cast(given, lengths._dtype)
        return clip_by_value(where(given < 0, given + lengths, given + 0 * lengths), low, high)

    starts = x.row_starts()
    return starts + bound(key.start, low, high), starts + bound(key.stop, high, low), step
