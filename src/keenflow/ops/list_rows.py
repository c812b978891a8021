"""Ops that move the rows of a tensor, or pieces of it, to and from places in a list."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.op import Forward, Op, Operand
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import (
    comparison,
    creation,
    gathering,
    joining,
    list_lowerings,
    measures,
    movement,
    ranges,
)
from keenflow.ops.indices import Gradients
from keenflow.ops.list_values import Elements, TensorList
from keenflow.ops.lists import (
    TensorListFromTensor,
    TensorListLength,
    TensorListResize,
    as_shaped,
    declare,
    dtype_of_array,
    held_list,
    input_shape,
    rows_of,
    run_shape,
    stacked_items,
    stacked_shape,
    static_shape,
)


def _places(array: Array) -> list[int]:
    if array.ndim != 1:
        raise invalid(f"The indices must be a vector, not of shape {shapes.show(array.shape)}")
    places: list[int] = array.tolist()
    return places


def _gather(handle: Array, places: Array, element_shape: Array, element_dtype: DType) -> Array:
    held = held_list(handle, element_dtype)
    return stacked_items(held, [*map(held.get, _places(places))], element_shape)


def _gather_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    """An index may come twice, so the rows are summed."""
    length = TensorListLength(forward.inputs[0])
    summed = gathering.unsorted_segment_sum(upstream, forward.inputs[1], length)
    return [TensorListFromTensor(summed, -1), None, None]


TensorListGather = declare(
    "TensorListGather",
    "input_handle: variant, indices: int32, element_shape: int32",
    "values: element_dtype",
    _gather,
    lower=list_lowerings.gather,
    shape=lambda handle, places, shape, element_dtype: stacked_shape(
        places.shape[0] if places.shape else None, shape
    ),
    saves="input_handle indices",
    gradient=_gather_gradient,
)


def _scatter(handle: Array, tensor: Array, places: Array) -> TensorList:
    held, rows, targets = held_list(handle, tensor.dtype), rows_of(tensor), _places(places)
    if len(rows) != len(targets):
        raise invalid(f"There are {len(targets)} indices for {len(rows)} rows")
    held = held.resized(max([held.length, *[target + 1 for target in targets]]))
    return held.scattered(targets, rows)


def _scatter_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    handle, tensor, places = forward.inputs
    rows = _scattered_rows(upstream, tensor, places) if needs[1] else None
    rest = TensorListScatterIntoExistingList(upstream, creation.zeros_like(tensor), places)
    return [TensorListResize(rest, TensorListLength(handle)), rows, None]


TensorListScatterIntoExistingList = declare(
    "TensorListScatterIntoExistingList",
    "input_handle: variant, tensor: element_dtype, indices: int32",
    "output_handle: variant",
    _scatter,
    lower=list_lowerings.scatter,
    saves="input_handle tensor indices",
    gradient=_scatter_gradient,
)


def _scatter_anew(
    tensor: Array, places: Array, element_shape: Array, count: Any = -1
) -> TensorList:
    if count < -1 or (count >= 0 and (places >= count).any()):
        raise invalid(f"The indices {places.tolist()} do not fit a list of {count} elements")
    empty = TensorList(
        Elements(dtype_of_array(tensor), run_shape(element_shape)), max(int(count), 0)
    )
    return _scatter(np.array(empty, object), tensor, places)


def _scattered_rows(upstream: Tensor, tensor: Tensor, places: Tensor) -> Tensor:
    """The gradient of the rows. Of those that went to one place, only the last has one."""
    shape = measures.shape(tensor)
    rows = TensorListGather(upstream, places, shape[1:], element_dtype=tensor._dtype)
    order = ranges.range(shape[0])
    last = TensorListGather(
        TensorListScatter(order, places, -1), places, -1, element_dtype=dtypes.int32
    )
    is_kept = movement.reshape(
        comparison.equal(last, order), joining.concat([shape[:1], creation.ones_like(shape[1:])], 0)
    )
    return as_shaped(comparison.where(is_kept, rows, creation.zeros_like(rows)), tensor)


def _declare_scatter(name: str, more: str) -> Op:
    return declare(
        name,
        f"tensor: element_dtype, indices: int32, element_shape: shape_type{more}",
        "output_handle: variant",
        _scatter_anew,
        lower=list_lowerings.scatter_anew,
        saves="tensor indices",
        gradient=lambda forward, upstream, needs: [
            _scattered_rows(upstream, *forward.inputs[:2]),
            *[None] * (len(needs) - 1),
        ],
    )


TensorListScatter: Op = _declare_scatter("TensorListScatter", "")
TensorListScatterV2 = _declare_scatter("TensorListScatterV2", ", num_elements: int32")


def _concat(
    handle: Array, element_shape: Array, leading_dims: Array, element_dtype: DType
) -> tuple[Array, Array]:
    held, shape = held_list(handle, element_dtype), run_shape(element_shape)
    rest, given = shape and shape[1:], leading_dims.tolist()

    def zeros(place: int) -> Array:
        first = given[place] if place < len(given) else shape and shape[0]
        return held.zeros(None if rest is None else (first, *rest))

    items = [zeros(place) if item is None else item for place, item in enumerate(held.items())]
    if any(not item.ndim for item in items):
        raise invalid("Scalars cannot be concatenated; use stack")
    lengths = np.array([len(item) for item in items], np.int64)
    if not items:
        known = shapes.merge(held.elements.shape, shape)
        empty = TensorList(Elements(element_dtype, known and (0, *known[1:])))
        return empty.zeros(None), lengths
    return np.concatenate(items), lengths


def _concat_shape(handle: Operand, shape: Operand, dims: Operand, **attrs: Any) -> list[Shape]:
    each = static_shape(shape)
    return [(None, *each[1:]) if each else None, (None,)]


def _concat_gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> Gradients:
    return [TensorListSplit(upstream[0], -1, forward.output[1]), None, None]


TensorListConcatV2 = declare(
    "TensorListConcatV2",
    "input_handle: variant, element_shape: shape_type, leading_dims: int64",
    "tensor: element_dtype, lengths: int64",
    _concat,
    shape=_concat_shape,
    saves="out",
    gradient=_concat_gradient,
)


def _split(tensor: Array, element_shape: Array, lengths: Array) -> TensorList:
    sizes = _places(lengths)
    if not tensor.ndim or min(sizes, default=0) < 0 or sum(sizes) != len(tensor):
        raise invalid(f"The lengths {sizes} do not split the shape {shapes.show(tensor.shape)}")
    pieces = np.split(tensor, np.cumsum(sizes))[:-1]
    return TensorList.of(Elements(dtype_of_array(tensor), run_shape(element_shape)), pieces)


def _split_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    tensor, _, lengths = forward.inputs
    shape = joining.concat([[-1], input_shape(forward, 0, skipped=1)], 0)
    joined = TensorListConcatV2(upstream, shape, lengths, element_dtype=tensor._dtype)[0]
    return [as_shaped(joined, tensor), None, None]


TensorListSplit = declare(
    "TensorListSplit",
    "tensor: element_dtype, element_shape: shape_type, lengths: int64",
    "output_handle: variant",
    _split,
    saves="tensor lengths",
    gradient=_split_gradient,
)
