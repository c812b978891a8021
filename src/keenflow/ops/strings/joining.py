"""The ops that join strings."""

import math
import operator
from functools import partial, reduce
from itertools import dropwhile, pairwise
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.errors import OutOfRangeError, invalid
from keenflow.core.op import Op, not_differentiable
from keenflow.core.shapes import Shape, show
from keenflow.core.tensor import Array
from keenflow.ops import indices, measures, places, ranges
from keenflow.ops.ragged.broadcasting import check_all_same_rows
from keenflow.ops.ragged.reductions import reduced
from keenflow.ops.ragged.tensor import RaggedTensor
from keenflow.ops.strings.elements import as_bytes, listed, run, shaped_like


def _join_shape(*operands: Any, separator: str) -> Shape:
    """Only scalars are broadcast."""
    return reduce(shapes.merge, [x.shape for x in operands if x.shape != ()] or [()])


def _join(*arrays: Array, separator: str) -> Array:
    result = np.empty(_join_shape(*arrays, separator=separator) or (), object)
    columns = [listed(x) if x.ndim else [x.item()] * result.size for x in arrays]
    return shaped_like(
        result, map(as_bytes(separator).join, zip(*columns, strict=True) if arrays else [()])
    )


StringJoin = Op(
    "StringJoin",
    "inputs: N*string?",
    "output: string",
    attrs={"separator": ""},
    kernel=_join,
    shape=_join_shape,
    gradient=not_differentiable,
)


def _reduced_shape(x: Any, axes: list[Any] | None, keep_dims: bool) -> Shape:
    if x.shape is None or axes is None or None in axes:
        return (None,) * len(x.shape) if keep_dims and x.shape is not None else None
    gone = {shapes.normalize_axis(axis, len(x.shape)) for axis in axes}
    if len(gone) < len(axes):
        raise invalid(f"The axes {axes} have a duplicate")
    return tuple(1 if i in gone else n for i, n in enumerate(x.shape) if keep_dims or i not in gone)


def _reduce_join(x: Array, axes: Array, keep_dims: bool, separator: str) -> Array:
    if any(not -x.ndim <= axis < x.ndim for axis in listed(axes)):
        raise OutOfRangeError(None, None, f"The axes {axes} do not all exist in {show(x.shape)}")
    result = np.empty(_reduced_shape(x, listed(axes), keep_dims) or (), object)
    # The axis that is named first is joined first, and so varies fastest.
    moved = np.moveaxis(x, listed(axes), range(-1, -axes.size - 1, -1))
    rows = moved.reshape(result.size, math.prod(x.shape[axis] for axis in listed(axes)))
    return shaped_like(result, map(as_bytes(separator).join, rows.tolist()))


ReduceJoin = Op(
    "ReduceJoin",
    "inputs: string, reduction_indices: int32",
    "output: string",
    attrs={"keep_dims": False, "separator": ""},
    kernel=_reduce_join,
    shape=lambda x, axes, keep_dims, separator: _reduced_shape(x, indices.flat(axes), keep_dims),
    gradient=not_differentiable,
)


def _segments_shape(x: Any, ids: Any, count: Any) -> Shape:
    if x.shape is None or ids.shape is None:
        return None
    if not shapes.compatible(x.shape[: len(ids.shape)], ids.shape):
        raise invalid(f"The shape {show(x.shape)} must start with the ids', {show(ids.shape)}")
    return indices.as_shape((count, *x.shape[len(ids.shape) :]))


def _join_segments(x: Array, ids: Array, count: Array, separator: str) -> Array:
    result = indices.zeros(_segments_shape(x, ids, count.item()) or (), x.dtype)
    places.check(ids, len(result), "segment_ids")
    order = ids.ravel().argsort(kind="stable")
    spans = [*pairwise(ids.take(order).searchsorted(np.arange(len(result) + 1)).tolist())]
    join = as_bytes(separator).join
    columns = places.as_matrix(x, ids.ndim)[order].T.tolist()
    # Unlike ReduceJoin, TensorFlow puts no separator after the empty strings that start a segment.
    pieces = [dropwhile(operator.not_, column[a:b]) for a, b in spans for column in columns]
    return shaped_like(result, map(join, pieces))


UnsortedSegmentJoin = Op(
    "UnsortedSegmentJoin",
    "inputs: string, segment_ids: Tindices, num_segments: Tnumsegments",
    "output: string",
    types={"Tindices": dtypes.INDICES, "Tnumsegments": dtypes.INDICES},
    attrs={"separator": ""},
    kernel=_join_segments,
    shape=lambda x, ids, n, separator: _segments_shape(x, ids, indices.single(n, "num_segments")),
    gradient=not_differentiable,
)


def join(inputs: Any, separator: str = "", name: str | None = None) -> Any:
    """Joins the corresponding elements of tensors of one shape. Scalars are broadcast."""
    for x in inputs if isinstance(inputs, list | tuple) else ():
        if isinstance(x, RaggedTensor):
            check_all_same_rows(inputs, x)
            return x._mapped(lambda *flat: join(flat, separator), *inputs)
    return run(StringJoin, *inputs, separator=separator)


def reduce_join(
    inputs: Any,
    axis: Any = None,
    keepdims: bool = False,
    separator: str = "",
    name: str | None = None,
) -> Any:
    """Joins along each axis in turn, by default along all. If ragged, the innermost goes first."""
    if isinstance(inputs, RaggedTensor):
        dense, segmented = (
            partial(f, separator=separator) for f in (reduce_join, unsorted_segment_join)
        )
        return reduced(dense, segmented, inputs, axis, keepdims)
    x = to_tensor(inputs, dtypes.string)
    if axis is None:
        rank = measures.rank(x) if x._shape is None else len(x._shape)
        axis = range(rank)[::-1] if isinstance(rank, int) else ranges.range(rank)[::-1]
    return run(ReduceJoin, x, axis, keep_dims=bool(keepdims), separator=separator)


def unsorted_segment_join(
    inputs: Any, segment_ids: Any, num_segments: Any, separator: str = "", name: str | None = None
) -> Any:
    """Joins, in order, the rows that have the same id. Leading empty strings are left out."""
    return run(UnsortedSegmentJoin, inputs, segment_ids, num_segments, separator=separator)
