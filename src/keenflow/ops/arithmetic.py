"""Sums, differences, products and quotients."""

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors, fastpath
from keenflow.core.composite_tensors import CompositeTensor, on_values, overloaded
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import COMPLEX, INDICES, INEXACT, NUMBERS, REALS, SIGNED
from keenflow.core.fastpath import Binary, Unary
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Forward, Op
from keenflow.core.tensor import Array, Tensor, TensorLike
from keenflow.ops import batching
from keenflow.ops.cast import cast
from keenflow.ops.complex_numbers import real
from keenflow.ops.kinds import common_shape, elementwise, unchanged

__all__ = [
    "add",
    "add_n",
    "divide",
    "divide_no_nan",
    "floordiv",
    "floormod",
    "mod",
    "multiply",
    "multiply_no_nan",
    "negative",
    "realdiv",
    "square",
    "squared_difference",
    "subtract",
    "truediv",
]

_binary = functools.partial(elementwise, inputs="x: T, y: T", output="z: T")

AddV2 = _binary(
    "AddV2",
    dtypes=NUMBERS | {dtypes.string},
    kernel=np.add,
    element=lambda m, x, y: x + y,
    gradient=[unchanged, unchanged],
    on_sizes=operator.add,
)
Sub = _binary(
    "Sub",
    dtypes=NUMBERS,
    kernel=np.subtract,
    element=lambda m, x, y: x - y,
    gradient=[unchanged, lambda g: negative(g)],
    on_sizes=operator.sub,
)
Mul = _binary(
    "Mul",
    dtypes=NUMBERS,
    kernel=np.multiply,
    element=lambda m, x, y: x * y,
    gradient=[lambda g, y: multiply(g, y), lambda g, x: multiply(g, x)],
    on_sizes=operator.mul,
)
RealDiv = _binary(
    "RealDiv",
    dtypes=INEXACT,
    kernel=np.divide,
    element=lambda m, x, y: x / y,
    gradient=[lambda g, y: realdiv(g, y), lambda g, y, out: g * realdiv(-out, y)],
)
Neg = elementwise(
    "Neg",
    "x: T",
    output="y: T",
    dtypes=SIGNED | INEXACT,
    kernel=np.negative,
    element=lambda m, x: -x,
    gradient=[lambda g: negative(g)],
    on_sizes=lambda x: 0 - x,
)
Square = elementwise(
    "Square",
    "x: T",
    output="y: T",
    dtypes=NUMBERS,
    kernel=np.square,
    element=lambda m, x: x * x,
    gradient=[lambda g, x: multiply(g, multiply(x, 2))],
)


def _squared_difference(x: Array, y: Array) -> Any:
    difference = x - y
    if x.dtype.kind == "c":
        return (np.square(difference.real) + np.square(difference.imag)).astype(x.dtype)
    return difference * difference


def _twice_real(g: Tensor) -> Tensor:
    """A squared difference is real even in a complex dtype, so only `real(g)` acts on it."""
    return multiply(cast(real(g), g._dtype) if g._dtype in COMPLEX else g, 2)


SquaredDifference = _binary(
    "SquaredDifference",
    dtypes=INDICES | INEXACT,
    kernel=_squared_difference,
    element=lambda m, x, y: (difference := x - y) * difference,
    gradient=[lambda g, x, y: _twice_real(g) * (x - y), lambda g, x, y: _twice_real(g) * (y - x)],
    holomorphic=False,
)


def zero_where_zero(result: Any, y: Array) -> Array:
    return np.where(y.astype(bool), result, np.zeros((), y.dtype))


DivNoNan = _binary(
    "DivNoNan",
    dtypes=INEXACT,
    kernel=lambda x, y: zero_where_zero(x / y, y),
    element=lambda m, x, y: m.select(m.equal(y, 0), 0, x / y),
    gradient=[lambda g, y: _div_no_nan(g, y), lambda g, y, out: g * _div_no_nan(-out, y)],
)
MulNoNan = _binary(
    "MulNoNan",
    dtypes=INEXACT,
    kernel=lambda x, y: zero_where_zero(x * y, y),
    element=lambda m, x, y: m.select(m.equal(y, 0), 0, x * y),
    gradient=[lambda g, y: _mul_no_nan(g, y), lambda g, x: _mul_no_nan(x, g)],
)


def _divide_integers(divide: np.ufunc, x: Array, y: Array) -> Any:
    result = divide(x, y)
    if result.size and np.count_nonzero(y) < y.size:
        raise errors.invalid("Integer division by zero")
    return result


def _floor_div(x: Array, y: Array) -> Any:
    if x.dtype.kind in "iu":
        return _divide_integers(np.floor_divide, x, y)
    # The floor of the rounded quotient: 1 // 0.1 is 10 in TensorFlow, and 9 in NumPy.
    return np.floor(x / y)


def _floor_mod(x: Array, y: Array) -> Any:
    if x.dtype.kind in "iu":
        return _divide_integers(np.remainder, x, y)
    remainder = np.remainder(x, y)
    if np.count_nonzero(remainder) == remainder.size:
        return remainder
    # A zero has the sign of `x` in TensorFlow, and that of `y` in NumPy.
    return np.where(remainder.astype(bool), remainder, np.copysign(remainder, x))


