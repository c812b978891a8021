"""Reductions of ragged tensors. Along a ragged axis, each is an unsorted segment reduction."""

import functools
from collections.abc import Callable
from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.ops import creation, cumulative, gathering, movement, reduce, segments
from keenflow.ops.cast import cast
from keenflow.ops.indices import known
from keenflow.ops.nd_indexing import gather_nd
from keenflow.ops.piecewise import maximum
from keenflow.ops.ragged import levels
from keenflow.ops.ragged.broadcasting import places_of
from keenflow.ops.ragged.levels import axis_within, with_splits
from keenflow.ops.ragged.rows import splits_of
from keenflow.ops.ragged.selecting import without_id_axes
from keenflow.ops.ragged.tensor import RaggedTensor
from keenflow.ops.transcendental import exp, sqrt

_Function = Callable[..., Any]


def by_segments(dense: _Function, data: Any, segment_ids: Any, num_segments: Any) -> Any:
    """`dense`, an unsorted segment reduction, on ragged rows. Each is as long as its longest."""
    data, ids = without_id_axes(*levels.operands([data, segment_ids]))
    if not isinstance(data, RaggedTensor):
        return dense(data, ids, num_segments)
    lengths = segments.unsorted_segment_max(data.row_lengths(), ids, num_segments)
    splits = splits_of(maximum(lengths, 0))
    rows = gathering.gather(cast(ids, splits._dtype), data.value_rowids())
    places = gathering.gather(splits, maximum(rows, 0)) + levels.columns(data)
    # A row with a negative id is dropped, and so are its values.
    places -= cast(rows < 0, places._dtype) * (places + 1)
    return with_splits(by_segments(dense, data.values, places, splits[-1]), splits)


def _along(dense: _Function, segmented: _Function, x: Any, axis: int) -> Any:
    if not isinstance(x, RaggedTensor):
        return dense(x, axis)
    if axis > 1:
        return x.with_values(_along(dense, segmented, x.values, axis - 1))
    if axis == 1:
        return by_segments(segmented, x.values, x.value_rowids(), x.nrows())
    return by_segments(segmented, x.values, levels.columns(x), x.bounding_shape(1))


def _axes(x: RaggedTensor, axis: Any) -> set[int]:
    given = known(to_tensor(axis, hint=dtypes.int64))
    if given is None:
        raise ValueError("The axes along which to reduce a ragged tensor must be constant.")
    return {axis_within(each, x.shape.rank) for each in given}


def reduced(dense: _Function, segmented: _Function, x: Any, axis: Any, keepdims: bool) -> Any:
    """Along several axes, the innermost goes first."""
    if axis is None:
        result = dense(x.flat_values)
        return movement.reshape(result, [1] * levels.rank_of(x)) if keepdims else result
    for position in sorted(_axes(x, axis), reverse=True):
        x = _along(dense, segmented, x, position)
        x = movement.expand_dims(x, position) if keepdims else x
    return x


def _for_each_value(reduction: _Function, x: RaggedTensor, axis: Any) -> Any:
    """The result that each flat value is part of. Ragged results cannot be broadcast back."""
    if axis is None:
        return reduction(x, None, False)
    axes = _axes(x, axis)
    stays = [int(position not in axes) for position in range(x.ragged_rank + 1)]
    return gather_nd(reduction(x, axis, True), places_of(x) * stays)


reduce_sum = functools.partial(reduced, reduce.reduce_sum, gathering.unsorted_segment_sum)
reduce_prod = functools.partial(reduced, reduce.reduce_prod, segments.unsorted_segment_prod)
reduce_max = functools.partial(reduced, reduce.reduce_max, segments.unsorted_segment_max)
reduce_min = functools.partial(reduced, reduce.reduce_min, segments.unsorted_segment_min)


def reduce_mean(x: RaggedTensor, axis: Any, keepdims: bool) -> Any:
    total = reduce_sum(x, axis, keepdims)
    counts = reduce_sum(creation.ones_like(x, dtypes.int64), axis, keepdims)
    return total / cast(counts, x.dtype)


def _count_true(x: RaggedTensor, axis: Any, keepdims: bool) -> Any:
    if x.dtype is not dtypes.bool:
        raise TypeError(f"Expected a ragged tensor of bool, not of {x.dtype.name}")
    return reduce_sum(cast(x, dtypes.int64), axis, keepdims)


def reduce_any(x: RaggedTensor, axis: Any, keepdims: bool) -> Any:
    return _count_true(x, axis, keepdims) > 0


def reduce_all(x: Any, axis: Any, keepdims: bool) -> Any:
    return _count_true(~x, axis, keepdims) == 0


def reduce_variance(x: RaggedTensor, axis: Any = None, keepdims: bool = False) -> Any:
    if x.dtype.is_complex:
        raise ValueError("The variance of a ragged tensor needs real numbers.")
    wide: Any = cast(x, dtypes.float64)
    centred = wide.flat_values - _for_each_value(reduce_mean, wide, axis)
    variance = reduce_mean(x.with_flat_values(centred * centred), axis, keepdims)
    return cast(variance, x.dtype if x.dtype.is_floating else dtypes.float64)


def segment_mean(data: Any, segment_ids: Any, num_segments: Any) -> Any:
    totals, counts = _totals_and_counts(data, segment_ids, num_segments)
    return totals / counts


def segment_sqrt_n(data: Any, segment_ids: Any, num_segments: Any) -> Any:
    totals, counts = _totals_and_counts(data, segment_ids, num_segments)
    return totals / sqrt(counts)


def _totals_and_counts(data: Any, *ids_and_count: Any) -> list[Any]:
    add = gathering.unsorted_segment_sum
    return [by_segments(add, x, *ids_and_count) for x in (data, creation.ones_like(data))]


def softmax(x: Any, axis: Any) -> Any:
    position = -1 if axis is None else axis
    peaks = movement.stop_gradient(_for_each_value(reduce_max, x, position))
    powers = exp(x.flat_values - peaks)
    totals = _for_each_value(reduce_sum, x.with_flat_values(powers), position)
    return x.with_flat_values(powers / totals)


def cumsum(x: RaggedTensor, axis: Any = 0, exclusive: Any = False, reverse: Any = False) -> Any:
    position = axis_within(axis, x.shape.rank)
    if position > 1:
        return x.with_values(cumulative.cumsum(x.values, position - 1, exclusive, reverse))
    # Padding with zeros changes no sum, and each row is added up apart from the others.
    sums = cumulative.cumsum(x.to_tensor(), position, exclusive, reverse)
    return x.with_flat_values(gather_nd(sums, places_of(x)))
