"""Reductions over the slices that share an id."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.composite_tensors import overloaded
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.op import Forward, Op
from keenflow.core.shapes import Shape, show
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import accumulate, batching, creation, gathering, indices, measures, places
from keenflow.ops.cast import cast
from keenflow.ops.comparison import equal, where
from keenflow.ops.complex_numbers import conj
from keenflow.ops.gathering import spread, unsorted_segment_sum
from keenflow.ops.indices import Gradients
from keenflow.ops.piecewise import maximum
from keenflow.ops.transcendental import sqrt

__all__ = [
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_prod",
    "segment_sum",
    "unsorted_segment_max",
    "unsorted_segment_mean",
    "unsorted_segment_min",
    "unsorted_segment_prod",
    "unsorted_segment_sqrt_n",
]

# The gradient for the data, from the forward op, the upstream gradient and the segments' number.
_Rule = Callable[[Forward, Tensor, Any], Tensor]

# From this mean length, NumPy reduces runs of numbers sooner than it scatters them.
_LONG_RUN = 8


def sizes_per_row(ids: Tensor, count: Any, like: Tensor) -> Tensor:
    """How many slices each segment has, or 1 for none, shaped to divide the results `like`."""
    sizes = maximum(unsorted_segment_sum(creation.ones_like(ids, dtypes.int64), ids, count), 1)
    ones = creation.ones_like(measures.shape(like)[1:])
    return batching.reshaped(cast(sizes, like._dtype), measures.shape(sizes), ones)


def _extreme_gradient(forward: Forward, upstream: Tensor, count: Any) -> Tensor:
    """The slices that tie share the gradient."""
    data, ids = forward.inputs[:2]
    won = equal(data, spread(forward.output, ids))
    ties = unsorted_segment_sum(cast(won, upstream._dtype), ids, count)
    return where(won, spread(upstream / maximum(ties, 1), ids), 0)


def _product_gradient(forward: Forward, upstream: Tensor, count: Any) -> Tensor:
    """The product of the others, found without dividing by zero."""
    data, ids = forward.inputs[:2]
    is_zero = equal(data, 0)
    zeros = spread(unsorted_segment_sum(cast(is_zero, dtypes.int32), ids, count), ids)
    nonzero = where(is_zero, 1, data)
    of_nonzero = spread(UnsortedSegmentProd(nonzero, ids, count), ids)
    others = where(is_zero, of_nonzero, spread(forward.output, ids) / nonzero)
    return spread(upstream, ids) * conj(where(zeros > 1, 0, others))


def _gradient(rule: _Rule) -> Any:
    def gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
        return [rule(forward, upstream, measures.shape(upstream)[0]), None, None][: len(needs)]

    return gradient


_STARTS: dict[np.ufunc, Callable[[dtypes.DType], Any]] = {
    np.multiply: lambda dtype: 1,
    np.maximum: lambda dtype: dtype.min,
    np.minimum: lambda dtype: dtype.max,
}


# Unsorted ids


def _unsorted(name: str, combine: np.ufunc, kinds: Any, rule: _Rule) -> Op:
    def kernel(data: Array, ids: Array, count: Array) -> Array:
        sizes, rows, matrix = gathering.segment_rows(data, ids, count)
        start = np.array(_STARTS[combine](dtypes.as_dtype(data.dtype)), data.dtype)
        result = indices.filled(sizes, start)
        places.combine_at(combine, places.as_matrix(result, 1), rows, matrix)
        return result

    return Op(
        f"UnsortedSegment{name}",
        "data: T, segment_ids: Tindices, num_segments: Tnumsegments",
        "output: T",
        types={**gathering.UnsortedSegmentSum.types, "T": kinds},
        kernel=kernel,
        shape=gathering.segments_shape,
        saves="data segment_ids out",
        gradient=_gradient(rule),
        batch=gathering.batch_segments,
    )


UnsortedSegmentMax = _unsorted("Max", np.maximum, dtypes.REALS, _extreme_gradient)
UnsortedSegmentMin = _unsorted("Min", np.minimum, dtypes.REALS, _extreme_gradient)
UnsortedSegmentProd: Op = _unsorted("Prod", np.multiply, dtypes.NUMBERS, _product_gradient)


@overloaded
def unsorted_segment_max(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """Like `unsorted_segment_sum`. An empty segment has the dtype's least finite value."""
    return UnsortedSegmentMax(data, segment_ids, num_segments)


