"""exp, log, tanh, sin, cos and pow on vectors, by range reduction and a truncated series.

The series are Taylor's, cut where the next term is below half a unit in the last place, so one
formula serves both widths and has no fitted constants.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from keenflow.core import dtypes
from keenflow.core.dtypes import DType
from keenflow.jit.cpu.vectors import Vector, select

_LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068")
_HALF_PI = Fraction("1.5707963267948966192313216916397514420985846996875529104874723")


class _Format(NamedTuple):
    bits: DType
    mantissa: int
    bias: int
    exp_degree: int
    log_terms: int
    trig_terms: int
    # Past this, e^x overflows.
    exp_limit: float
    # Past this, three parts of pi/2 no longer reduce an angle accurately.
    trig_limit: float


_FORMATS = {
    dtypes.float32: _Format(dtypes.int32, 23, 127, 7, 4, 5, 105.0, 2.0**13),
    dtypes.float64: _Format(dtypes.int64, 52, 1023, 13, 10, 8, 746.0, 2.0**26),
}


def _horner(x: Vector, coefficients: Sequence[float]) -> Vector:
    """The polynomial with these coefficients, lowest first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.fma(x, coefficient)
    return total


def _parts(number: Fraction, dtype: DType, count: int) -> list[float]:
    """Floats that sum to `number`, each the rounding of what the ones before leave."""
    parts: list[float] = []
    for _ in range(count):
        parts.append(float(dtype._numpy.type(float(number - sum(map(Fraction, parts))))))
    return parts


def _ln2_parts(dtype: DType) -> tuple[float, float]:
    """ln 2 as a sum whose first part is short enough to multiply by an exponent exactly."""
    scale = 1 << _FORMATS[dtype].mantissa // 2
    high = Fraction(round(_LN2 * scale), scale)
    return float(high), float(_LN2 - high)


def _nearest(x: Vector, factor: float, bias: int = 0) -> tuple[Vector, Vector]:
    """`x * factor` rounded, and an integer whose low bits are that plus `bias`.

    Adding a big number does the rounding.
    """
    form = _FORMATS[x.dtype]
    magic = 1.5 * 2.0**form.mantissa + bias
    shifted = x.fma(factor, magic)
    return shifted - magic, shifted.convert("bitcast", form.bits)


def _power_of_two(biased: Vector, dtype: DType) -> Vector:
    """The float whose exponent field has the low bits of `biased`."""
    return (biased << _FORMATS[dtype].mantissa).convert("bitcast", dtype)


def _clamp(x: Vector, low: float | None, high: float) -> Vector:
    """Leaves NaN as it is."""
    x = select(x > high, high, x)
    return x if low is None else select(x < low, low, x)


def _reduced(x: Vector, bias: int) -> tuple[Vector, Vector]:
    """`r` and `n + bias` such that exp(x) = 2^n exp(r)."""
    count, exponent = _nearest(x, float(1 / _LN2), bias)
    high, low = _ln2_parts(x.dtype)
    return count.fma(-low, count.fma(-high, x)), exponent


def _exp_series(dtype: DType, scale: float = 1) -> list[float]:
    return [scale / math.factorial(k) for k in range(_FORMATS[dtype].exp_degree + 1)]


def _vanishing(bias: int) -> float:
    """The `x` for which e^-x has a biased exponent of 0, and so a factor that is exactly zero.

    A product that only rounds to zero is many times slower, and masked logits would all make one.
    """
    return float(bias * _LN2)


def exp(x: Vector) -> Vector:
    form = _FORMATS[x.dtype]
    x = _clamp(x, -_vanishing(2 * form.bias), form.exp_limit)
    r, exponent = _reduced(x, 2 * form.bias)
    # Two factors reach both the subnormals and infinity.
    half = exponent >> 1
    series = _horner(r, _exp_series(x.dtype))
    return series * _power_of_two(half, x.dtype) * _power_of_two(exponent - half, x.dtype)


def gaussian(x: Vector) -> Vector:
    form = _FORMATS[x.dtype]
    # The power of two is raised, so that it is never subnormal, and the series lowered.
    headroom = form.bias // 2
    limit = math.sqrt(_vanishing(form.bias + headroom))
    x = _clamp(x, -limit, limit)
    count, exponent = _nearest(x * x, float(-1 / _LN2), form.bias + headroom)
    high, low = _ln2_parts(x.dtype)
    if x.f.module.target.has_fma:
        r = (-x).fma(x, count * -high)
    else:
        short = _nearest(x, 256)[0] * (1 / 256)
        r = (count * -high - short * short) + (short - x) * (short + x)
    series = _horner(count.fma(-low, r), _exp_series(x.dtype, 2.0**-headroom))
    return series * _power_of_two(exponent, x.dtype)


