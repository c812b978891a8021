"""Tensors made from a value: constants, and tensors filled with one element."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, fastpath, offload, shapes
from keenflow.core.composite_tensors import NotDense
from keenflow.core.convert import to_tensor
from keenflow.core.copying import place_constant
from keenflow.core.dtypes import DType, as_dtype
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Forward, Op, Operand, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.state import local
from keenflow.core.tensor import Array, EagerTensor, Tensor, TensorLike, is_literal, literal, wrap
from keenflow.core.tensor_shape import TensorShape
from keenflow.ops import batching, broadcasting, indices, movement, reduce
from keenflow.ops.indices import Gradients
from keenflow.ops.measures import shape

__all__ = [
    "constant",
    "convert_to_tensor",
    "fill",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]


# Constants


def convert_to_tensor(
    value: Any, dtype: Any = None, dtype_hint: Any = None, name: str | None = None
) -> Tensor:
    """`value` as a tensor: of `dtype` if given, else of `dtype_hint` if the value allows it."""
    tensor = to_tensor(
        value,
        None if dtype is None else as_dtype(dtype),
        None if dtype_hint is None else as_dtype(dtype_hint),
    )
    return tensor if tensor is value or not is_literal(tensor) else place_constant(tensor)


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str = "Const") -> Tensor:
    """A tensor with a copy of `value`. With `shape`, one element is repeated; more are reshaped."""
    if dtype is not None:
        dtype = as_dtype(dtype)
    if isinstance(value, Tensor):
        if not isinstance(value, EagerTensor):
            raise TypeError(f"constant needs a value that is known now, not the traced {value!r}")
        if dtype is not None and dtype is not value._dtype:
            raise TypeError(f"Expected a tensor of dtype {dtype!r}, but got {value._dtype!r}")
    elif isinstance(value, TensorLike) and local.state.context is None:
        value = np.asarray(value)  # A variable is copied and cast like an array.
    tensor = to_tensor(value, dtype)
    if shape is None:
        return tensor if tensor is value or not is_literal(tensor) else place_constant(tensor)
    sizes = TensorShape(shape)._dims
    if sizes is None or not shapes.is_known(sizes):
        raise ValueError(f"The shape of a constant must be fully known, not {shapes.show(sizes)}")
    count = shapes.element_count(tensor._shape)
    if count == math.prod(sizes):
        if type(tensor) is EagerTensor and tensor._node is None:
            return place_constant(literal(tensor._value.reshape(sizes), tensor._dtype))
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


def _batch_fill(batch: batching.Batch) -> Tensor:
    sizes = batching.as_vector(batch.shared(0))
    values = batching.reshaped(batch.inputs[1], [batch.size])
    scalars = batch._replace(inputs=(sizes, values), shapes=(sizes._shape, ()))
    return movement.batch_broadcast_to(scalars, 1, sizes)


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
    batch=_batch_fill,
)


def _ones_like(x: Array) -> Array:
    result = np.empty(x.shape, x.dtype)
    result.fill(1)
    return result


def _like(name: str, allowed: frozenset[DType], kernel: Any, element: int) -> Op:
    # The zero of a variant depends on what it holds.
    def lower(m: Builder, x: Term) -> Term:
        if x.dtype is dtypes.variant:
            return m.items(x).zeros_like()
        return m.broadcast(m.literal(element, x.dtype), x.shape)

    def batch(batch: batching.Batch) -> Any:
        dtype = batch.inputs[0]._dtype
        if dtype is dtypes.variant:
            return batch.run(*batch.inputs)
        return batching.Shared(_repeated(element, batch.sizes(0), dtype, None))

    return Op(
        name,
        "x: T",
        "y: T",
        types={"T": allowed},
        kernel=kernel,
        shape=lambda x: x.shape,
        lower=lower,
        gradient=not_differentiable,
        batch=batch,
    )


def _zeros_like(x: Array) -> Array:
    if x.dtype.hasobject and x.size and type(x.flat[0]) is not bytes:
        return np.array([variant.zeros_like() for variant in x.flat], object).reshape(x.shape)
    return indices.zeros(x.shape, x.dtype) if x.dtype.hasobject else np.zeros(x.shape, x.dtype)


ZerosLike = _like("ZerosLike", dtypes.VALUES, _zeros_like, 0)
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
def scalar(number: int, dtype: DType) -> EagerTensor:
    """0 or 1 in any dtype that has it."""
    if dtype is dtypes.string and number == 0:
        return literal(np.array(b"", object), dtype)
    if dtype._numpy.hasobject:
        raise TypeError(f"Cannot convert {number} to a tensor of dtype {dtype.name}")
    return literal(np.array(number, dtype._numpy), dtype)


_SMALL = 1 << 20


def _repeated(number: int, sizes: Any, dtype: Any, layout: Any) -> Tensor:
    if layout is not None:
        _refuse_layout(layout)
    if type(dtype) is not DType:
        dtype = as_dtype(dtype)
    element = scalar(number, dtype)
    key = indices.plain(sizes)
    if key is None:
        if type(sizes) is not int and not isinstance(sizes, TensorLike):
            sizes = to_tensor(sizes, hint=dtypes.int32)
            if not sizes._dtype.is_integer:
                raise TypeError(f"A shape is made of integers, not of {sizes._dtype.name}")
    elif local.state.plain and math.prod(key) < _SMALL:
        try:
            value = np.empty(key, dtype._numpy)
        except ValueError:
            pass
        else:
            value[...] = element._value
            return wrap(offload.notice(value), dtype)
    return Fill(indices.as_tensor(sizes), element)


def _repeated_like(number: int, call: fastpath.Unary, x: Any, dtype: Any, layout: Any) -> Tensor:
    if type(x) is EagerTensor and dtype is None and layout is None and local.state.plain:
        return call(x)
    _refuse_layout(layout)
    try:
        x = to_tensor(x)
    except NotDense as refusal:
        return refusal.retry("ones_like" if number else "zeros_like", x, dtype)
    dtype = x._dtype if dtype is None else as_dtype(dtype)
    # A known shape spares a trace from computing `x` only to measure it.
    if (
        local.state.context is not None
        and shapes.is_known(x._shape)
        and dtype is not dtypes.variant
    ):
        return _repeated(number, x._shape, dtype, None)
    return call(x) if dtype is x._dtype else _repeated(number, shape(x), dtype, None)
