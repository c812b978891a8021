"""Picks slices by indices that are data, and adds slices up by such indices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.composite_tensors import NotDense, overloaded
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Forward, Op, Operand
from keenflow.core.shapes import Shape, Size, normalize_axis, show
from keenflow.core.tensor import Array, EagerTensor, Tensor
from keenflow.ops import (
    batching,
    broadcasting,
    cast,
    comparison,
    creation,
    indexed_slices,
    indices,
    joining,
    measures,
    movement,
    place_lowerings,
    places,
    ranges,
    reduce,
    transposing,
)
from keenflow.ops.indices import Gradients, followed, int_attribute

__all__ = ["boolean_mask", "gather", "unsorted_segment_sum"]


# GatherV2


def batch_rank(batch_dims: int, rank: int) -> int:
    if not -rank <= batch_dims <= rank:
        raise invalid(f"batch_dims = {batch_dims} is not in the range [{-rank}, {rank}]")
    return batch_dims + rank if batch_dims < 0 else batch_dims


def gathered(
    params: tuple[Size, ...], chosen: tuple[Size, ...], axis: int, batch: int
) -> tuple[Size, ...]:
    if batch > axis:
        raise invalid(f"batch_dims = {batch} must not be greater than axis = {axis}")
    if not shapes.compatible(params[:batch], chosen[:batch]):
        raise invalid(
            f"params {show(params)} and indices {show(chosen)} must agree in the first {batch} axes"
        )
    return (*params[:axis], *chosen[batch:], *params[axis + 1 :])


def gather_rows(params: Array, chosen: Array) -> Any:
    places.check(chosen, len(params), "indices")
    if chosen.size > len(params):
        indices.check_room((*chosen.shape, *params.shape[1:]), params.itemsize)
    return params.take(chosen, 0)


def _gather(params: Array, chosen: Array, axis: Array, batch_dims: int) -> Any:
    if not (batch_dims or axis.ndim or axis.item()):
        return gather_rows(params, chosen)
    indices.require_scalar(axis.shape, "axis")
    position = normalize_axis(axis.item(), params.ndim)
    batch = batch_rank(batch_dims, chosen.ndim)
    sizes = gathered(params.shape, chosen.shape, position, batch)
    places.check(chosen, params.shape[position], "indices")
    indices.check_room(sizes, params.itemsize)
    if not batch:
        return params.take(chosen, position)
    before, after = params.shape[:position], params.shape[position + 1 :]
    count = math.prod(chosen.shape[batch:])
    picks = chosen.reshape(*before[:batch], *[1] * (position - batch), count, *[1] * len(after))
    return np.take_along_axis(params, picks, position).reshape(sizes)


def _gather_shape(params: Operand, chosen: Operand, axis: Operand, batch_dims: int) -> Shape:
    indices.require_scalar(axis.shape, "axis")
    position = indices.single(axis, "axis")
    if params.shape is not None and (position is not None or not params.shape):
        position = normalize_axis(int(position or 0), len(params.shape))
    if params.shape is None or chosen.shape is None:
        return None
    batch = batch_rank(batch_dims, len(chosen.shape))
    if position is None:
        return (None,) * (len(params.shape) - 1 + len(chosen.shape) - batch)
    return gathered(params.shape, chosen.shape, position, batch)


def _lower_gather(m: Builder, params: Term, chosen: Term, axis: Term, batch_dims: int) -> Term:
    position = normalize_axis(int(m.ints(axis)[0]), len(params.shape))
    batch = batch_rank(batch_dims, len(chosen.shape))
    return place_lowerings.gather(m, params, chosen, position, batch)


def put_back(upstream: Tensor, sizes: Any, chosen: Tensor, axis: Any, batch_dims: int) -> Any:
    """The gradient of gathering from a tensor of shape `sizes`: slices, if rows were gathered."""
    position = indices.known(indices.as_tensor(axis))
    if position == [0]:
        return indexed_slices.of_rows(upstream, chosen, sizes)
    # The same op on each element's own number tells where every result came from.
    count: Any = math.prod(sizes) if isinstance(sizes, tuple) else reduce.reduce_prod(sizes)
    numbers = movement.reshape(ranges.range(count), sizes)
    sources = GatherV2(numbers, chosen, axis, batch_dims=batch_dims)
    return movement.reshape(unsorted_segment_sum(upstream, sources, count), sizes)


def _gather_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    sizes = broadcasting.input_shape(forward, 0)
    return [put_back(upstream, sizes, *forward.inputs[1:], **forward.attrs), None, None]


def _batch_gather(batch: batching.Batch) -> Any:
    """Unless the op pairs axes already, only what is batched gets the batch axis."""
    params, chosen = batch.inputs[:2]
    axis = batch.shared(2)
    if batch.attrs["batch_dims"] == 0:
        if not batch.batched[1]:
            return batch.run(params, chosen, batching.shifted(axis))
        if not batch.batched[0]:
            picked = batch.run(params, chosen, axis)
            if indices.known(axis) == [0]:
                return picked
            place = cast.cast(axis, dtypes.int32) % batch.rank(0)
            others = ranges.range(place), ranges.range(place + 1, measures.rank(picked))
            return transposing.transpose(picked, batching.joined([place], *others))
    return batching.mapped(axes="axis batch_dims")(batch)


GatherV2: Op = Op(
    "GatherV2",
    "params: Tparams, indices: Tindices, axis: Taxis",
    "output: Tparams",
    types={"Tparams": dtypes.PLAIN, "Tindices": places.INDEX_DTYPES, "Taxis": dtypes.INDICES},
    attrs={"batch_dims": 0},
    kernel=_gather,
    shape=_gather_shape,
    partial=followed(_gather),
    lower=_lower_gather,
    saves="indices axis",
    gradient=_gather_gradient,
    tangent=lambda forward, tangent, *_: GatherV2(tangent, *forward.inputs[1:], **forward.attrs),
    batch=_batch_gather,
)


def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: Any = None,
    batch_dims: Any = 0,
    name: str | None = None,
) -> Tensor:
    """The slices of `params` at `indices` along `axis`, which defaults to `batch_dims`.

    The first `batch_dims` axes of the two are paired. The indices are always checked.
    """
    batch_dims = int_attribute(batch_dims, "batch_dims")
    position = batch_dims if axis is None else axis
    try:
        if hasattr(params, "sparse_read") and type(position) is int and position == batch_dims == 0:
            rows: Tensor = params.sparse_read(indices)
            return rows
        return GatherV2(to_tensor(params), to_tensor(indices), position, batch_dims=batch_dims)
    except NotDense as refusal:
        return refusal.retry("gather", params, indices, axis, batch_dims)


def boolean_mask(tensor: Any, mask: Any, axis: Any = None, name: str = "boolean_mask") -> Tensor:
    """The slices where `mask` holds. Its axes, which are those from `axis` on, become one."""
    x, mask = to_tensor(tensor), to_tensor(mask)
    if not mask._shape:
        raise ValueError(f"The mask must have a known rank of 1 or more, not shape {mask.shape}")
    start = 0 if axis is None else int_attribute(axis, "axis")
    stop = start + len(mask._shape)
    if start < 0 or not x.shape[start:stop].is_compatible_with(mask._shape):
        raise ValueError(
            f"A mask of shape {mask.shape} does not fit a tensor of shape {x.shape} at axis {start}"
        )
    sizes = measures.shape(x)
    count = reduce.reduce_prod(sizes[start:stop], keepdims=True)
    if stop > start + 1:
        x = movement.reshape(x, joining.concat([sizes[:start], count, sizes[stop:]], 0))
    return gather(x, comparison.where(movement.reshape(mask, count))[:, 0], axis=start)


# UnsortedSegmentSum


def segmented(data: Shape, ids: Shape, count: Size) -> Shape:
    if count is not None and count < 0:
        raise invalid(f"num_segments must not be negative, but is {count}")
    if data is None or ids is None:
        return None
    if not shapes.compatible(data[: len(ids)], ids):
        raise invalid(f"The data's shape {show(data)} must start with the ids' shape {show(ids)}")
    return (count, *data[len(ids) :])


def segment_rows(data: Array, ids: Array, count: Array) -> tuple[tuple[int, ...], Array, Array]:
    """The result's shape, then the ids and the rows of the data that are not dropped."""
    indices.require_scalar(count.shape, "num_segments")
    sizes = segmented(data.shape, ids.shape, count.item()) or ()
    places.check(ids, sizes[0], "segment_ids", may_be_negative=True)
    return sizes, *places.without_negatives(ids.ravel(), places.as_matrix(data, ids.ndim))


