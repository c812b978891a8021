"""The error function, its complement and their inverses."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, fastpath
from keenflow.core.composite_tensors import on_values
from keenflow.core.convert import to_tensor
from keenflow.core.fastpath import Unary
from keenflow.core.lowering import Builder, Term
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import fitted
from keenflow.ops.arithmetic import square
from keenflow.ops.formulas import from_scipy, function_of_one, polynomial
from keenflow.ops.transcendental import exp

_SLOPE = 2 / math.sqrt(math.pi)
# From here on, whole-array passes are faster than SciPy's loop.
_MANY = 1024
# The passes over a block of this size stay in the cache.
_BLOCK = 1 << 15
# Past this, a float32 erfc rounds to 0.
_ERFC_VANISHES = 12

_scipy_erf, _scipy_erfc = from_scipy("erf"), from_scipy("erfc")


def _erf(x: Array) -> Array:
    if x.size < _MANY or x.dtype != np.float32:
        return _scipy_erf(x)
    lowest, *middle, highest = np.array(fitted.ERF_AS_TANH.float32, np.float32)
    flat, result = x.ravel(), np.empty(x.size, np.float32)
    for start in range(0, x.size, _BLOCK):
        block, total = flat[start : start + _BLOCK], result[start : start + _BLOCK]
        # The highest coefficient is positive, so past the fitted range the tanh stays at 1.
        squares = np.square(block)
        np.multiply(squares, highest, total)
        for coefficient in reversed(middle):
            total += coefficient
            total *= squares
        total += lowest
        total *= block
        np.tanh(total, total)
    return result.reshape(x.shape)


def _erfc(x: Array) -> Array:
    if x.size < _MANY or x.dtype != np.float32:
        return _scipy_erfc(x)
    flat, result = x.ravel(), np.empty(x.size, np.float32)
    for start in range(0, x.size, _BLOCK // 2):
        block = flat[start : start + _BLOCK // 2]
        size = np.minimum(np.abs(block), _ERFC_VANISHES).astype(np.float64)
        tail = _horner(fitted.ERFC_ABOVE.float32, size)
        tail /= _horner(fitted.ERFC_BELOW.float32, size)
        size *= size
        tail *= np.exp(np.negative(size, size), size)
        np.copysign(tail, block, tail)
        np.add(tail, np.signbit(block) * np.float32(2), result[start : start + _BLOCK // 2])
    return result.reshape(x.shape)


def _horner(coefficients: Sequence[float], x: Array) -> Array:
    total: Array = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    total += coefficients[0]
    return total


def _lower_erf(m: Builder, x: Term) -> Term:
    # Past this, the result rounds to 1.
    size = m.minimum(m.abs(x), 6 if x.dtype is dtypes.float64 else 4)
    squared = size * size
    near = size.fma(polynomial(fitted.ERF, squared), size)
    far = 1 - m.exp(polynomial(fitted.LOG_ERFC, size) - squared)
    return m.copysign(m.select(size < 1, near, far), x)


def _lower_erfc(m: Builder, x: Term) -> Term:
    size = m.minimum(m.abs(x), 33 if x.dtype is dtypes.float64 else _ERFC_VANISHES)
    if x.dtype is dtypes.float32:
        ratio = polynomial(fitted.ERFC_ABOVE, size) / polynomial(fitted.ERFC_BELOW, size)
        tail = ratio * m.gaussian(size)
        return m.select(x < 0, 2 - tail, tail)
    # A ratio long enough for float64 would gather too much rounding error.
    scaled = (polynomial(fitted.SCALED_ERFC, (size - 3) / (size + 3)) + 1) / size.fma(2, 1)
    tail = scaled * m.gaussian(size)
    near = 1 - x.fma(polynomial(fitted.ERF, x * x), x)
    return m.select(size < 0.5, near, m.select(x < 0, 2 - tail, tail))


def _erfinv_ratio(m: Builder, gap: Term) -> Term:
    """erfinv(x) / x, from `gap` = 1 - x^2, which the caller can find without cancellation."""
    w = -m.log(gap)
    log_w = m.log(w)
    tail = m.select(
        log_w < 3.5, polynomial(fitted.ERFINV_TAIL, log_w), polynomial(fitted.ERFINV_FAR, log_w)
    )
    ratio = m.select(w < 4, polynomial(fitted.ERFINV_CENTRE, w), tail * m.sqrt(w))
    return m.select(m.equal(gap, 0), math.inf, ratio)


Erf = function_of_one("Erf", _erf, _lower_erf, lambda g, x: g * _SLOPE * exp(-square(x)))
Erfc = function_of_one("Erfc", _erfc, _lower_erfc, lambda g, x: g * -_SLOPE * exp(-square(x)))
Erfinv = function_of_one(
    "Erfinv",
    from_scipy("erfinv"),
    lambda m, x: x * _erfinv_ratio(m, (1 - x) * (1 + x)),
    lambda g, out: g * (1 / _SLOPE) * exp(square(out)),
)
Ndtri = function_of_one(
    "Ndtri",
    from_scipy("ndtri"),
    lambda m, p: (p * 2 - 1) * math.sqrt(2) * _erfinv_ratio(m, p * 4 * (1 - p)),
    lambda g, out: g * math.sqrt(2 * math.pi) * exp(square(out) * 0.5),
)

erf: Unary = fastpath.unary(Erf)
erfc: Unary = fastpath.unary(Erfc)
erfinv: Unary = fastpath.unary(Erfinv)
ndtri: Unary = fastpath.unary(Ndtri)


@on_values
def erfcinv(x: Any, name: str | None = None) -> Tensor:
    """The inverse of `erfc`."""
    return ndtri(to_tensor(x) * 0.5) * -math.sqrt(0.5)
