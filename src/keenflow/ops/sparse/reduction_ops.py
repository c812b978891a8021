"""The ops that combine the values of a sparse tensor along its axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.errors import invalid
from keenflow.core.op import Forward, Op, Operand
from keenflow.core.shapes import Shape, show
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import indices, measures
from keenflow.ops.creation import ones_like
from keenflow.ops.cumulative import cumprod
from keenflow.ops.gathering import gather, unsorted_segment_sum
from keenflow.ops.movement import reshape
from keenflow.ops.nd_indexing import gather_nd, tensor_scatter_nd_update
from keenflow.ops.places import combine_at, summed_at
from keenflow.ops.reduce import reduce_sum
from keenflow.ops.sorting import searchsorted, sort
from keenflow.ops.sparse import entries
from keenflow.ops.sparse.entries import PARTS, gradient_of, measure, part_shapes

_Reducer = Callable[[int, Array, Array], Array]


def sums(count: int, groups: Array, values: Array) -> Array:
    return summed_at(count, groups, values[:, None])[:, 0]


def _maxima(count: int, groups: Array, values: Array) -> Array:
    """Zero for a group that has no values."""
    result = indices.zeros((count,), values.dtype)
    result[groups] = values
    combine_at(np.maximum, result[:, None], groups, values[:, None])
    return result


def _reduced(places: Array, sizes: Array, axes: Array, keep_dims: bool) -> tuple[Array, Array]:
    """The place in the result to which each entry adds, and the result's shape."""
    kept = np.ones(len(sizes), bool)
    kept[[shapes.normalize_axis(axis, len(sizes)) for axis in axes.ravel().tolist()]] = False
    return (
        (places * kept, np.where(kept, sizes, 1)) if keep_dims else (places[:, kept], sizes[kept])
    )


def _reduced_shape(places: Any, values: Any, sizes: Operand, axes: Operand, keep_dims: bool) -> Any:
    measure(places, values, sizes)
    given, listed = indices.flat(sizes), indices.flat(axes)
    if given is None or listed is None or None in listed:
        return None
    gone = {axis % len(given) for axis in listed if given}
    return tuple(1 if i in gone else n for i, n in enumerate(given) if keep_dims or i not in gone)


def _sum_gradient(forward: Forward, upstream: Tensor) -> list[Tensor]:
    places, _, sizes, axes = forward.inputs
    axes = reshape(axes % measures.size(sizes), (-1, 1))
    kept = tensor_scatter_nd_update(sizes, axes, ones_like(axes[:, 0], dtypes.int64))
    return [gather_nd(reshape(upstream, kept), places % kept)]


def _reduction(name: str, reducer: _Reducer, kinds: Any, gradient: Any = None) -> tuple[Op, Op]:
    def dense(places: Array, values: Array, sizes: Array, axes: Array, keep_dims: bool) -> Array:
        entries.check(places, values, sizes)
        places, sizes = _reduced(places, sizes, axes, keep_dims)
        shape = sizes.tolist()
        indices.check_room(shape, values.itemsize)
        return reducer(math.prod(shape), entries.offsets(places, shape), values).reshape(shape)

    def sparse(places: Array, values: Array, sizes: Array, axes: Array, keep_dims: bool) -> Any:
        entries.check(places, values, sizes)
        places, sizes = _reduced(places, sizes, axes, keep_dims)
        places, groups = entries.distinct(places)
        return places, reducer(len(places), groups, values), sizes

    def sparse_shapes(
        places: Any, values: Any, sizes: Any, axes: Any, keep_dims: bool
    ) -> list[Shape]:
        shape = _reduced_shape(places, values, sizes, axes, keep_dims)
        return part_shapes(None if shape is None else len(shape))

    inputs = f"{PARTS.format('input_')}, reduction_axes: int32"
    both: dict[str, Any] = {"types": {"T": kinds}, "attrs": {"keep_dims": False}}
    rules: dict[str, Any] = {
        "gradient": gradient,
        "saves": "input_indices input_shape reduction_axes",
    }
    return (
        Op(name, inputs, "output: T", kernel=dense, shape=_reduced_shape, **both, **rules),
        Op(
            f"{name}Sparse",
            inputs,
            PARTS.format("output_"),
            kernel=sparse,
            shape=sparse_shapes,
            **both,
        ),
    )


SUMS = _reduction("SparseReduceSum", sums, dtypes.NUMBERS, gradient_of(_sum_gradient, 1))
MAXIMA = _reduction("SparseReduceMax", _maxima, dtypes.REALS)


def _softmax(places: Array, values: Array, sizes: Array) -> Array:
    if measure(places, values, sizes)[1] < 2:
        raise invalid(f"The sparse tensor must have two axes or more, not {show(sizes.tolist())}")
    rows, groups = entries.distinct(places[:, :-1])
    powers = np.exp(values - _maxima(len(rows), groups, values)[groups])
    result: Array = powers / sums(len(rows), groups, powers)[groups]
    return result


def _softmax_gradient(forward: Forward, upstream: Tensor) -> list[Tensor]:
    places, _, sizes = forward.inputs
    weighted = upstream * forward.output
    rows = reduce_sum(places[:, :-1] * cumprod(sizes[:-1], exclusive=True), 1)
    groups = searchsorted(sort(rows), rows)
    totals = unsorted_segment_sum(weighted, groups, measures.size(rows))
    return [weighted - forward.output * gather(totals, groups)]


SparseSoftmax = Op(
    "SparseSoftmax",
    PARTS.format("sp_"),
    "output: T",
    types={"T": dtypes.FLOATS},
    kernel=_softmax,
    shape=lambda *parts: measure(*parts)[:1],
    saves="sp_indices sp_shape out",
    gradient=gradient_of(_softmax_gradient, 1),
)
