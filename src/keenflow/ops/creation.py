"""Tensors made from values and sizes, and the ops that give a tensor's sizes back."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, fastpath, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType, as_dtype
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, NotLowered, Term
from keenflow.core.op import Forward, Op, Operand, not_differentiable
from keenflow.core.shapes import Shape, Size
from keenflow.core.state import local
from keenflow.core.tensor import Array, EagerTensor, Tensor, TensorLike, wrap
from keenflow.core.tensor_shape import TensorShape
from keenflow.ops import broadcasting, cast, indices, movement, reduce
from keenflow.ops.indices import Gradients, int_attribute

__all__ = [
    "constant",
    "convert_to_tensor",
    "fill",
    "one_hot",
    "ones",
    "ones_like",
    "range",
    "rank",
    "shape",
    "size",
    "zeros",
    "zeros_like",
]


# Constants


def convert_to_tensor(
    value: Any, dtype: Any = None, dtype_hint: Any = None, name: str | None = None
) -> Tensor:
    """`value` as a tensor: of `dtype` if given, else of `dtype_hint` if the value allows it."""
    return to_tensor(
        value,
        None if dtype is None else as_dtype(dtype),
        None if dtype_hint is None else as_dtype(dtype_hint),
    )


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str = "Const") -> Tensor:
    """A tensor with a copy of `value`. With `shape`, one element is repeated; more are reshaped."""
    if dtype is not None:
        dtype = as_dtype(dtype)
    if isinstance(value, Tensor):
        if type(value) is not EagerTensor:
            raise TypeError(f"constant needs a value that is known now, not the traced {value!r}")
        if dtype is not None and dtype is not value._dtype:
            raise TypeError(f"Expected a tensor of dtype {dtype!r}, but got {value._dtype!r}")
    tensor = to_tensor(value, dtype)
    if shape is None:
        return tensor
    sizes = TensorShape(shape)._dims
    if sizes is None or not shapes.is_known(sizes):
        raise ValueError(f"The shape of a constant must be fully known, not {shapes.show(sizes)}")
    count = shapes.element_count(tensor._shape)
    if count == math.prod(sizes):
        if type(tensor) is EagerTensor and tensor._node is None:
            return wrap(tensor._value.reshape(sizes), tensor._dtype)
        return movement.reshape(tensor, sizes)
    if count == 1:
        return fill(sizes, tensor if tensor._shape == () else movement.reshape(tensor, ()))
    raise TypeError(f"A constant of shape {shapes.show(sizes)} cannot be made of {count} elements")


# Filling


def _fill(dims: Array, value: Array) -> Array:
    if dims.ndim > 1 or value.shape not in ((), (1,)):
        raise ValueError
    return indices.filled(dims.ravel().tolist(), value.reshape(()))


def _fill_shape(dims: Operand, value: Operand) -> Shape:
    indices.single(value, "value")
    return indices.as_shape(
        indices.flat(dims) if dims.shape == () else indices.vector(dims, "dims")
    )


def _fill_partial(dims: Operand, value: Operand) -> Array | None:
    sizes = _fill_shape(dims, value)
    if sizes is None or len(sizes) != 1 or sizes[0] is None or sizes[0] > 64:
        return None
    if not value.dtype.is_integer:
        return None
    return indices.settled([indices.single(value, "value")] * sizes[0], value.dtype)


def _fill_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    total = reduce.reduce_sum(upstream)
    sizes = broadcasting.input_shape(forward, 1)
    return [None, total if type(sizes) is tuple and not sizes else movement.reshape(total, sizes)]


Fill = Op(
    "Fill",
    "dims: index_type, value: T",
    "output: T",
    types={"T": dtypes.PLAIN, "index_type": dtypes.INDICES},
    kernel=_fill,
    shape=_fill_shape,
    partial=_fill_partial,
    lower=lambda m, dims, value: m.broadcast(m.reshape(value, ()), m.ints(dims)),
    gradient=_fill_gradient,
)


def _ones_like(x: Array) -> Array:
    result = np.empty(x.shape, x.dtype)
    result.fill(1)
    return result


def _like(name: str, allowed: frozenset[DType], kernel: Any, element: int) -> Op:
    return Op(
        name,
        "x: T",
        "y: T",
        types={"T": allowed},
        kernel=kernel,
        shape=lambda x: x.shape,
        lower=lambda m, x: m.broadcast(m.literal(element, x.dtype), x.shape),
        gradient=not_differentiable,
    )


def _zeros_like(x: Array) -> Array:
    return indices.zeros(x.shape, x.dtype) if x.dtype.hasobject else np.zeros(x.shape, x.dtype)


ZerosLike = _like("ZerosLike", dtypes.PLAIN, _zeros_like, 0)
OnesLike = _like("OnesLike", dtypes.NUMBERS | {dtypes.bool}, _ones_like, 1)
_call_zeros_like = fastpath.unary(ZerosLike)
_call_ones_like = fastpath.unary(OnesLike)


def fill(dims: Any, value: Any, name: str | None = None, layout: Any = None) -> Tensor:
    """A tensor of shape `dims` in which every element is the scalar `value`."""
    _refuse_layout(layout)
    return Fill(indices.as_tensor(dims), to_tensor(value))


def zeros(
    shape: Any, dtype: Any = dtypes.float32, name: str | None = None, layout: Any = None
) -> Tensor:
    """A tensor of zeros, of False, or of empty strings."""
    return _repeated(0, shape, dtype, layout)


def ones(
    shape: Any, dtype: Any = dtypes.float32, name: str | None = None, layout: Any = None
) -> Tensor:
    """A tensor of ones, or of True."""
    return _repeated(1, shape, dtype, layout)


def zeros_like(
    input: Any, dtype: Any = None, name: str | None = None, layout: Any = None
) -> Tensor:
    """Zeros with the shape of `input`, and with its dtype unless `dtype` is given."""
    return _repeated_like(0, _call_zeros_like, input, dtype, layout)


def ones_like(input: Any, dtype: Any = None, name: str | None = None, layout: Any = None) -> Tensor:
    """Ones with the shape of `input`, and with its dtype unless `dtype` is given."""
    return _repeated_like(1, _call_ones_like, input, dtype, layout)


def _refuse_layout(layout: Any) -> None:
    if layout is not None:
        raise NotImplementedError("The argument `layout` needs DTensor, which is not built")


@functools.cache
def _element(number: int, dtype: DType) -> EagerTensor:
    if dtype is dtypes.string and number == 0:
        return wrap(np.array(b"", object), dtype)
    if dtype._numpy.hasobject:
        raise TypeError(f"Cannot convert {number} to a tensor of dtype {dtype.name}")
    return wrap(np.array(number, dtype._numpy), dtype)


_SMALL = 1 << 20


def _repeated(number: int, sizes: Any, dtype: Any, layout: Any) -> Tensor:
    if layout is not None:
        _refuse_layout(layout)
    if type(dtype) is not DType:
        dtype = as_dtype(dtype)
    element = _element(number, dtype)
    key = indices.plain(sizes)
    if key is None:
        if type(sizes) is not int and not isinstance(sizes, TensorLike):
            sizes = to_tensor(sizes, hint=dtypes.int32)
            if not sizes._dtype.is_integer:
                raise TypeError(f"A shape is made of integers, not of {sizes._dtype.name}")
    elif local.state.context is None and math.prod(key) < _SMALL:
        try:
            value = np.empty(key, dtype._numpy)
        except ValueError:
            pass
        else:
            value[...] = element._value
            return wrap(value, dtype)
    return Fill(indices.as_tensor(sizes), element)


def _repeated_like(number: int, call: fastpath.Unary, x: Any, dtype: Any, layout: Any) -> Tensor:
    if type(x) is EagerTensor and dtype is None and layout is None and local.state.context is None:
        return call(x)
    _refuse_layout(layout)
    x = to_tensor(x)
    dtype = x._dtype if dtype is None else as_dtype(dtype)
    # A known shape spares a trace from computing `x` only to measure it.
    if local.state.context is not None and shapes.is_known(x._shape):
        return _repeated(number, x._shape, dtype, None)
    return call(x) if dtype is x._dtype else _repeated(number, shape(x), dtype, None)


# Sizes


def _sizes_as(sizes: Any, out_type: DType) -> Array:
    try:
        return np.array(sizes, out_type._numpy)
    except OverflowError:
        raise invalid(f"The size {sizes} does not fit in {out_type.name}") from None


def _measure(name: str, measure: Any, result_shape: Any, typed: bool = True) -> Op:
    """Declares an op whose result is `measure` of the input's shape."""

    def partial(x: Operand, out_type: DType = dtypes.int32) -> Array | None:
        sizes = None if x.shape is None else measure(x.shape)
        return None if sizes is None else indices.settled(sizes, out_type)

    return Op(
        name,
        "input: T",
        "output: out_type" if typed else "output: int32",
        types={"T": dtypes.ANY, "out_type": dtypes.INDICES} if typed else {"T": dtypes.ANY},
        attrs={"out_type": dtypes.int32} if typed else None,
        kernel=lambda x, out_type=dtypes.int32: _sizes_as(measure(x.shape), out_type),
        shape=lambda x, **_: result_shape(x.shape),
        partial=partial,
        lower=lambda m, x, out_type=dtypes.int32: m.literal(measure(x.shape), out_type),
        gradient=not_differentiable,
    )


