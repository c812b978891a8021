"""What stands in for each public function when it is given a ragged tensor."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core.composite_tensors import NotDense
from keenflow.core.tensor import is_tensor
from keenflow.ops import (
    arithmetic,
    creation,
    dropout,
    embeddings,
    gathering,
    linalg,
    one_hot,
    segments,
)
from keenflow.ops.ragged import layout, levels, reductions, selecting
from keenflow.ops.ragged.broadcasting import check_all_same_rows
from keenflow.ops.ragged.shape import DynamicRaggedShape
from keenflow.ops.ragged.tensor import RaggedTensor

_ARRAYS = list, tuple, np.ndarray


def _on_values(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that is elementwise in its first argument."""

    def apply(x: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(x, RaggedTensor):
            raise ValueError(f"Only the first argument of {function.__name__} may be ragged.")
        return x.with_flat_values(function(x.flat_values, *arguments, **options))

    return apply


def _elementwise(function: Callable[..., Any], *arguments: Any) -> Any:
    return next(x for x in arguments if isinstance(x, RaggedTensor))._mapped(function, *arguments)


def _add_n(inputs: Any) -> Any:
    like = next(x for x in inputs if isinstance(x, RaggedTensor))
    check_all_same_rows(inputs, like)
    return like._mapped(lambda *flat: arithmetic.add_n(flat), *inputs)


def _on_all_values(function: Callable[..., Any], arguments: Any, options: Any) -> Any:
    given = {**dict(enumerate(arguments)), **options}
    tensors = {key: x for key, x in given.items() if is_tensor(x) or isinstance(x, _ARRAYS)}

    def call(*flat: Any) -> Any:
        values = given | dict(zip(tensors, flat, strict=True))
        placed = [values.pop(place) for place in range(len(arguments))]
        return function(*placed, **values)

    return _elementwise(call, *tensors.values())


def _embedding_lookup(params: Any, ids: Any, max_norm: Any) -> Any:
    return _on_values(lambda flat: embeddings.embedding_lookup(params, flat, max_norm))(ids)


def _dropout(x: RaggedTensor, rate: Any, noise_shape: Any = None, seed: Any = None) -> Any:
    if noise_shape is not None:
        raise ValueError("`noise_shape` cannot be given with a ragged tensor.")
    return _on_values(dropout.dropout)(x, rate, seed=seed)


def _one_hot(x: RaggedTensor, depth: Any, on: Any, off: Any, axis: Any, dtype: Any) -> Any:
    if axis is not None and axis >= 0:
        if axis <= x.ragged_rank:
            raise ValueError(f"`axis` = {axis} must come after the {x.ragged_rank} ragged axes.")
        axis -= x.ragged_rank
    return _on_values(one_hot.one_hot)(x, depth, on, off, axis, dtype)


def _matmul(a: Any, b: Any, transpose_a: bool, transpose_b: bool, *options: Any) -> Any:
    """Rows of vectors times one matrix."""
    a, b = levels.operands([a, b], True)
    adjoint_a, adjoint_b, output_type = options
    if isinstance(b, RaggedTensor):
        raise NotDense(b, "The right side of a matmul")
    if transpose_a or adjoint_a or b.shape.rank != 2 or a.flat_values.shape.rank == 1:
        raise NotDense(a, "A matmul that transposes, sums over or pairs up ragged axes")
    return _on_values(linalg.matmul)(
        a, b, transpose_b=transpose_b, adjoint_b=adjoint_b, output_type=output_type
    )


def _by_segments(dense: Callable[..., Any]) -> Callable[..., Any]:
    return functools.partial(reductions.by_segments, dense)


OVERLOADS: dict[str, Callable[..., Any]] = {
    "add_n": _add_n,
    "concat": layout.concat,
    "cumsum": reductions.cumsum,
    "dropout": _dropout,
    "dynamic_partition": selecting.dynamic_partition,
    "embedding_lookup": _embedding_lookup,
    "expand_dims": layout.expand_dims,
    "gather": selecting.gather,
    "gather_nd": selecting.gather_nd,
    "matmul": _matmul,
    "on_values": _on_all_values,
    "one_hot": _one_hot,
    "ones_like": _on_values(creation.ones_like),
    "reduce_all": reductions.reduce_all,
    "reduce_any": reductions.reduce_any,
    "reduce_max": reductions.reduce_max,
    "reduce_mean": reductions.reduce_mean,
    "reduce_min": reductions.reduce_min,
    "reduce_prod": reductions.reduce_prod,
    "reduce_sum": reductions.reduce_sum,
    "reduce_variance": reductions.reduce_variance,
    "reverse": layout.reverse,
    "shape": DynamicRaggedShape,
    "softmax": reductions.softmax,
    "split": layout.split,
    "squeeze": layout.squeeze,
    "stack": layout.stack,
    "tile": layout.tile,
    "unsorted_segment_max": _by_segments(segments.unsorted_segment_max),
    "unsorted_segment_mean": reductions.segment_mean,
    "unsorted_segment_min": _by_segments(segments.unsorted_segment_min),
    "unsorted_segment_prod": _by_segments(segments.unsorted_segment_prod),
    "unsorted_segment_sqrt_n": reductions.segment_sqrt_n,
    "unsorted_segment_sum": _by_segments(gathering.unsorted_segment_sum),
    "where": selecting.where,
    "zeros_like": _on_values(creation.zeros_like),
}
