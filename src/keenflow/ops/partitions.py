"""Deals slices out to several tensors, and merges several back into one."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.attributes import Attr
from keenflow.core.composite_tensors import overloaded
from keenflow.core.errors import invalid
from keenflow.core.op import Forward, Op, Operand
from keenflow.core.shapes import Shape, show
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching, broadcasting, creation, indices, joining, measures, places
from keenflow.ops.comparison import equal, where
from keenflow.ops.gathering import gather
from keenflow.ops.indices import Gradients, int_attribute
from keenflow.ops.movement import reshape
from keenflow.ops.ranges import range as range_of

__all__ = ["dynamic_partition", "dynamic_stitch"]

# Up to this many partitions, a search for each is quicker than one sort.
_FEW = 8


def _slice_shape(data: Shape, ids: Shape) -> Shape:
    """What follows the shape of the ids in that of the data."""
    if data is None or ids is None:
        return None
    if not shapes.compatible(data[: len(ids)], ids):
        raise invalid(f"The data's shape {show(data)} must start with {show(ids)}")
    return data[len(ids) :]


def _partition_shapes(data: Any, ids: Any, num_partitions: int) -> list[Shape]:
    if num_partitions < 1:
        raise invalid(f"num_partitions must be at least 1, not {num_partitions}")
    rest = _slice_shape(data.shape, ids.shape)
    return [None if rest is None else (None, *rest)] * num_partitions


def _partition(data: Array, ids: Array, num_partitions: int) -> list[Array]:
    _partition_shapes(data, ids, num_partitions)
    places.check(ids, num_partitions, "partitions")
    # NumPy sorts narrow integers by radix.
    flat = ids.ravel().astype(np.min_scalar_type(num_partitions))
    rows = data.reshape(ids.size, *data.shape[ids.ndim :])
    if num_partitions <= _FEW:
        return [rows.take(np.flatnonzero(flat == part), 0) for part in range(num_partitions)]
    ordered = rows.take(flat.argsort(kind="stable"), 0)
    return np.split(ordered, np.bincount(flat, minlength=num_partitions).cumsum()[:-1])


def _partition_gradient(
    forward: Forward, upstream: Sequence[Any], needs: Sequence[bool]
) -> Gradients:
    ids, sizes = forward.inputs[1], broadcasting.input_shape(forward, 0)
    numbers = reshape(range_of(measures.size(ids)), measures.shape(ids))
    sources = DynamicPartition(numbers, ids, **forward.attrs)
    rest = indices.as_tensor(sizes)[measures.rank(ids) :]
    dtype = next(part for part in upstream if part is not None)._dtype
    parts = [
        creation.zeros(batching.joined(measures.shape(rows), rest), dtype) if part is None else part
        for rows, part in zip(sources, upstream, strict=True)
    ]
    return [reshape(DynamicStitch(*sources, *parts), sizes), None]


DynamicPartition: Op = Op(
    "DynamicPartition",
    "data: T, partitions: int32",
    "outputs: num_partitions*T",
    types={"T": dtypes.PLAIN},
    attrs={"num_partitions": Attr("int")},
    kernel=_partition,
    shape=_partition_shapes,
    saves="partitions",
    gradient=_partition_gradient,
)


@overloaded
def dynamic_partition(
    data: Any, partitions: Any, num_partitions: int, name: str | None = None
) -> list[Tensor]:
    """For each `i`, the slices of `data` whose entry in `partitions` is `i`, in order."""
    count = int_attribute(num_partitions, "num_partitions")
    return list(DynamicPartition(data, partitions, num_partitions=count))


def _pairs(inputs: Sequence[Any]) -> list[tuple[Any, Any]]:
    return list(zip(inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :], strict=True))


def _common_slice(inputs: Sequence[Any]) -> Shape:
    rest: Shape = None
    for ids, data in _pairs(inputs):
        rest = shapes.merge(rest, _slice_shape(data.shape, ids.shape))
    return rest


def _stitch(*arrays: Array) -> Array:
    rest, pairs = _common_slice(arrays) or (), _pairs(arrays)
    count = max(int(ids.max(initial=-1)) for ids, _ in pairs) + 1
    merged = indices.zeros((count, math.prod(rest)), arrays[-1].dtype)
    for ids, data in pairs:
        places.check(ids, count, "indices")
        places.combine_at(None, merged, ids.ravel(), places.as_matrix(data, ids.ndim))
    return merged.reshape(count, *rest)


def _stitch_shape(*operands: Operand) -> Shape:
    rest = _common_slice(operands)
    values = [ids.value for ids, _ in _pairs(operands)]
    count = None
    if all(ids is not None and ids.dtype == np.int32 for ids in values):
        count = max(int(np.max(ids, initial=-1)) for ids in values if ids is not None) + 1
    return None if rest is None else (count, *rest)


def _stitch_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    """A slice that a later one overwrote gets none of the gradient."""
    given = forward.inputs[: len(needs) // 2]
    flat = joining.concat([reshape(ids, (-1,)) for ids in given], 0)
    winners = DynamicStitch(flat, range_of(measures.size(flat)))
    gradients: Gradients = [None] * len(given)
    start: Any = 0
    for ids in given:
        numbers = reshape(start + range_of(measures.size(ids)), measures.shape(ids))
        start = start + measures.size(ids)
        ones = creation.ones_like(measures.shape(upstream)[1:])
        won = batching.reshaped(equal(gather(winners, ids), numbers), measures.shape(ids), ones)
        gradients.append(where(won, gather(upstream, ids), 0))
    return gradients


def _stitching(name: str) -> Op:
    return Op(
        name,
        "indices: N*int32, data: N*T",
        "merged: T",
        types={"T": dtypes.PLAIN},
        kernel=_stitch,
        shape=_stitch_shape,
        saves="indices",
        gradient=_stitch_gradient,
    )


DynamicStitch: Op = _stitching("DynamicStitch")
ParallelDynamicStitch = _stitching("ParallelDynamicStitch")


def dynamic_stitch(indices: Any, data: Any, name: str | None = None) -> Tensor:
    """The tensor whose rows `indices[i]` are `data[i]`. Of two for one row, the last wins."""
    if not (isinstance(indices, list | tuple) and isinstance(data, list | tuple)):
        raise TypeError("`indices` and `data` must be lists of tensors")
    if len(indices) != len(data):
        raise ValueError(f"Got {len(indices)} tensors of indices, but {len(data)} of data")
    return DynamicStitch(*indices, *data)
