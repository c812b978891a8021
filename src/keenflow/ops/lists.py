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
from keenflow.ops import arithmetic, broadcasting, creation, gathering, indices, joining, measures
from keenflow.ops.indices import Gradients
from keenflow.ops.list_values import Elements, TensorList


def shape_tensor(shape: Shape | Tensor) -> Tensor:
    """A shape as these ops take it: -1 is an unknown size, and alone an unknown rank."""
    if isinstance(shape, Tensor):
        return shape
    return to_tensor(-1 if shape is None else [-1 if x is None else x for x in shape], dtypes.int32)


def _element_shape(operand: Operand) -> Shape:
    sizes = None if operand.shape == () else indices.vector(operand, "element_shape")
    if operand.shape == () and operand.value is not None and operand.value != -1:
        raise invalid("The only scalar that is an element_shape is -1")
    if sizes is None:
        return None
    return indices.as_shape([None if size is None or size == -1 else size for size in sizes])


def _shape_of(array: Array) -> Shape:
    sizes = array.tolist()
    if array.ndim == 1 and min(sizes, default=0) >= 0:
        return tuple(sizes)
    return _element_shape(ArrayOperand(array, dtypes.int32))


def _list(handle: Array, dtype: Any = None) -> TensorList:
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
    return held.zeros(_shape_of(element_shape)) if item is None else item


def _stacked(held: TensorList, items: Sequence[Array | None], element_shape: Array) -> Array:
    if items and all(item is not None for item in items):
        return np.stack(items)  # type: ignore[arg-type]
    zeros = held.zeros(_shape_of(element_shape))
    if not items:
        return np.empty((0, *zeros.shape), zeros.dtype)
    return np.stack([zeros if item is None else item for item in items])


def _rows(tensor: Array) -> list[Array]:
    if not tensor.ndim:
        raise invalid("A scalar has no rows to make a list of")
    return [tensor[row, ...] for row in range(len(tensor))]


def _stacked_shape(count: Any, element_shape: Operand) -> Shape:
    shape = _element_shape(element_shape)
    return None if shape is None else (count, *shape)


def _declare(name: str, inputs: str, outputs: str, kernel: Callable[..., Any], **rules: Any) -> Op:
    """The dtype of the items is an attribute unless an input shows it."""
    types = {"element_dtype": dtypes.VALUES}
    if "shape_type" in inputs:
        types["shape_type"] = dtypes.INDICES
    attrs = {} if "element_dtype" in inputs else {"element_dtype": REQUIRED}
    rules.setdefault("shape", lambda *operands, **attrs: ())
    rules.setdefault("gradient", not_differentiable)
    attrs |= rules.pop("attrs", {})
    return Op(name, inputs, outputs, types=types, attrs=attrs, kernel=kernel, **rules)


def _input_shape(forward: Forward, position: int, skipped: int = 0) -> Tensor:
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

EmptyTensorList = _declare(
    "EmptyTensorList",
    "element_shape: shape_type, max_num_elements: int32",
    "handle: variant",
    lambda shape, limit, element_dtype: TensorList(
        Elements(element_dtype, _shape_of(shape)), limit=int(limit)
    ),
)
TensorListReserve = _declare(
    "TensorListReserve",
    "element_shape: shape_type, num_elements: int32",
    "handle: variant",
    lambda shape, count, element_dtype: TensorList(
        Elements(element_dtype, _shape_of(shape)), int(count)
    ),
)


def _dtype_of_array(array: Array) -> DType:
    is_list = array.dtype.hasobject and array.size and type(array.flat[0]) is TensorList
    return dtypes.variant if is_list else dtypes.as_dtype(array.dtype)


def _from_tensor(tensor: Array, element_shape: Array) -> TensorList:
    rows, shape = _rows(tensor), _shape_of(element_shape)
    if not shapes.compatible(shape, tensor.shape[1:]):
        raise invalid(f"The rows of {shapes.show(tensor.shape)} do not fit {shapes.show(shape)}")
    return TensorList.of(Elements(_dtype_of_array(tensor), shape), rows)


def _from_tensor_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    shape, dtype = _input_shape(forward, 0, skipped=1), _dtype_of_item(forward, 0)
    stacked = TensorListStack(upstream, shape, element_dtype=dtype)
    return [_as_shaped(stacked, forward.inputs[0]), None]