def _segment_sum(data: Array, ids: Array, count: Array) -> Array:
    sizes, rows, matrix = segment_rows(data, ids, count)
    return places.summed_at(sizes[0], rows, matrix).reshape(sizes)


def _lower_segment_sum(m: Builder, data: Term, ids: Term, count: Term) -> Term:
    (size,), ids = m.ints(count), place_lowerings.widened(m, ids)
    m.check(ids < size)
    zeros = m.broadcast(m.literal(0, data.dtype), (size, *data.shape[len(ids.shape) :]))
    return m.scatter("add", zeros, ids, data)


def segments_shape(data: Operand, ids: Operand, count: Operand) -> Shape:
    indices.require_scalar(count.shape, "num_segments")
    return segmented(data.shape, ids.shape, indices.single(count, "num_segments"))


def spread(segments: Tensor, ids: Tensor) -> Tensor:
    """Each slice's segment. A dropped slice gets a row of zeros, put after the last segment."""
    if type(ids) is EagerTensor and ids._value.min(initial=0) >= 0:
        return gather(segments, ids)
    sizes = measures.shape(segments)
    zeros = creation.zeros(joining.concat([[1], sizes[1:]], 0), segments._dtype)
    wide = cast.cast(ids, dtypes.int64)
    rows = comparison.where(wide < 0, cast.cast(sizes[0], dtypes.int64), wide)
    return gather(joining.concat([segments, zeros], 0), rows)


