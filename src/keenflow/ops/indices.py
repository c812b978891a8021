"""The small integer tensors that say how to build or move an array: shapes, axes and bounds."""

import functools
import math
import operator
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from keenflow.core import dtypes, errors, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.op import Operand
from keenflow.core.shapes import Shape, Size
from keenflow.core.tensor import Array, Tensor
from keenflow.core.tensor_shape import TensorShape

Gradients: TypeAlias = list[Tensor | None]

# How many converted arguments, or closures over them, each function keeps.
KEPT = 512

_MAX_FOLLOWED = 256


def _physical_memory() -> int:
    try:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError, OSError):
        return sys.maxsize


_MEMORY = _physical_memory()


# Python arguments


def plain(value: Any) -> tuple[int, ...] | None:
    """`value` as a tuple, if it is a sequence of Python ints. Only those may key a cache."""
    if type(value) is not tuple and type(value) is not list:
        if type(value) is TensorShape and shapes.is_known(value._dims):
            return value._dims
        return None
    for element in value:
        if type(element) is not int:
            return None
    return tuple(value)


@functools.lru_cache(KEPT)
def cached(value: int | tuple[int, ...]) -> Tensor:
    """Python ints as an int32 tensor, or as int64 if they need it."""
    return to_tensor(value, dtypes.int32 if value == () else None)


def as_tensor(value: Any) -> Tensor:
    """A shape, an axis or a list of axes as a tensor. An empty list is int32."""
    key = value if type(value) is int else plain(value)
    return preferring_integers(value) if key is None else cached(key)


def preferring_integers(value: Any) -> Tensor:
    """As in TensorFlow, a list of bools or with a float tensor in it is taken as int32."""
    tensor = to_tensor(value)
    if tensor._dtype not in dtypes.INTEGERS and isinstance(value, list | tuple):
        return to_tensor(value, hint=dtypes.int32)
    return tensor


def int_attribute(value: Any, name: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"Expected an int for the argument `{name}`, not {value!r}") from None


def check_axis(axis: int, rank: int) -> None:
    if not -rank <= axis < rank:
        raise ValueError(f"The argument `axis` = {axis} is not in the range [{-rank}, {rank})")


# Shape rules


def flat(operand: Operand) -> list[Size] | None:
    """The elements, with None for an unknown one. None if even their number is unknown."""
    if operand.value is not None:
        elements: list[Size] = operand.value.ravel().tolist()
        return elements
    count = shapes.element_count(operand.shape)
    return None if count is None or count > _MAX_FOLLOWED else [None] * count


def vector(operand: Operand, name: str) -> list[Size] | None:
    """`flat`, for an input that must have rank 1."""
    require_vector(operand.shape, name)
    return flat(operand)


def single(operand: Operand, name: str) -> Size:
    """The one element of a scalar or of a vector of length 1, or None if it is unknown."""
    if operand.shape != () and not shapes.compatible(operand.shape, (1,)):
        raise invalid(f"{name} must be a scalar, but has shape {shapes.show(operand.shape)}")
    return None if operand.value is None else operand.value.ravel().tolist()[0]


def require_scalar(shape: Shape, name: str) -> None:
    if shape is not None and shape != ():
        raise invalid(f"{name} must be a scalar, but has shape {shapes.show(shape)}")


def require_vector(shape: Shape, name: str) -> None:
    if shape is not None and len(shape) != 1:
        raise invalid(f"{name} must be a vector, but has shape {shapes.show(shape)}")


def as_shape(sizes: Sequence[Size] | None) -> Shape:
    if sizes is None:
        return None
    for size in sizes:
        if size is not None and size < 0:
            raise invalid(f"Dimension {size} must be >= 0, in the shape {shapes.show(sizes)}")
    return tuple(sizes)


def known(tensor: Tensor) -> list[int] | None:
    """The elements of an integer tensor, flat, if all are known now."""
    value = tensor._known
    elements = None if value is None else value.ravel().tolist()
    return None if elements is None or None in elements else elements


def followed(kernel: Callable[..., Any], moved: slice = slice(1)) -> Callable[..., Any]:
    """The `partial` rule of an op that only moves the elements of the inputs `moved`.

    Such a kernel runs as well on object arrays in which None stands for an unknown element.
    """

    def partial(*operands: Operand, **attrs: Any) -> Any:
        arrays: list[Any] = []
        moves = range(len(operands))[moved]
        for position, operand in enumerate(operands):
            elements = flat(operand) if _is_followed(operand) else None
            if elements is None or operand.shape is None:
                return None
            if position not in moves and None in elements:
                return None
            held = object if position in moves else operand.dtype._numpy
            arrays.append(np.array(elements, held).reshape(operand.shape))
        results = kernel(*arrays, **attrs)
        dtype = operands[moves[0]].dtype
        if type(results) is list:
            return [settled(result, dtype) for result in results]
        return settled(results, dtype)

    return partial


def _is_followed(operand: Operand) -> bool:
    count = shapes.element_count(operand.shape)
    return operand.dtype.is_integer and count is not None and count <= _MAX_FOLLOWED


def settled(elements: Any, dtype: DType) -> Array:
    """An `Operand.value`: of `dtype` if every element is known, else an object array."""
    array = np.asarray(elements, object)
    if any(element is None for element in array.flat):
        return array
    return array.astype(dtype._numpy)


# Kernels


def check_room(shape: Sequence[int], itemsize: int) -> None:
    """Refuses an array that cannot exist.

    The allocator cannot be left to do so: it may promise the memory, and the process is then
    killed while filling it.
    """
    if shape and min(shape) < 0:
        as_shape(shape)
    if len(shape) > shapes.MAX_RANK:
        message = f"Rank {len(shape)} is not supported; the limit is {shapes.MAX_RANK}"
        raise errors.UnimplementedError(None, None, message)
    count = math.prod(shape)
    if count * itemsize > _MEMORY:
        if count >= 2**63:
            raise invalid(f"Shape {shapes.show(shape)} would have more than 2**63 - 1 elements")
        raise errors.ResourceExhaustedError(
            None,
            None,
            f"A tensor of shape {shapes.show(shape)} needs {count * itemsize} bytes, and this "
            f"machine has {_MEMORY}",
        )


def filled(shape: Sequence[int], value: Array) -> Array:
    """A new array of `shape`, to which `value` is broadcast."""
    check_room(shape, value.itemsize)
    result = np.empty(shape, value.dtype)
    result[...] = value
    return result


def zeros(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    check_room(shape, dtype.itemsize)
    return np.full(shape, b"", object) if dtype.hasobject else np.zeros(shape, dtype)