def _as_shaped(gradient: Any, like: Tensor) -> Tensor:
    gradient.set_shape(like.shape)
    return gradient  # type: ignore[no-any-return]


TensorListFromTensor = _declare(
    "TensorListFromTensor",
    "tensor: element_dtype, element_shape: shape_type",
    "output_handle: variant",
    _from_tensor,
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


TensorListGetItem = _declare(
    "TensorListGetItem",
    "input_handle: variant, index: int32, element_shape: int32",
    "item: element_dtype",
    lambda handle, index, shape, element_dtype: _read(
        _list(handle, element_dtype), int(index), shape
    ),
    shape=lambda handle, index, shape, element_dtype: _element_shape(shape),
    saves="input_handle index",
    gradient=_get_gradient,
)


def _set(
    handle: Array, index: Array, item: Array, resize_if_index_out_of_bounds: bool
) -> TensorList:
    held, place = _list(handle, item.dtype), int(index)
    if resize_if_index_out_of_bounds and place >= held.length:
        held = held.resized(place + 1)
    return held.put(place, item)


def item_like(handle: Tensor, index: Any, like: Tensor) -> Tensor:
    """An element of a list of gradients, which is zeros like `like` if it was not written."""
    item = TensorListGetItem(handle, index, measures.shape(like), element_dtype=like._dtype)
    if like._dtype is dtypes.variant:
        item = arithmetic.AddN(item, creation.zeros_like(like))
    return _as_shaped(item, like)


def _set_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    handle, index, item = forward.inputs
    rest = None
    if needs[0]:
        rest = TensorListSetItem(upstream, index, creation.zeros_like(item))
        if forward.attrs["resize_if_index_out_of_bounds"]:
            rest = TensorListResize(rest, TensorListLength(handle))
    return [rest, None, item_like(upstream, index, item) if needs[2] else None]


TensorListSetItem = _declare(
    "TensorListSetItem",
    "input_handle: variant, index: int32, item: element_dtype",
    "output_handle: variant",
    _set,
    attrs={"resize_if_index_out_of_bounds": False},
    saves="input_handle index item",
    gradient=_set_gradient,
)


def _push(handle: Array, tensor: Array) -> TensorList:
    held = _list(handle, tensor.dtype)
    return held.resized(held.length + 1).put(held.length, tensor)


def _push_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    length = TensorListLength(forward.inputs[0])
    item = item_like(upstream, length, forward.inputs[1]) if needs[1] else None
    return [TensorListResize(upstream, length), item]


TensorListPushBack = _declare(
    "TensorListPushBack",
    "input_handle: variant, tensor: element_dtype",
    "output_handle: variant",
    _push,
    saves="input_handle tensor",
    gradient=_push_gradient,
)


def _pop(handle: Array, element_shape: Array, element_dtype: DType) -> tuple[TensorList, Array]:
    held = _list(handle, element_dtype)
    if not held.length:
        raise invalid("Cannot pop from an empty list")
    return held.resized(held.length - 1), _read(held, held.length - 1, element_shape)


def _pop_gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> Gradients:
    rest, item = [
        creation.zeros_like(output) if gradient is None else gradient
        for gradient, output in zip(upstream, forward.output, strict=True)
    ]
    return [TensorListPushBack(rest, item), None]


TensorListPopBack = _declare(
    "TensorListPopBack",
    "input_handle: variant, element_shape: int32",
    "output_handle: variant, tensor: element_dtype",
    _pop,
    shape=lambda handle, shape, element_dtype: [(), _element_shape(shape)],
    saves="out",
    gradient=_pop_gradient,
)


# Many elements


def _stack(handle: Array, element_shape: Array, element_dtype: DType, num_elements: int) -> Array:
    held = _list(handle, element_dtype)
    if num_elements not in (-1, held.length):
        raise invalid(f"Expected a list of {num_elements} elements, but it has {held.length}")
    return _stacked(held, list(held.items()), element_shape)


TensorListStack = _declare(
    "TensorListStack",
    "input_handle: variant, element_shape: int32",
    "tensor: element_dtype",
    _stack,
    attrs={"num_elements": -1},
    shape=lambda handle, shape, element_dtype, num_elements: _stacked_shape(
        None if num_elements < 0 else num_elements, shape
    ),
    gradient=lambda forward, upstream, needs: [TensorListFromTensor(upstream, -1), None],
)


def _places(array: Array) -> list[int]:
    if array.ndim != 1:
        raise invalid(f"The indices must be a vector, not of shape {shapes.show(array.shape)}")
    places: list[int] = array.tolist()
    return places


def _gather(handle: Array, places: Array, element_shape: Array, element_dtype: DType) -> Array:
    held = _list(handle, element_dtype)
    return _stacked(held, [*map(held.get, _places(places))], element_shape)


def _gather_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    """An index may come twice, so the rows are summed."""
    length = TensorListLength(forward.inputs[0])
    summed = gathering.unsorted_segment_sum(upstream, forward.inputs[1], length)
    return [TensorListFromTensor(summed, -1), None, None]


TensorListGather = _declare(
    "TensorListGather",
    "input_handle: variant, indices: int32, element_shape: int32",
    "values: element_dtype",
    _gather,
    shape=lambda handle, places, shape, element_dtype: _stacked_shape(
        places.shape[0] if places.shape else None, shape
    ),
    saves="input_handle indices",
    gradient=_gather_gradient,
)


def _scatter(handle: Array, tensor: Array, places: Array) -> TensorList:
    held, rows, targets = _list(handle, tensor.dtype), _rows(tensor), _places(places)
    if len(rows) != len(targets):
        raise invalid(f"There are {len(targets)} indices for {len(rows)} rows")
    held = held.resized(max([held.length, *[target + 1 for target in targets]]))
    for target, row in zip(targets, rows, strict=True):
        held = held.put(target, row)
    return held


def _scatter_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    handle, tensor, places = forward.inputs
    shape = _input_shape(forward, 1, skipped=1)
    rows = TensorListGather(upstream, places, shape, element_dtype=tensor._dtype)
    rest = TensorListScatterIntoExistingList(upstream, creation.zeros_like(tensor), places)
    return [TensorListResize(rest, TensorListLength(handle)), _as_shaped(rows, tensor), None]


TensorListScatterIntoExistingList = _declare(
    "TensorListScatterIntoExistingList",
    "input_handle: variant, tensor: element_dtype, indices: int32",
    "output_handle: variant",
    _scatter,
    saves="input_handle tensor indices",
    gradient=_scatter_gradient,
)


def _concat(
    handle: Array, element_shape: Array, leading_dims: Array, element_dtype: DType
) -> tuple[Array, Array]:
    held, shape = _list(handle, element_dtype), _shape_of(element_shape)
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
    each = _element_shape(shape)
    return [(None, *each[1:]) if each else None, (None,)]


def _concat_gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> Gradients:
    return [TensorListSplit(upstream[0], -1, forward.output[1]), None, None]


TensorListConcatV2 = _declare(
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
    return TensorList.of(Elements(_dtype_of_array(tensor), _shape_of(element_shape)), pieces)


def _split_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    tensor, _, lengths = forward.inputs
    shape = joining.concat([[-1], _input_shape(forward, 0, skipped=1)], 0)
    joined = TensorListConcatV2(upstream, shape, lengths, element_dtype=tensor._dtype)[0]
    return [_as_shaped(joined, tensor), None, None]


TensorListSplit = _declare(
    "TensorListSplit",
    "tensor: element_dtype, element_shape: shape_type, lengths: int64",
    "output_handle: variant",
    _split,
    saves="tensor lengths",
    gradient=_split_gradient,
)


# The length

TensorListLength = Op(
    "TensorListLength",
    "input_handle: variant",
    "length: int32",
    kernel=lambda handle: _list(handle).length,
    shape=lambda handle: (),
    gradient=not_differentiable,
)
TensorListResize = Op(
    "TensorListResize",
    "input_handle: variant, size: int32",
    "output_handle: variant",
    kernel=lambda handle, size: _list(handle).resized(int(size)),
    shape=lambda handle, size: (),
    saves="input_handle",
    gradient=lambda forward, upstream, needs: [
        TensorListResize(upstream, TensorListLength(forward.inputs[0])),
        None,
    ],
)
