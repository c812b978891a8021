"""Rounding toward zero, to whole numbers, to the next float, and into a dtype's range."""

import functools
import math
from typing import Any

import numpy as np

from keenflow.core import dtypes, fastpath
from keenflow.core.composite_tensors import on_values
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import COMPLEX, FLOATS, INDICES, NUMBERS, REALS, WIDE_FLOATS, DType
from keenflow.core.errors import InternalError, InvalidArgumentError, OpError
from keenflow.core.fastpath import Binary, Unary
from keenflow.core.lowering import Builder, Term
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import complex_numbers
from keenflow.ops.cast import cast
from keenflow.ops.creation import zeros_like
from keenflow.ops.kinds import elementwise, unchanged
from keenflow.ops.piecewise import maximum, minimum

_binary = functools.partial(elementwise, inputs="x: T, y: T", output="z: T")


def _remainder(x: Array, y: Array, error: type[OpError] = InternalError) -> Any:
    """TensorFlow's ops differ in the class of `error` that they raise."""
    remainder = np.fmod(x, y)
    if x.dtype.kind in "iu" and remainder.size and not y.all():
        raise error(None, None, "Integer division by zero")
    return remainder


def _truncated_quotient(x: Array, y: Array, error: type[OpError] = InternalError) -> Any:
    return (x - _remainder(x, y, error)) // y if x.dtype.kind in "iu" else np.trunc(x / y)


def _quotient(x: Array, y: Array) -> Any:
    return _truncated_quotient(x, y, InvalidArgumentError) if x.dtype.kind in "iu" else x / y


def _divisor(m: Builder, x: Term, y: Term) -> Term:
    if x.dtype.is_integer and 0 not in x.shape:
        m.check(m.not_equal(y, 0))
    return y


def _lower_truncated_quotient(m: Builder, x: Term, y: Term) -> Term:
    quotient = x / _divisor(m, x, y)
    return quotient if x.dtype.is_integer else m.copysign(m.floor(m.abs(quotient)), quotient)


def _lower_next_after(m: Builder, x: Term, toward: Term) -> Term:
    """A step of just over half a unit in the last place is rounded to a whole one."""
    info = np.finfo(x.dtype._numpy)
    eps, tiny = float(info.eps), float(info.smallest_normal)
    # Scaling keeps the step of a small number from being rounded itself.
    is_small = m.abs(x) < tiny / eps**2
    scaled = m.select(is_small, x * eps**-2, x)
    step = m.abs(scaled) * (eps / 2 * (1 + eps))
    moved = m.select(toward > x, scaled + step, scaled - step)
    least = tiny * eps
    evenly_spaced = m.select(toward > x, x + least, x - least)
    moved = m.select(m.abs(x) <= tiny, evenly_spaced, m.select(is_small, moved * eps**2, moved))
    moved = m.select(m.equal(moved, 0), m.copysign(0, x), moved)
    moved = m.select(m.equal(m.abs(x), math.inf), m.copysign(float(info.max), x), moved)
    return m.select((toward > x) | (toward < x), moved, m.select(m.equal(x, x), toward, x))


TruncateDiv = _binary(
    "TruncateDiv",
    dtypes=REALS,
    kernel=_truncated_quotient,
    element=_lower_truncated_quotient,
    gradient=None,
)
TruncateMod, Mod = (
    _binary(
        name,
        dtypes=INDICES | FLOATS,
        kernel=functools.partial(_remainder, error=error),
        element=lambda m, x, y: m.rem(x, _divisor(m, x, y)),
        gradient=[unchanged, lambda g, x, y: g * -truncatediv(x, y)],
    )
    for name, error in (("TruncateMod", InternalError), ("Mod", InvalidArgumentError))
)
# The division of old graphs: true for floats, and toward zero for integers.
Div = _binary(
    "Div",
    dtypes=NUMBERS,
    kernel=_quotient,
    element=lambda m, x, y: x / _divisor(m, x, y),
    gradient=[lambda g, y: g / y, lambda g, y, out: g * (-out / y)],
)
Rint = elementwise(
    "Rint",
    "x: T",
    output="y: T",
    dtypes=FLOATS,
    kernel=np.rint,
    element=lambda m, x: m.round(x),
    gradient=None,
)
NextAfter = elementwise(
    "NextAfter",
    "x1: T, x2: T",
    dtypes=WIDE_FLOATS,
    kernel=np.nextafter,
    element=_lower_next_after,
    gradient=[unchanged, lambda g: zeros_like(g)],
)

truncatediv: Binary = fastpath.binary(TruncateDiv)
truncatemod: Binary = fastpath.binary(TruncateMod)
rint: Unary = fastpath.unary(Rint)


def nextafter(x1: Any, x2: Any, name: str | None = None) -> Tensor:
    """The float next to `x1` in the direction of `x2`."""
    return NextAfter(x1, x2)


def _inward(limit: Any, dtype: DType) -> Array:
    """The number of `dtype` that is nearest to `limit` on the side of zero."""
    if dtype.is_integer:
        return np.array(int(limit), dtype._numpy)
    rounded = np.array(float(limit), dtype._numpy)
    if abs(float(rounded)) > abs(limit):
        return np.asarray(np.nextafter(rounded, np.zeros_like(rounded)))
    return rounded


def _range_of(dtype: DType) -> tuple[float, float]:
    exact = int if dtype.is_integer else float
    return exact(dtype.min), exact(dtype.max)


@on_values
def saturate_cast(value: Any, dtype: Any, name: str | None = None) -> Tensor:
    """`cast`, with whatever is out of the dtype's range brought to its nearer end."""
    x, dtype = to_tensor(value), dtypes.as_dtype(dtype)
    if x._dtype in COMPLEX:
        real = saturate_cast(complex_numbers.real(x), dtype.real_dtype)
        if dtype not in COMPLEX:
            return real
        return complex_numbers.complex(real, saturate_cast(complex_numbers.imag(x), real._dtype))
    source = x._dtype
    (own_low, own_high), (low, high) = _range_of(source), _range_of(dtype.real_dtype)
    # A float's infinities are beyond its own extremes.
    if source.is_floating or low > own_low:
        x = maximum(x, _inward(max(low, own_low), source))
    if source.is_floating or high < own_high:
        x = minimum(x, _inward(min(high, own_high), source))
    return cast(x, dtype)