def _remainder(m: Builder, x: Term, y: Term) -> tuple[Term, Term]:
    """C's remainder, and where rounding the quotient toward zero went above its floor."""
    if x.dtype.is_integer:
        m.check(m.not_equal(y, 0))
    remainder = m.rem(x, y)
    return remainder, m.not_equal(remainder, 0) & ((remainder < 0) ^ (y < 0))


def _lower_floor_div(m: Builder, x: Term, y: Term) -> Term:
    quotient = x / y
    if x.dtype.is_floating:
        return m.floor(quotient)
    _, rounded_up = _remainder(m, x, y)
    return m.select(rounded_up, quotient - 1, quotient)


def _lower_floor_mod(m: Builder, x: Term, y: Term) -> Term:
    remainder, rounded_up = _remainder(m, x, y)
    return m.select(rounded_up, remainder + y, remainder)


FloorDiv = _binary(
    "FloorDiv",
    dtypes=REALS,
    kernel=_floor_div,
    element=_lower_floor_div,
    gradient=None,
    on_sizes=operator.floordiv,
)
FloorMod = _binary(
    "FloorMod",
    dtypes=REALS,
    kernel=_floor_mod,
    element=_lower_floor_mod,
    gradient=[unchanged, lambda g, x, y: g * -floordiv(x, y)],
    on_sizes=operator.mod,
)


def _add_n(*arrays: Array) -> Any:
    total = arrays[0]
    for array in arrays[1:]:
        if array.shape != total.shape:
            raise ValueError("The shapes differ")
        total = total + array
    return total


def _add_n_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
    return [g if needed else None for needed in needs]


AddN = Op(
    "AddN",
    "inputs: N*T",
    "sum: T",
    types={"T": NUMBERS | {dtypes.variant}},
    kernel=_add_n,
    shape=common_shape,
    lower=lambda m, *terms: functools.reduce(operator.add, terms),
    gradient=_add_n_gradient,
    batch=batching.mapped(),
)

# Alone among these, TensorFlow's `add` does not give a plain `x` the dtype of `y`.
add: Binary = fastpath.binary(AddV2)
subtract: Binary = fastpath.binary(Sub, operator=True)
multiply: Binary = fastpath.binary(Mul, operator=True)
realdiv: Binary = fastpath.binary(RealDiv, operator=True)
floordiv: Binary = fastpath.binary(FloorDiv, operator=True)
floormod: Binary = fastpath.binary(FloorMod, operator=True)
mod = floormod
squared_difference: Binary = fastpath.binary(SquaredDifference, operator=True)
negative: Unary = fastpath.unary(Neg)
square: Unary = fastpath.unary(Square)
_div_no_nan: Binary = fastpath.binary(DivNoNan)
_mul_no_nan: Binary = fastpath.binary(MulNoNan)


@overloaded
def add_n(inputs: Iterable[Any], name: str | None = None) -> Tensor:
    """The sum of tensors of one shape and dtype, from left to right."""
    tensors = [to_tensor(x) for x in inputs]
    if not tensors:
        raise ValueError(f"add_n needs an iterable of at least one tensor, but got {inputs!r}")
    return tensors[0] if len(tensors) == 1 else AddN(*tensors)


def _for_true_division(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    dtype = x._dtype
    if y._dtype is not dtype:
        raise TypeError(f"`x` and `y` must have the same dtype, got {dtype!r} != {y._dtype!r}")
    if dtype in INEXACT:
        return x, y
    if not dtype.is_integer:
        raise TypeError(f"Cannot divide tensors of {dtype!r}")
    wide_enough = dtypes.float32 if dtype.size <= 2 else dtypes.float64
    return cast(x, wide_enough), cast(y, wide_enough)


def _pair(x: Any, y: Any) -> tuple[Tensor, Tensor]:
    x = to_tensor(x, hint=y._dtype if isinstance(y, TensorLike) else None)
    return x, to_tensor(y, hint=x._dtype)


def divide(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x / y`. Integers of up to 16 bits are divided as float32, and wider ones as float64."""
    if isinstance(x, TensorLike) and x._dtype in INEXACT:
        if isinstance(y, TensorLike):
            if y._dtype is x._dtype:
                return realdiv(x, y)
        elif type(y) is float or type(y) is int:
            return realdiv(x, y)
    for operand in (x, y):
        if isinstance(operand, CompositeTensor):
            quotient: Tensor = operand._mapped(divide, x, y)
            return quotient
    return realdiv(*_for_true_division(*_pair(x, y)))


def truediv(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`divide`, except that a plain `x` does not take the dtype of `y`."""
    return divide(x if isinstance(x, CompositeTensor) else to_tensor(x), y)


@on_values
def divide_no_nan(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`divide`, but zero where `y` is zero."""
    return _div_no_nan(*_for_true_division(*_pair(x, y)))


@on_values
def multiply_no_nan(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x * y`, but zero where `y` is zero, even if `x` is NaN or infinite."""
    x = to_tensor(x)
    return _mul_no_nan(x, to_tensor(y, x._dtype))