ShapeOp = _measure("Shape", list, lambda sizes: (None if sizes is None else len(sizes),))
SizeOp = _measure("Size", shapes.element_count, lambda sizes: ())
Rank = _measure("Rank", len, lambda sizes: (), typed=False)


def _measured(op: Op, x: Tensor, answer: Any, out_type: Any) -> Tensor:
    """`answer` as a constant if it is known already, else the result of `op`."""
    out_type = dtypes.int32 if out_type is None else as_dtype(out_type)
    if answer is not None and out_type in dtypes.INDICES:
        try:
            return wrap(np.array(answer, out_type._numpy), out_type)
        except OverflowError:
            pass
    return op(x, out_type=out_type)


def shape(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    """The sizes of `input` as a vector, also those that a trace does not know yet."""
    x = to_tensor(input)
    sizes = x._shape
    return _measured(ShapeOp, x, None if sizes is None or None in sizes else sizes, out_type)


def size(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    """The number of elements of `input`."""
    x = to_tensor(input)
    if out_type is not None and as_dtype(out_type) in dtypes.NUMBERS - dtypes.INDICES:
        return cast.cast(size(x, dtypes.int64), out_type)
    return _measured(SizeOp, x, shapes.element_count(x._shape), out_type)


def rank(input: Any, name: str | None = None) -> Tensor:
    """The number of axes of `input`."""
    x = to_tensor(input)
    return Rank(x) if x._shape is None else wrap(np.array(len(x._shape), np.int32), dtypes.int32)


# Range

# The result takes the last of these that any argument has.
_RANGE_DTYPES = (
    *(dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64),
    *(dtypes.uint16, dtypes.uint32, dtypes.uint64),
    *(dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64),
)


def _range_length(start: Size, limit: Size, delta: Size, dtype: DType) -> Size:
    if delta == 0:
        raise invalid("delta must not be zero")
    if not (start <= limit if delta > 0 else start >= limit):
        raise invalid(f"Steps of {delta} do not lead from start {start} to limit {limit}")
    if dtype.is_integer:
        return -((start - limit) // delta)
    # In the range's own precision, since rounding decides the last element.
    start, limit, delta = map(dtype.as_numpy_dtype, (start, limit, delta))
    with np.errstate(all="ignore"):
        steps = abs(float((limit - start) / delta))
    if not steps < 2**63:
        raise invalid(f"Steps of {delta} from {start} to {limit} are too many")
    return math.ceil(steps)


def _range_bounds(*operands: Operand) -> list[Size]:
    names = ("start", "limit", "delta")
    return [indices.single(operand, name) for operand, name in zip(operands, names, strict=True)]


def _range(start: Array, limit: Array, delta: Array) -> Array:
    if start.ndim > 1 or limit.ndim > 1 or delta.ndim > 1:
        raise ValueError
    length = _range_length(start.item(), limit.item(), delta.item(), as_dtype(start.dtype))
    indices.check_room((length,), 8)
    result: Array = start + np.arange(length).astype(start.dtype) * delta
    return result


def _range_shape(start: Operand, limit: Operand, delta: Operand) -> Shape:
    first, last, step = _range_bounds(start, limit, delta)
    if first is None or last is None or step is None:
        return (None,)
    return (_range_length(first, last, step, start.dtype),)


def _range_partial(start: Operand, limit: Operand, delta: Operand) -> Array | None:
    (length,) = _range_shape(start, limit, delta) or (None,)
    if length is None or length > 64 or not start.dtype.is_integer:
        return None
    first, _, step = _range_bounds(start, limit, delta)
    return indices.settled(first + step * np.arange(length, dtype=object), start.dtype)


def _lower_range(m: Builder, start: Term, limit: Term, delta: Term) -> Term:
    if not start.dtype.is_integer:
        raise NotLowered
    (first,), (last,), (step,) = m.ints(start), m.ints(limit), m.ints(delta)
    steps = m.iota((_range_length(first, last, step, start.dtype),), 0, start.dtype)
    return (
        steps
        if type(first) is type(step) is int and (first, step) == (0, 1)
        else start + steps * delta
    )


Range = Op(
    "Range",
    "start: Tidx, limit: Tidx, delta: Tidx",
    "output: Tidx",
    types={"Tidx": frozenset(_RANGE_DTYPES)},
    kernel=_range,
    shape=_range_shape,
    partial=_range_partial,
    lower=_lower_range,
    gradient=not_differentiable,
)


def range(
    start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str = "range"
) -> Tensor:
    """From `start` up to but without `limit`, by `delta`. One argument alone is the limit."""
    if limit is None:
        start, limit = 0, start
    if dtype is not None:
        dtype = as_dtype(dtype)
    elif (
        type(start) is type(limit) is type(delta) is int
        and 0 <= start <= limit < _SMALL
        and 0 < delta < _SMALL
        and local.state.context is None
    ):
        return wrap(np.arange(start, limit, delta, dtype=np.int32), dtypes.int32)
    bounds = [x if isinstance(x, Tensor) else to_tensor(x, dtype) for x in (start, limit, delta)]
    if dtype is None:
        given = [x._dtype for x in bounds]
        refused = [each for each in given if each not in Range.types["Tidx"]]
        dtype = refused[0] if refused else max(given, key=_RANGE_DTYPES.index)
    return Range(*[x if x._dtype is dtype else cast.cast(x, dtype) for x in bounds])


# One-hot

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
        to_tensor(depth, dtypes.int32),
        _element(1, dtype) if on is None else on,
        _element(0, dtype) if off is None else off,
        axis=-1 if axis is None else int_attribute(axis, "axis"),
    )


@functools.lru_cache(32)
def _plain_one_hot(depth: int, dtype: DType) -> fastpath.Unary | None:
    if dtype not in dtypes.NUMBERS:
        return None
    count = to_tensor(depth, dtypes.int32)
    return fastpath.unary(OneHot, count, _element(1, dtype), _element(0, dtype))


def _one_hot_indices(value: Any) -> Tensor:
    tensor = indices.as_tensor(value)
    if isinstance(value, TensorLike) or tensor._dtype in OneHot.types["TI"]:
        return tensor
    return to_tensor(value, hint=dtypes.int64) if tensor._dtype.is_integer else tensor
