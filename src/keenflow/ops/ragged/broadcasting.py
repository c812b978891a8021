"""Lines up the operands of an elementwise op, of which some are ragged.

An axis whose rows are all of length 1 is repeated, unless it is held as a ragged one.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.tensor import Tensor
from keenflow.ops import batching, measures, piecewise, ranges
from keenflow.ops.cast import cast
from keenflow.ops.comparison import where
from keenflow.ops.gathering import gather
from keenflow.ops.ragged.ops import RaggedTensorToSparse
from keenflow.ops.ragged.rows import lengths_of, require, row_splits_to_segment_ids, splits_of
from keenflow.ops.reduce import reduce_all


class _Axis(NamedTuple):
    """`size` is the length of every row, as an int if it is known. A ragged axis has None."""

    splits: Any
    size: Any


def check_same_rows(a: Any, b: Any) -> None:
    if a.ragged_rank != b.ragged_rank:
        raise ValueError(f"Ragged tensors of shapes {a.shape} and {b.shape} do not line up.")
    for mine, theirs in zip(a.nested_row_splits, b.nested_row_splits, strict=True):
        check_same_splits(mine, theirs)


def check_all_same_rows(operands: Sequence[Any], like: Any) -> None:
    """For the functions that do not broadcast one ragged tensor to another."""
    for x in operands:
        if isinstance(x, type(like)):
            like.shape.assert_is_compatible_with(x.shape)
            check_same_rows(like, x)


def check_same_splits(mine: Any, theirs: Any) -> None:
    if mine is not theirs:
        same: Any = measures.size(mine) == measures.size(theirs)
        same &= reduce_all(cast(mine, dtypes.int64) == cast(theirs, dtypes.int64))
        require(same, "The ragged tensors must have rows of the same lengths.")


def flattened(operands: Sequence[Any], like: Any) -> tuple[list[Any], list[tuple[Tensor, Any]]]:
    """The operands of the op on flat values, and the splits and the width of each result level.

    `like` is one of the ragged operands.
    """
    found = [x if isinstance(x, type(like)) else to_tensor(x, hint=like.dtype) for x in operands]
    rank = max(len(x._shape or ()) for x in found)
    ragged = [x for x in found if not isinstance(x, Tensor)]
    depth = max(_missing(x, rank) + x.ragged_rank for x in ragged)
    is_known = all(x._shape is not None for x in found)
    if not is_known and any(x._shape != () and _levels(x) != depth for x in found):
        raise ValueError(f"Cannot broadcast {[x.shape for x in found]}, since a rank is unknown.")
    # A dense operand that reaches no ragged axis is broadcast by the op itself.
    places = [i for i, x in enumerate(found) if x._shape != () and _missing(x, rank) <= depth]
    if all(_shares_rows(found[i], like) for i in places):
        flat = [x if isinstance(x, Tensor) else x.flat_values for x in found]
        return flat, [(level._splits, level._width) for level in like._levels]
    dtype = like.row_splits._dtype
    parts = [_taken_apart(found[i], _missing(found[i], rank), depth, dtype) for i in places]
    result, picks = _walk([axes for axes, _ in parts], dtype)
    for place, (_, values), chosen in zip(places, parts, picks, strict=True):
        found[place] = values if chosen is None else gather(values, chosen)
    return found, [(x.splits, x.size if isinstance(x.size, int) else None) for x in result[1:]]


def _missing(x: Any, rank: int) -> int:
    return 0 if x._shape is None else rank - len(x._shape)


def _levels(x: Any) -> int:
    return 0 if isinstance(x, Tensor) else int(x.ragged_rank)


def _shares_rows(x: Any, like: Any) -> bool:
    if _levels(x) != like.ragged_rank or x.shape.rank != like.shape.rank:
        return False
    pairs = zip(x._levels, like._levels, strict=True)
    return all(a._splits is b._splits and a._width == b._width for a, b in pairs)


def _taken_apart(x: Any, missing: int, depth: int, dtype: DType) -> tuple[list[_Axis], Tensor]:
    """Its first `depth + 1` axes, after `missing` new ones, and a row of values for each place."""
    values, axes = x, [_Axis(None, 1)] * missing
    if _levels(x):
        values, count = x.flat_values, (x.row_splits._shape or (None,))[0]
        axes.append(_Axis(None, x.nrows(dtype) if count is None else count - 1))
        axes += [_Axis(cast(level._splits, dtype), level._width) for level in x._levels]
        if len(axes) > depth:
            return axes, values
    sizes = [
        measures.shape(values, dtype)[i] if n is None else n for i, n in enumerate(values._shape)
    ]
    merged = depth + 1 - missing - _levels(x)
    axes += [_Axis(None, size) for size in sizes[bool(_levels(x)) : merged]]
    return axes, batching.reshaped(values, [math.prod(sizes[:merged]), *sizes[merged:]])


def _walk(operands: Sequence[Sequence[_Axis]], dtype: DType) -> tuple[list[_Axis], list[Any]]:
    """The result's axes, and each operand's row for each of the result's. None stands for all."""
    result: list[_Axis] = []
    count: Any = 1
    picks: list[Any] = [None] * len(operands)
    for axes in zip(*operands, strict=True):
        pairs = list(zip(axes, picks, strict=True))
        ragged = [
            x.splits if chosen is None else splits_of(gather(lengths_of(x.splits), chosen))
            for x, chosen in pairs
            if x.size is None
        ]
        if ragged:
            common = _Axis(ragged[0], None)
            if isinstance(count, int):
                common.splits.set_shape([count + 1])
        else:
            size = _common_size([x.size for x in axes])
            common = _Axis(ranges.range(count + 1, dtype=dtype) * size, size)
        for splits in ragged:
            check_same_splits(common.splits, splits)
        picks = [_descend(x, chosen, common, len(result)) for x, chosen in pairs]
        count = common.splits[-1] if ragged else count * common.size
        result.append(common)
    return result, picks


def _common_size(sizes: Sequence[Any]) -> Any:
    unknown = [n for n in sizes if not isinstance(n, int)]
    fixed = [n for n in sizes if isinstance(n, int) and n != 1]
    if fixed or not unknown:
        return fixed[0] if fixed else 1
    return functools.reduce(lambda a, b: where(a == 1, b, a), unknown)


def _descend(axis: _Axis, picks: Any, common: _Axis, position: int) -> Any:
    """An operand's picks among the items of an axis, from those among its rows."""
    size, is_fixed = axis.size, isinstance(axis.size, int)
    may_be_one = size is not None and (not is_fixed or size == 1)
    is_same = size == common.size if is_fixed and type(common.size) is int else size is common.size
    if size is not None and not is_same:
        lengths = lengths_of(common.splits) if common.size is None else common.size
        fits = (to_tensor(size, common.splits._dtype) == lengths) | (size == 1)
        require(fits, f"The operands cannot be broadcast along axis {position}.")
    if picks is None and (is_same or not may_be_one):
        return None
    rows = row_splits_to_segment_ids(common.splits)
    columns = ranges.range(common.splits[-1]) - gather(common.splits, rows)
    own = rows if picks is None else gather(picks, rows)
    if size is None:
        return gather(axis.splits, own) + columns
    return own * size + piecewise.minimum(columns, size - 1)


def places_of(ragged: Any) -> Any:
    """For each flat value, its index along the first axis and along each ragged one."""
    stand_in = batching.ones(measures.shape(ragged.flat_values)[0])
    return RaggedTensorToSparse(*ragged.nested_row_splits, stand_in)[0]
