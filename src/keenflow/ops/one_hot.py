"""Turns class indices into rows with one marked place."""

import functools
import math
from typing import Any

import numpy as np

from keenflow.core import dtypes, fastpath
from keenflow.core.composite_tensors import CompositeTensor, NotDense
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType, as_dtype
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Op, Operand, not_differentiable
from keenflow.core.shapes import Shape, Size
from keenflow.core.tensor import Array, EagerTensor, Tensor, TensorLike
from keenflow.ops import batching, creation, indices
from keenflow.ops.indices import int_attribute

__all__ = ["one_hot"]

# Small enough for an int8 index to reach every row of the table.
_TABLE_DEPTH = 126


def _with_depth(sizes: tuple[Size, ...], depth: Size, axis: int) -> tuple[Size, ...]:
    if not -1 <= axis <= len(sizes):
        raise invalid(f"Expected axis to be -1 or in [0, {len(sizes) + 1}), but got {axis}")
    position = len(sizes) if axis == -1 else axis
    return (*sizes[:position], depth, *sizes[position:])


def _one_hot(chosen: Array, depth: Array, on: Array, off: Array, axis: int) -> Array:
    if depth.ndim or on.ndim or off.ndim:
        raise ValueError
    sizes = _with_depth(chosen.shape, int(depth), axis)
    result = indices.filled(sizes, off)
    if result.size:
        before = math.prod(sizes[:axis])
        grid = chosen.reshape(before, -1)
        inside = ((grid >= 0) & (grid < sizes[axis])).nonzero()
        result.reshape(before, sizes[axis], -1)[inside[0], grid[inside], inside[1]] = on
    return result


def _specialize_one_hot(depth: Array, on: Array, off: Array, axis: int) -> Any:
    """Copies rows of a table, whose first and last serve the indices that are out of range."""
    if axis != -1 or depth.ndim or not 0 <= depth <= _TABLE_DEPTH:
        return lambda chosen: _one_hot(chosen, depth, on, off, axis)
    table = _one_hot(np.arange(-1, int(depth) + 1), depth, on, off, -1)
    return lambda chosen: table.take(chosen + 1, 0, None, "clip")


def _one_hot_shape(chosen: Operand, depth: Operand, on: Operand, off: Operand, axis: int) -> Shape:
    for operand, name in ((depth, "depth"), (on, "on_value"), (off, "off_value")):
        indices.require_scalar(operand.shape, name)
    count = indices.single(depth, "depth")
    if count is not None and count < 0:
        raise invalid(f"depth must not be negative, but is {count}")
    return None if chosen.shape is None else _with_depth(chosen.shape, count, axis)


def _lower_one_hot(m: Builder, chosen: Term, depth: Term, on: Term, off: Term, axis: int) -> Term:
    sizes = _with_depth(chosen.shape, m.ints(depth)[0], axis)
    column = m.reshape(chosen, _with_depth(chosen.shape, 1, axis))
    if chosen.dtype not in dtypes.INDICES:
        column = m.cast(column, dtypes.int32)
    return m.select(m.equal(column, m.iota(sizes, axis % len(sizes), column.dtype)), on, off)


OneHot = Op(
    "OneHot",
    "indices: TI, depth: int32, on_value: T, off_value: T",
    "output: T",
    types={"T": dtypes.PLAIN, "TI": dtypes.INDICES | {dtypes.uint8, dtypes.int8}},
    attrs={"axis": -1},
    kernel=_one_hot,
    specialize=_specialize_one_hot,
    shape=_one_hot_shape,
    lower=_lower_one_hot,
    gradient=not_differentiable,
    batch=batching.mapped("indices", axes="axis"),
)


def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: Any = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """A new axis of `depth` places: `on_value` at each index, and `off_value` elsewhere.

    An index outside `[0, depth)` marks no place.
    """
    if dtype is not None:
        dtype = as_dtype(dtype)
    if (
        on_value is off_value is axis is None
        and type(depth) is int
        and type(indices) is EagerTensor
    ):
        call = _plain_one_hot(depth, dtype or dtypes.float32)
        if call is not None:
            return call(indices)
    if isinstance(indices, CompositeTensor):
        return NotDense(indices).retry("one_hot", indices, depth, on_value, off_value, axis, dtype)
    on, off = (None if x is None else to_tensor(x, hint=dtype) for x in (on_value, off_value))
    for given, argument in ((on, "on_value"), (off, "off_value")):
        if given is not None:
            dtype = dtype or given._dtype
            if given._dtype is not dtype:
                raise TypeError(f"{argument} is {given._dtype.name}, but must be {dtype.name}")
    dtype = dtype or dtypes.float32
    if dtype not in dtypes.NUMBERS and (on is None or off is None):
        raise TypeError(f"on_value and off_value must both be given for dtype {dtype.name}")
    return OneHot(
        _one_hot_indices(indices),
        depth,
        creation.scalar(1, dtype) if on is None else on,
        creation.scalar(0, dtype) if off is None else off,
        axis=-1 if axis is None else int_attribute(axis, "axis"),
    )


@functools.lru_cache(32)
def _plain_one_hot(depth: int, dtype: DType) -> fastpath.Unary | None:
    if dtype not in dtypes.NUMBERS:
        return None
    count = to_tensor(depth, dtypes.int32)
    return fastpath.unary(OneHot, count, creation.scalar(1, dtype), creation.scalar(0, dtype))


def _one_hot_indices(value: Any) -> Tensor:
    tensor = indices.as_tensor(value)
    if isinstance(value, TensorLike) or tensor._dtype in OneHot.types["TI"]:
        return tensor
    return to_tensor(value, hint=dtypes.int64) if tensor._dtype.is_integer else tensor