def batch_segments(batch: batching.Batch) -> Tensor:
    """Each row has segments of its own. An id that is too large stays so for the whole batch."""
    count, size = (batching.as_dtype(x, dtypes.int64) for x in (batch.shared(2), batch.size))
    ids = cast.cast(batch.inputs[1], dtypes.int64)
    column = batching.reshaped(ranges.range(size), [batch.size], batching.ones(batch.rank(1)))
    moved = ids + comparison.where(ids < count, column, size) * count
    totals = batch.run(batch.stacked(0), comparison.where(ids < 0, ids, moved), size * count)
    return batching.reshaped(totals, [batch.size, count], batching.sizes_of(totals)[1:])


UnsortedSegmentSum = Op(
    "UnsortedSegmentSum",
    "data: T, segment_ids: Tindices, num_segments: Tnumsegments",
    "output: T",
    types={"T": dtypes.NUMBERS, "Tindices": places.INDEX_DTYPES, "Tnumsegments": dtypes.INDICES},
    kernel=_segment_sum,
    shape=segments_shape,
    lower=_lower_segment_sum,
    saves="segment_ids",
    gradient=lambda forward, upstream, needs: [spread(upstream, forward.inputs[1]), None, None],
    batch=batch_segments,
)


@overloaded
def unsorted_segment_sum(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """Row `i` is the sum of the slices of `data` whose id is `i`. A negative id drops its slice."""
    return UnsortedSegmentSum(data, segment_ids, num_segments)
