"""Shifting and counting bits, and reading the same bits as another dtype."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core import dtypes, fastpath, shapes
from keenflow.core.composite_tensors import on_values
from keenflow.core.dtypes import INTEGERS, NUMBERS, QUANTIZED, DType
from keenflow.core.errors import invalid
from keenflow.core.fastpath import Binary
from keenflow.core.lowering import Builder, NotLowered, Term
from keenflow.core.op import REQUIRED, Op, Operand, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching
from keenflow.ops.kinds import elementwise

_on_integers = functools.partial(elementwise, dtypes=INTEGERS, gradient=None)


def _shift(name: str, ufunc: np.ufunc, by_power: Callable[[Builder, Term, int], Term]) -> Op:
    """As in TensorFlow, the distance is held between 0 and the width less one."""

    def lower(m: Builder, x: Term, y: Term) -> Term:
        most = 8 * x.dtype.size - 1
        distance = m.minimum(m.maximum(y, 0), most)
        for step in (1 << bit for bit in range(most.bit_length())):
            x = m.select(m.equal(distance & step, 0), x, by_power(m, x, 1 << step))
        return x

    def kernel(x: Array, y: Array) -> Any:
        return ufunc(x, np.minimum(np.maximum(y, 0), 8 * x.itemsize - 1))

    return _on_integers(name, "x: T, y: T", output="z: T", kernel=kernel, element=lower)


def _floor_quotient(m: Builder, x: Term, power: int) -> Term:
    return (x - (x & (power - 1))) / power


def _lower_population_count(m: Builder, x: Term) -> Term:
    """Adds neighbouring fields, which double in width until one is left."""
    width = 8 * x.dtype.size
    counts = m.cast(x, dtypes.as_dtype(f"uint{width}"))
    for field in (1 << bit for bit in range((width - 1).bit_length())):
        mask = ((1 << width) - 1) // ((1 << field) + 1)
        counts = (counts & mask) + ((counts / (1 << field)) & mask)
    return m.cast(counts, dtypes.uint8)


LeftShift = _shift("LeftShift", np.left_shift, lambda m, x, power: x * power)
RightShift = _shift("RightShift", np.right_shift, _floor_quotient)
PopulationCount = _on_integers(
    "PopulationCount",
    "x: T",
    output="y: uint8",
    # NumPy would count the bits of a negative number's magnitude.
    kernel=lambda x: np.bitwise_count(x.view(f"u{x.itemsize}")),
    element=_lower_population_count,
)


def _recast_shape(shape: Shape, size: int, dtype: DType) -> Shape:
    if shape is None or size == dtype.size:
        return shape
    if size > dtype.size:
        return (*shape, size // dtype.size)
    if not shape or not shapes.compatible(shape[-1:], (dtype.size // size,)):
        raise invalid(
            f"To make one {dtype.name}, the last axis must have size {dtype.size // size}, but the "
            f"shape is {shapes.show(shape)}"
        )
    return shape[:-1]


def _bitcast(x: Array, type: DType) -> Any:
    shape: Any = _recast_shape(x.shape, x.itemsize, type)
    return x.ravel().view(type._numpy).reshape(shape)


def _bitcast_shape(x: Operand, type: DType) -> Shape:
    return _recast_shape(x.shape, x.dtype.size, type)


def _lower_bitcast(m: Builder, x: Term, type: DType) -> Term:
    if x.dtype.size != type.size:
        raise NotLowered
    return m.cast(x, type) if x.dtype.is_integer and type.is_integer else m.bitcast(x, type)


Bitcast = Op(
    "Bitcast",
    "input: T",
    "output: type",
    types={"T": NUMBERS | QUANTIZED, "type": NUMBERS | QUANTIZED},
    attrs={"type": REQUIRED},
    kernel=_bitcast,
    shape=_bitcast_shape,
    lower=_lower_bitcast,
    gradient=not_differentiable,
    batch=batching.mapped(),
)

left_shift: Binary = fastpath.binary(LeftShift)
right_shift: Binary = fastpath.binary(RightShift)


@on_values
def bitcast(input: Any, type: Any, name: str | None = None) -> Tensor:
    """The same bytes as another dtype. A narrower one adds a last axis; a wider one takes it."""
    return Bitcast(input, type=dtypes.as_dtype(type))