@overloaded
def unsorted_segment_min(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """Like `unsorted_segment_sum`. An empty segment has the dtype's greatest finite value."""
    return UnsortedSegmentMin(data, segment_ids, num_segments)


@overloaded
def unsorted_segment_prod(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """Like `unsorted_segment_sum`. An empty segment is 1."""
    return UnsortedSegmentProd(data, segment_ids, num_segments)


@overloaded
def unsorted_segment_mean(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """Like `unsorted_segment_sum`. An empty segment is 0."""
    ids = to_tensor(segment_ids)
    totals = unsorted_segment_sum(to_tensor(data), ids, num_segments)
    return totals / sizes_per_row(ids, num_segments, totals)


@overloaded
def unsorted_segment_sqrt_n(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """Each segment's sum, over the square root of its size."""
    ids = to_tensor(segment_ids)
    totals = unsorted_segment_sum(to_tensor(data), ids, num_segments)
    return totals / sqrt(sizes_per_row(ids, num_segments, totals))


# Sorted ids


def sorted_count(ids: Array) -> int:
    """The number of segments, of ids that must be in order."""
    if not ids.size:
        return 0
    if ids.item(0) < 0 or np.count_nonzero(ids[1:] < ids[:-1]):
        raise invalid("The segment ids must be in increasing order, and not negative")
    return int(ids.item(-1)) + 1


def averaged(totals: Array, ids: Array, root: bool = False) -> Any:
    """A matrix of sums, each over its segment's size or the root of that."""
    sizes = np.maximum(np.bincount(ids, minlength=len(totals)), 1)[:, None]
    if totals.dtype.kind in "iu":
        wide = sizes.astype(np.uint64 if totals.dtype.kind == "u" else np.int64)
        return accumulate.truncated_quotient(totals, wide)
    wide_enough = np.float32 if totals.dtype in dtypes.NUMPY_HALVES else totals.dtype
    return totals / (np.sqrt(sizes) if root else sizes).astype(wide_enough)


def _sorted_shape(data: Any, ids: Any) -> Shape:
    if data.shape == () or not shapes.compatible(ids.shape, (data.shape or (None,))[:1]):
        raise invalid(
            f"segment_ids {show(ids.shape)} must be a vector with an id for each row of the data "
            f"{show(data.shape)}"
        )
    return None if data.shape is None else (None, *data.shape[1:])


def _has_long_runs(count: int, matrix: Array) -> bool:
    return matrix.shape[1] == 1 and count * _LONG_RUN < len(matrix)


def _reduce_runs(combine: np.ufunc, count: int, ids: Array, matrix: Array) -> Array:
    """An empty segment is 1 for a product, and otherwise 0."""
    start = np.array(combine is np.multiply, matrix.dtype)
    result = indices.filled((count, matrix.shape[1]), start)
    is_first = np.ones(len(ids), bool)
    is_first[1:] = ids[1:] != ids[:-1]
    starts = np.flatnonzero(is_first)
    if _has_long_runs(count, matrix):
        result[ids[starts]] = combine.reduceat(matrix, starts, 0, matrix.dtype)
        return result
    if combine is not np.multiply:
        result[ids[starts]] = matrix[starts]
    places.combine_at(combine, result, ids, matrix)
    return result


def _sorted(
    name: str, reduce: Callable[..., Array], kinds: Any, rule: _Rule, saves: str = ""
) -> Op:
    def kernel(data: Array, ids: Array) -> Array:
        _sorted_shape(data, ids)
        count = sorted_count(ids)
        return reduce(count, ids, places.as_matrix(data, 1)).reshape(count, *data.shape[1:])

    return Op(
        f"Segment{name}",
        "data: T, segment_ids: Tindices",
        "output: T",
        types={"T": kinds, "Tindices": dtypes.INDICES},
        kernel=kernel,
        shape=_sorted_shape,
        saves=f"segment_ids {saves}",
        gradient=_gradient(rule),
    )


def _by_runs(name: str, combine: np.ufunc, kinds: Any, rule: _Rule) -> Op:
    return _sorted(name, lambda *given: _reduce_runs(combine, *given), kinds, rule, "data out")


def _mean_gradient(forward: Forward, upstream: Tensor, count: Any) -> Tensor:
    ids = forward.inputs[1]
    return gathering.gather(upstream / sizes_per_row(ids, count, upstream), ids)


def _sum_runs(count: int, ids: Array, matrix: Array) -> Array:
    if _has_long_runs(count, matrix) and matrix.dtype not in dtypes.NUMPY_HALVES:
        return _reduce_runs(np.add, count, ids, matrix)
    return places.summed_at(count, ids, matrix)


SegmentSum = _sorted(
    "Sum",
    _sum_runs,
    dtypes.NUMBERS,
    lambda forward, upstream, count: gathering.gather(upstream, forward.inputs[1]),
)
SegmentMean = _sorted(
    "Mean",
    lambda count, ids, matrix: averaged(_sum_runs(count, ids, matrix), ids),
    dtypes.NUMBERS,
    _mean_gradient,
)
SegmentMax = _by_runs("Max", np.maximum, dtypes.REALS, _extreme_gradient)
SegmentMin = _by_runs("Min", np.minimum, dtypes.REALS, _extreme_gradient)
SegmentProd = _by_runs("Prod", np.multiply, dtypes.NUMBERS, _product_gradient)


def segment_sum(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """Row `i` is the sum of the rows of `data` whose id is `i`. The ids are in order."""
    return SegmentSum(data, segment_ids)


def segment_mean(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """Like `segment_sum`. An empty segment is 0."""
    return SegmentMean(data, segment_ids)


def segment_max(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """Like `segment_sum`. An empty segment is 0."""
    return SegmentMax(data, segment_ids)


def segment_min(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """Like `segment_sum`. An empty segment is 0."""
    return SegmentMin(data, segment_ids)


def segment_prod(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """Like `segment_sum`. An empty segment is 1."""
    return SegmentProd(data, segment_ids)
