"""Ops on lists of tensors. The gradient of a list is a list of the same length."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.attributes import REQUIRED
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.kernels import ArrayOperand
from keenflow.core.op import Forward, Op, Operand, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import (
    arithmetic,
    broadcasting,
    creation,
    indices,
    list_lowerings,
    measures,
)
from keenflow.ops.indices import Gradients
from keenflow.ops.list_values import Elements, TensorList


def shape_tensor(shape: Shape | Tensor) -> Tensor:
    """A shape as these ops take it: -1 is an unknown size, and alone an unknown rank."""
    return shape if isinstance(shape, Tensor) else to_tensor(_sizes(shape), dtypes.int32)


def _sizes(shape: Shape) -> Any:
    return -1 if shape is None else [-1 if size is None else size for size in shape]


def static_shape(operand: Operand) -> Shape:
    sizes = None if operand.shape == () else indices.vector(operand, "element_shape")
    if operand.shape == () and operand.value is not None and operand.value != -1:
        raise invalid("The only scalar that is an element_shape is -1")
    if sizes is None:
        return None
    return indices.as_shape([None if size is None or size == -1 else size for size in sizes])


def run_shape(array: Array) -> Shape:
    sizes = array.tolist()
    if array.ndim == 1 and min(sizes, default=0) >= 0:
        return tuple(sizes)
    return static_shape(ArrayOperand(array, dtypes.int32))


def held_list(handle: Array, dtype: Any = None) -> TensorList:
    """`dtype` is a `DType`, or the NumPy dtype of an item."""
    held = handle.item() if handle.shape == () else None
    if type(held) is not TensorList:
        raise invalid("The input is not a list of tensors")
    own = held.elements.dtype
    if dtype is not None and dtype is not own and (type(dtype) is DType or dtype != own._numpy):
        raise invalid(f"The list holds {own.name} tensors, not {dtypes.as_dtype(dtype).name}")
    return held


def _read(held: TensorList, index: int, element_shape: Array) -> Array:
    item = held.get(index)
    return held.zeros(run_shape(element_shape)) if item is None else item


def stacked_items(held: TensorList, items: Sequence[Array | None], element_shape: Array) -> Array:
    if items and all(item is not None for item in items):
        return np.concatenate([item[None] for item in items])  # type: ignore[index]
    zeros = held.zeros(run_shape(element_shape))
    if not items:
        return np.empty((0, *zeros.shape), zeros.dtype)
    return np.stack([zeros if item is None else item for item in items])


def rows_of(tensor: Array) -> list[Array]:
    if not tensor.ndim:
        raise invalid("A scalar has no rows to make a list of")
    return [tensor[row, ...] for row in range(len(tensor))]


def stacked_shape(count: Any, element_shape: Operand) -> Shape:
    shape = static_shape(element_shape)
    return None if shape is None else (count, *shape)


def declare(name: str, inputs: str, outputs: str, kernel: Callable[..., Any], **rules: Any) -> Op:
    """The dtype of the items is an attribute unless an input shows it."""
    types = {"element_dtype": dtypes.VALUES}
    types |= {name: dtypes.INDICES for name in ("shape_type", "Tshape") if name in inputs}
    attrs = {} if "element_dtype" in inputs else {"element_dtype": REQUIRED}
    rules.setdefault("shape", lambda *operands, **attrs: ())
    rules.setdefault("gradient", not_differentiable)
    attrs |= rules.pop("attrs", {})
    return Op(name, inputs, outputs, types=types, attrs=attrs, kernel=kernel, **rules)


def input_shape(forward: Forward, position: int, skipped: int = 0) -> Tensor:
    return shape_tensor(broadcasting.input_shape(forward, position)[skipped:])


def _like_output(forward: Forward, upstream: Tensor) -> Tensor:
    """A list of zeros that is as long as the op's first input."""
    length = TensorListLength(forward.inputs[0])
    zeros: Tensor = TensorListReserve(-1, length, element_dtype=upstream._dtype)
    return zeros


