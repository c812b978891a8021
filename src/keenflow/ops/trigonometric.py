"""The tangent, the hyperbolic functions, and the inverses of both families."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, fastpath
from keenflow.core.composite_tensors import on_values
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import COMPLEX, FLOATS, INEXACT, WIDE_FLOATS
from keenflow.core.fastpath import Binary, Unary
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Forward, Op
from keenflow.core.tensor import Tensor
from keenflow.ops import batching, complex_numbers, fitted
from keenflow.ops.arithmetic import square
from keenflow.ops.comparison import where
from keenflow.ops.creation import zeros_like
from keenflow.ops.formulas import function_of_one, polynomial, widened
from keenflow.ops.kinds import common_shape, elementwise
from keenflow.ops.transcendental import rsqrt

_unary = functools.partial(function_of_one, allowed=INEXACT)

# Past this, exp(-x) is lost beside exp(x).
_ONE_SIDED = 20
# Past this, 1 is lost beside a square.
_HUGE = 2.0**28


def _arcsine_parts(m: Builder, x: Term) -> tuple[Term, Term]:
    """Where |x| <= 1/2, and there asin(x); elsewhere acos(|x|) / 2."""
    central = m.abs(x) <= 0.5
    squared = m.select(central, x * x, (1 - m.abs(x)) * 0.5)
    sine = m.select(central, x, m.sqrt(squared))
    return central, sine + sine * squared * polynomial(fitted.ASIN, squared)


def _lower_asin(m: Builder, x: Term) -> Term:
    central, angle = _arcsine_parts(m, x)
    return m.copysign(m.select(central, angle, math.pi / 2 - angle * 2), x)


def _lower_acos(m: Builder, x: Term) -> Term:
    central, angle = _arcsine_parts(m, x)
    return m.select(central, math.pi / 2 - angle, m.select(x < 0, math.pi - angle * 2, angle * 2))


def _first_quadrant(m: Builder, slope: Term, steep: Term) -> Term:
    """The angle of a slope in [0, 1], or of its reciprocal where `steep`."""
    squared = slope * slope
    angle = slope + slope * squared * polynomial(fitted.ATAN, squared)
    return m.select(steep, math.pi / 2 - angle, angle)


def _lower_atan(m: Builder, x: Term) -> Term:
    size = m.abs(x)
    return m.copysign(_first_quadrant(m, m.select(size > 1, 1 / size, size), size > 1), x)


def _lower_atan2(m: Builder, y: Term, x: Term) -> Term:
    rise, run = m.abs(y), m.abs(x)
    less, more = m.minimum(rise, run), m.maximum(rise, run)
    slope = m.select(m.equal(more, 0), 0, m.select(m.equal(less, more), 1, less / more))
    angle = _first_quadrant(m, slope, rise > run)
    return m.copysign(m.select(m.copysign(1, x) < 0, math.pi - angle, angle), y)


def _lower_sinh(m: Builder, x: Term) -> Term:
    size = m.abs(x)
    # The result is still finite a little past where the exponential overflows.
    e = m.expm1(m.select(size > _ONE_SIDED, size * 0.5, size))
    result = m.select(size > _ONE_SIDED, (e + 1) * 0.5 * (e + 1), (e + e / (e + 1)) * 0.5)
    return m.copysign(result, x)


def _lower_cosh(m: Builder, x: Term) -> Term:
    size = m.abs(x)
    e = m.exp(m.select(size > _ONE_SIDED, size * 0.5, size))
    return m.select(size > _ONE_SIDED, e * 0.5 * e, e * 0.5 + 0.5 / e)


def _area(m: Builder, size: Term, excess: Term) -> Term:
    """log(1 + excess), or log(2 size) where a square inside `excess` may have overflowed."""
    logarithm = m.log1p(m.select(size > _HUGE, size - 1, excess))
    return m.select(size > _HUGE, logarithm + math.log(2), logarithm)


def _lower_asinh(m: Builder, x: Term) -> Term:
    size = m.abs(x)
    return m.copysign(_area(m, size, size + x * x / (m.sqrt(x * x + 1) + 1)), x)


def _lower_acosh(m: Builder, x: Term) -> Term:
    return m.select(x < 1, math.nan, _area(m, x, x - 1 + m.sqrt((x - 1) * (x + 1))))


def _lower_atanh(m: Builder, x: Term) -> Term:
    size = m.abs(x)
    return m.copysign(m.log1p(size * 2 / (1 - size)) * 0.5, x)


Tan = _unary("Tan", np.tan, lambda m, x: m.sin(x) / m.cos(x), lambda g, out: g * (square(out) + 1))
Asin = _unary("Asin", np.arcsin, _lower_asin, lambda g, x: g * rsqrt((1 - x) * (1 + x)))
Acos = _unary("Acos", np.arccos, _lower_acos, lambda g, x: -g * rsqrt((1 - x) * (1 + x)))
Atan = _unary("Atan", np.arctan, _lower_atan, lambda g, x: g / (square(x) + 1))
Sinh = _unary("Sinh", np.sinh, _lower_sinh, lambda g, x: g * cosh(x))
Cosh = _unary("Cosh", np.cosh, _lower_cosh, lambda g, x: g * sinh(x))
Asinh = _unary("Asinh", np.arcsinh, _lower_asinh, lambda g, out: g / cosh(out))
Acosh = _unary("Acosh", np.arccosh, _lower_acosh, lambda g, out: g / sinh(out))
Atanh = _unary("Atanh", np.arctanh, _lower_atanh, lambda g, x: g / ((1 - x) * (1 + x)))
Atan2 = elementwise(
    "Atan2",
    "y: T, x: T",
    output="z: T",
    dtypes=FLOATS,
    kernel=np.arctan2,
    element=widened(_lower_atan2),
    gradient=[
        lambda g, y, x: g * x / (square(x) + square(y)),
        lambda g, y, x: -g * y / (square(x) + square(y)),
    ],
)


def _angle_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor]:
    turned = complex_numbers.complex(zeros_like(g), g)
    return [turned / complex_numbers.conj(forward.inputs[0])]


Angle = Op(
    "Angle",
    "input: T",
    "output: Tout",
    types={"T": COMPLEX, "Tout": WIDE_FLOATS},
    attrs={"Tout": dtypes.float32},
    kernel=lambda x, Tout: np.arctan2(x.imag, x.real).astype(Tout._numpy, copy=False),
    shape=common_shape,
    saves="input",
    gradient=_angle_gradient,
    batch=batching.elementwise,
)

tan: Unary = fastpath.unary(Tan)
asin: Unary = fastpath.unary(Asin)
acos: Unary = fastpath.unary(Acos)
atan: Unary = fastpath.unary(Atan)
sinh: Unary = fastpath.unary(Sinh)
cosh: Unary = fastpath.unary(Cosh)
asinh: Unary = fastpath.unary(Asinh)
acosh: Unary = fastpath.unary(Acosh)
atanh: Unary = fastpath.unary(Atanh)
_atan2: Binary = fastpath.binary(Atan2)


def atan2(y: Any, x: Any, name: str | None = None) -> Tensor:
    """The angle of the point `(x, y)`, in [-pi, pi]."""
    return _atan2(y, x)


@on_values
def angle(input: Any, name: str | None = None) -> Tensor:
    """The argument of a complex number. That of a real one is 0 or pi."""
    x = to_tensor(input)
    if x._dtype in COMPLEX:
        return Angle(x, Tout=x._dtype.real_dtype)
    return where(x < 0, to_tensor(math.pi, x._dtype), zeros_like(x))
