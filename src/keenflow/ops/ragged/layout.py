"""Joins, repeats and cuts ragged tensors, and adds and removes their axes."""

import numbers
from itertools import accumulate, pairwise
from typing import Any

from keenflow.core.convert import to_tensor
from keenflow.ops import batching, joining, measures, movement, ranges, repeating, tiling
from keenflow.ops.cast import cast
from keenflow.ops.gathering import gather
from keenflow.ops.indices import known
from keenflow.ops.ragged import levels, selecting
from keenflow.ops.ragged.broadcasting import check_same_splits
from keenflow.ops.ragged.constructors import count_rows
from keenflow.ops.ragged.levels import axis_within, with_splits
from keenflow.ops.ragged.rows import require, splits_of
from keenflow.ops.ragged.tensor import RaggedTensor
from keenflow.ops.reduce import reduce_sum
from keenflow.ops.transposing import transpose

_ALL = slice(None)


def _of_one_rank(values: Any) -> tuple[list[Any], int | None]:
    parts = levels.operands(values if isinstance(values, list | tuple) else [values], True)
    ranks = {x.shape.rank for x in parts} - {None}
    if not parts or len(ranks) > 1:
        raise ValueError(f"Need tensors of one rank, not of shapes {[x.shape for x in parts]}.")
    return parts, min(ranks, default=None)


def concat(values: Any, axis: Any) -> Any:
    parts, rank = _of_one_rank(values)
    return _joined(parts, axis_within(axis, rank), False)


def stack(values: Any, axis: Any = 0, name: str | None = None) -> Any:
    """Tensors of one rank, but of any sizes, joined along a new axis."""
    parts, rank = _of_one_rank(values)
    return _joined(parts, axis_within(axis, rank if rank is None else rank + 1), True)


def _joined(parts: list[Any], axis: int, is_new: bool) -> Any:
    if not any(isinstance(x, RaggedTensor) for x in parts):
        if not is_new:
            return joining.concat(parts, axis)
        if parts[0].shape.rank in (0, axis):
            return joining.stack(parts, axis)
    dtype = levels.splits_dtype(parts)
    if axis == 0 and is_new:
        counts = joining.stack([count_rows(x, dtype) for x in parts])
        is_flat = parts[0].shape.rank == 1
        rows = _joined(parts if is_flat else levels.as_ragged(parts), 0, False)
        return with_splits(rows, splits_of(counts))
    parts = levels.as_ragged(parts)
    first = parts[0]
    if axis == 0:
        lengths = joining.concat([x.row_lengths() for x in parts], 0)
        return with_splits(_joined([x.values for x in parts], 0, False), splits_of(lengths))
    if axis > 1:
        for other in parts[1:]:
            check_same_splits(first.row_splits, other.row_splits)
        inner = _joined([x.values for x in parts], axis - 1, is_new)
        return with_splits(inner, first.row_splits)
    count = first.nrows()
    for other in parts[1:]:
        require(other.nrows() == count, "The tensors must have the same number of rows.")
    # The rows of all the parts, put in the order in which the result holds them.
    order = transpose(batching.reshaped(ranges.range(count * len(parts)), [len(parts), count]))
    rows = selecting.gather(_joined(parts, 0, False), movement.reshape(order, (-1,)), 0, 0)
    firsts = ranges.range(count + 1) * len(parts)
    if is_new:
        return with_splits(rows, firsts)
    return with_splits(rows.values, gather(rows.row_splits, firsts))


def expand_dims(x: RaggedTensor, axis: Any) -> Any:
    rank = x.shape.rank
    return x[*[_ALL] * axis_within(axis, rank if rank is None else rank + 1), None]


def squeeze(x: Any, axis: Any) -> Any:
    if axis is None:
        raise ValueError("To squeeze a ragged tensor, name the axes.")
    given = axis if isinstance(axis, list | tuple) else [axis]
    for position in sorted({axis_within(each, x.shape.rank) for each in given}, reverse=True):
        x = _squeezed(x, position)
    return x


def _squeezed(x: Any, axis: int) -> Any:
    if not isinstance(x, RaggedTensor):
        return movement.squeeze(x, axis)
    if axis > 1:
        return x.with_values(_squeezed(x.values, axis - 1))
    require(x.row_lengths(axis) == 1, "Only an axis of size 1 can be squeezed.")
    return x.values


def tile(x: Any, multiples: Any) -> Any:
    if not isinstance(x, RaggedTensor):
        return tiling.tile(x, multiples)
    times = cast(multiples, x.row_splits._dtype)
    times.shape.assert_is_compatible_with([x.shape.rank])
    x = with_splits(tile(x.values, joining.concat([[1], times[2:]], 0)), x.row_splits)
    rows = ranges.range(x.nrows())
    copies = selecting.gather(x, repeating.repeat(rows, times[1]), 0, 0)
    widened = with_splits(copies.values, x._splits * times[1])
    return gather(widened, tiling.tile(rows, times[:1]))


def reverse(x: RaggedTensor, axis: Any) -> Any:
    given = known(to_tensor(axis))
    if given is None:
        raise TypeError("The axes along which to reverse a ragged tensor must be constant.")
    axes = {axis_within(each, x.shape.rank) for each in given}
    return x[[slice(None, None, -1) if i in axes else _ALL for i in range(max([0, *axes]) + 1)]]


def split(x: RaggedTensor, num_or_size_splits: Any, axis: Any = 0, num: Any = None) -> list[Any]:
    position = axis_within(axis, x.shape.rank)
    if position and x.shape[position] is None and position <= x.ragged_rank:
        raise ValueError("A ragged tensor cannot be split along a ragged axis.")
    total: Any = measures.shape(x)[position]
    sizes: Any
    if isinstance(num_or_size_splits, numbers.Integral):
        count = int(num_or_size_splits)
        sizes = [total // count] * count
    else:
        given = cast(num_or_size_splits, total._dtype)
        count = given.shape.with_rank(1)[0] if num is None else num
        if count is None:
            raise ValueError("Give `num`, since the number of sizes is not known.")
        given.shape.assert_is_compatible_with([count])
        # One size may be -1: whatever the others leave.
        filled = given + cast(given == -1, given._dtype) * (total - reduce_sum(given))
        sizes = [filled[i] for i in range(count)]
    ends = [0, *accumulate(sizes)]
    require(joining.stack([ends[-1] == total, *[n >= 0 for n in sizes]]), "The sizes do not fit.")
    return [x[*[_ALL] * position, start:stop] for start, stop in pairwise(ends)]