def _dtype_of_item(forward: Forward, position: int) -> DType:
    dtype: DType = forward.inputs[position]._dtype
    return dtype


# Making a list

EmptyTensorList = declare(
    "EmptyTensorList",
    "element_shape: shape_type, max_num_elements: int32",
    "handle: variant",
    lambda shape, limit, element_dtype: TensorList(
        Elements(element_dtype, run_shape(shape)), limit=int(limit)
    ),
    lower=list_lowerings.empty,
)
TensorListReserve = declare(
    "TensorListReserve",
    "element_shape: shape_type, num_elements: int32",
    "handle: variant",
    lambda shape, count, element_dtype: TensorList(
        Elements(element_dtype, run_shape(shape)), int(count)
    ),
    lower=list_lowerings.reserve,
)


def dtype_of_array(array: Array) -> DType:
    is_variant = array.dtype.hasobject and array.size and type(array.flat[0]) is not bytes
    return dtypes.variant if is_variant else dtypes.as_dtype(array.dtype)


def _from_tensor(tensor: Array, element_shape: Array) -> TensorList:
    rows, shape = rows_of(tensor), run_shape(element_shape)
    if not shapes.compatible(shape, tensor.shape[1:]):
        raise invalid(f"The rows of {shapes.show(tensor.shape)} do not fit {shapes.show(shape)}")
    return TensorList.of(Elements(dtype_of_array(tensor), shape), rows)


def _from_tensor_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    shape, dtype = input_shape(forward, 0, skipped=1), _dtype_of_item(forward, 0)
    count = (forward.inputs[0]._shape or [None])[0]
    stacked = TensorListStack(
        upstream, shape, element_dtype=dtype, num_elements=-1 if count is None else count
    )
    return [as_shaped(stacked, forward.inputs[0]), None]


def as_shaped(gradient: Any, like: Tensor) -> Tensor:
    gradient.set_shape(like.shape)
    return gradient


TensorListFromTensor = declare(
    "TensorListFromTensor",
    "tensor: element_dtype, element_shape: shape_type",
    "output_handle: variant",
    _from_tensor,
    lower=list_lowerings.from_tensor,
    saves="tensor",
    gradient=_from_tensor_gradient,
)


# One element


def _get_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    return [
        TensorListSetItem(_like_output(forward, upstream), forward.inputs[1], upstream),
        None,
        None,
    ]


TensorListGetItem = declare(
    "TensorListGetItem",
    "input_handle: variant, index: int32, element_shape: Tshape",
    "item: element_dtype",
    lambda handle, index, shape, element_dtype: _read(
        held_list(handle, element_dtype), int(index), shape
    ),
    shape=lambda handle, index, shape, element_dtype: static_shape(shape),
    lower=list_lowerings.get,
    saves="input_handle index",
    gradient=_get_gradient,
)


def _set(
    handle: Array, index: Array, item: Array, resize_if_index_out_of_bounds: bool
) -> TensorList:
    held, place = held_list(handle, item.dtype), int(index)
    if resize_if_index_out_of_bounds and place >= held.length:
        held = held.resized(place + 1)
    return held.put(place, item)


def item_like(handle: Tensor, index: Any, like: Tensor) -> Tensor:
    """An element of a list of gradients, which is zeros like `like` if it was not written."""
    item = TensorListGetItem(handle, index, measures.shape(like), element_dtype=like._dtype)
    if like._dtype is dtypes.variant:
        item = arithmetic.AddN(item, creation.zeros_like(like))
    return as_shaped(item, like)


def _set_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    handle, index, item = forward.inputs
    rest = None
    if needs[0]:
        rest = TensorListSetItem(upstream, index, creation.zeros_like(item))
        if forward.attrs["resize_if_index_out_of_bounds"]:
            rest = TensorListResize(rest, TensorListLength(handle))
    return [rest, None, item_like(upstream, index, item) if needs[2] else None]