def _moderate_expm1(x: Vector) -> Vector:
    r, exponent = _reduced(x, _FORMATS[x.dtype].bias)
    scale = _power_of_two(exponent, x.dtype)
    return scale.fma((r * r).fma(_horner(r, _exp_series(x.dtype)[2:]), r), scale - 1)


def expm1(x: Vector) -> Vector:
    # Beyond this, the 1 is lost in rounding on one side and the exponential on the other.
    limit = float(_FORMATS[x.dtype].mantissa)
    moderate = _moderate_expm1(_clamp(x, -limit, limit)).intrinsic("copysign", x)
    return select(x > limit, exp(x), moderate)


def tanh(x: Vector) -> Vector:
    size = x.intrinsic("fabs")
    e = _moderate_expm1(_clamp(size + size, None, float(_FORMATS[x.dtype].mantissa)))
    return (e / (e + 2)).intrinsic("copysign", x)


def log(x: Vector) -> Vector:
    form = _FORMATS[x.dtype]
    subnormal = x < float(np.finfo(x.dtype._numpy).smallest_normal)
    bits = select(subnormal, x * 2.0**form.mantissa, x).convert("bitcast", form.bits)
    # x = 2^n (1 + f), with 1 + f between the square roots of a half and of two.
    exponent = (bits - x.like(math.sqrt(0.5)).convert("bitcast", form.bits)) >> form.mantissa
    f = (bits - (exponent << form.mantissa)).convert("bitcast", x.dtype) - 1
    n = select(subnormal, exponent - form.mantissa, exponent).convert("sitofp", x.dtype)
    # log(1 + f) = 2 atanh(s) = f - s (f - tail), where the tail is the series past its first term.
    s = f / (f + 2)
    z = s * s
    tail = z * _horner(z, [2 / (2 * k + 3) for k in range(form.log_terms)])
    high, low = _ln2_parts(x.dtype)
    result = n.fma(high, f + s.fma(tail - f, n * low))
    edge = select(x.equal(0), -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), result, edge)


def log1p(x: Vector) -> Vector:
    rounded = x + 1
    # The first-order effect of what the addition lost.
    lost = (x - (rounded - 1)) / rounded
    corrected = log(rounded) + select((rounded > 0) & (rounded < math.inf), lost, 0)
    return select(rounded.equal(1), x, corrected)


def _sine(x: Vector, name: str, quarter_turns: int) -> Vector:
    form = _FORMATS[x.dtype]
    if not x.f.module.target.has_fma:
        return x.intrinsic(name)
    count, quadrant = _nearest(x, float(1 / _HALF_PI), quarter_turns)
    r = x
    for part in _parts(_HALF_PI, x.dtype, 3):
        r = count.fma(-part, r)
    z = r * r
    terms = range(1, form.trig_terms + 1)
    sine = (r * z).fma(_horner(z, [(-1) ** k / math.factorial(2 * k + 1) for k in terms]), r)
    cosine = z.fma(_horner(z, [(-1) ** k / math.factorial(2 * k) for k in terms]), 1)
    result = select((quadrant & 1).equal(0), select(x.equal(0), x, sine), cosine)
    result = select((quadrant & 2).equal(0), result, -result)
    # Lane by lane, so that an element's result does not depend on its neighbours.
    far = x.intrinsic("fabs") > form.trig_limit
    return x.f.branch(
        far.any(), lambda: [select(far, x.intrinsic(name), result)], lambda: [result]
    )[0]


def sin(x: Vector) -> Vector:
    return _sine(x, "sin", 0)


def cos(x: Vector) -> Vector:
    return _sine(x, "cos", 1)


def power(x: Vector, y: Vector) -> Vector:
    """C's `pow`. float32 is worked in float64; float64 has no wider type, so it calls C's."""
    if x.dtype is dtypes.float64:
        return x.intrinsic("pow", y)
    size = x.intrinsic("fabs")
    wide = exp(y.convert("fpext", dtypes.float64) * log(size.convert("fpext", dtypes.float64)))
    result = wide.convert("fptrunc", x.dtype)
    whole = y.intrinsic("floor").equal(y)
    odd = whole & (y * 0.5).intrinsic("floor").not_equal(y * 0.5)
    result = select(size.equal(1) & y.equal(y), 1, result)
    result = select(odd, result.intrinsic("copysign", x), result)
    result = select((x < 0) & (size < math.inf) & ~whole, math.nan, result)
    return select(x.equal(1) | y.equal(0), 1, result)