TensorListSetItem = declare(
    "TensorListSetItem",
    "input_handle: variant, index: int32, item: element_dtype",
    "output_handle: variant",
    _set,
    lower=list_lowerings.set_item,
    attrs={"resize_if_index_out_of_bounds": False},
    saves="input_handle index item",
    gradient=_set_gradient,
)


def _push(handle: Array, tensor: Array) -> TensorList:
    held = held_list(handle, tensor.dtype)
    return held.resized(held.length + 1).put(held.length, tensor)


def _push_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    length = TensorListLength(forward.inputs[0])
    item = item_like(upstream, length, forward.inputs[1]) if needs[1] else None
    return [TensorListResize(upstream, length), item]


TensorListPushBack = declare(
    "TensorListPushBack",
    "input_handle: variant, tensor: element_dtype",
    "output_handle: variant",
    _push,
    lower=lambda m, handle, item: m.items(handle).pushed(item),
    saves="input_handle tensor",
    gradient=_push_gradient,
)


def _pop(handle: Array, element_shape: Array, element_dtype: DType) -> tuple[TensorList, Array]:
    held = held_list(handle, element_dtype)
    if not held.length:
        raise invalid("Cannot pop from an empty list")
    return held.resized(held.length - 1), _read(held, held.length - 1, element_shape)


def _pop_gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> Gradients:
    rest, item = [
        creation.zeros_like(output) if gradient is None else gradient
        for gradient, output in zip(upstream, forward.output, strict=True)
    ]
    return [TensorListPushBack(rest, item), None]


TensorListPopBack = declare(
    "TensorListPopBack",
    "input_handle: variant, element_shape: int32",
    "output_handle: variant, tensor: element_dtype",
    _pop,
    lower=list_lowerings.pop,
    shape=lambda handle, shape, element_dtype: [(), static_shape(shape)],
    saves="out",
    gradient=_pop_gradient,
)


# All elements


def _stack(handle: Array, element_shape: Array, element_dtype: DType, num_elements: int) -> Array:
    held = held_list(handle, element_dtype)
    if num_elements not in (-1, held.length):
        raise invalid(f"Expected a list of {num_elements} elements, but it has {held.length}")
    return stacked_items(held, list(held.items()), element_shape)


TensorListStack = declare(
    "TensorListStack",
    "input_handle: variant, element_shape: int32",
    "tensor: element_dtype",
    _stack,
    lower=list_lowerings.stack,
    attrs={"num_elements": -1},
    shape=lambda handle, shape, element_dtype, num_elements: stacked_shape(
        None if num_elements < 0 else num_elements, shape
    ),
    gradient=lambda forward, upstream, needs: [TensorListFromTensor(upstream, -1), None],
)


# The length and the shape

TensorListElementShape = Op(
    "TensorListElementShape",
    "input_handle: variant",
    "element_shape: shape_type",
    types={"shape_type": dtypes.INDICES},
    attrs={"shape_type": REQUIRED},
    kernel=lambda handle, shape_type: _sizes(held_list(handle).elements.shape),
    shape=lambda handle, shape_type: None,
    gradient=not_differentiable,
)
TensorListLength = Op(
    "TensorListLength",
    "input_handle: variant",
    "length: int32",
    kernel=lambda handle: held_list(handle).length,
    shape=lambda handle: (),
    lower=lambda m, handle: m.items(handle).length,
    gradient=not_differentiable,
)
TensorListResize: Op = Op(
    "TensorListResize",
    "input_handle: variant, size: int32",
    "output_handle: variant",
    kernel=lambda handle, size: held_list(handle).resized(int(size)),
    shape=lambda handle, size: (),
    lower=list_lowerings.resize,
    saves="input_handle",
    gradient=lambda forward, upstream, needs: [
        TensorListResize(upstream, TensorListLength(forward.inputs[0])),
        None,
    ],
)
