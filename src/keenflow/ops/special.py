"""Bessel functions, and the integrals of Dawson, Fresnel and Spence and of the exponential."""

import math
from collections.abc import Callable
from typing import Any

from keenflow.core import dtypes, fastpath
from keenflow.core.fastpath import Unary
from keenflow.core.lowering import Builder, Term
from keenflow.core.tensor import Tensor
from keenflow.ops import fitted
from keenflow.ops.arithmetic import square
from keenflow.ops.comparison import equal, where
from keenflow.ops.formulas import Formula, from_scipy, function_of_one, horner, polynomial
from keenflow.ops.kinds import Rule
from keenflow.ops.piecewise import sign
from keenflow.ops.transcendental import cos, exp, log, sin

_SERIES_UP_TO = 8


def _modified_bessel(order: int, scaled: bool) -> Formula:
    """I0 or I1; if `scaled`, times exp(-|x|)."""

    def lower(m: Builder, x: Term) -> Term:
        size = m.abs(x)
        terms = range(22 if x.dtype is dtypes.float64 else 15)
        series = [1 / (math.factorial(k) * math.factorial(k + order)) for k in terms]
        near = horner(x * x * 0.25, series)
        far = polynomial((fitted.BESSEL_I0_TAIL, fitted.BESSEL_I1_TAIL)[order], 1 / size)
        far = far / m.sqrt(size)
        if order:
            near = near * size * 0.5
        if scaled:
            near = near * m.exp(-size)
        else:
            # The result is still finite a little past where the exponential overflows.
            root = m.exp(size * 0.5)
            far = far * root * root
        result = m.select(size <= _SERIES_UP_TO, near, far)
        return m.copysign(result, x) if order else result

    return lower


def _over(out: Tensor, x: Tensor) -> Tensor:
    """`out / x`, for a function that is x / 2 near zero."""
    at_zero = equal(x, 0)
    return where(at_zero, 0.5, out / where(at_zero, 1, x))


def _spence_gradient(g: Tensor, x: Tensor) -> Tensor:
    at_one = equal(x, 1)
    return g * where(at_one, (x - 3) * 0.5, log(x) / where(at_one, 1, 1 - x))


def _function(
    name: str, kernel: str | Callable[..., Any], gradient: Rule, formula: Formula | None = None
) -> Unary:
    return fastpath.unary(function_of_one(name, from_scipy(kernel), formula, gradient))


bessel_i0: Unary = _function(
    "BesselI0", "i0", lambda g, x: g * bessel_i1(x), _modified_bessel(0, scaled=False)
)
bessel_i1: Unary = _function(
    "BesselI1",
    "i1",
    lambda g, x, out: g * (bessel_i0(x) - _over(out, x)),
    _modified_bessel(1, scaled=False),
)
bessel_i0e: Unary = _function(
    "BesselI0e",
    "i0e",
    lambda g, x, out: g * (bessel_i1e(x) - sign(x) * out),
    _modified_bessel(0, scaled=True),
)
bessel_i1e: Unary = _function(
    "BesselI1e",
    "i1e",
    lambda g, x, out: g * (bessel_i0e(x) - sign(x) * out - _over(out, x)),
    _modified_bessel(1, scaled=True),
)
bessel_j0: Unary = _function("BesselJ0", "j0", lambda g, x: -g * bessel_j1(x))
bessel_j1: Unary = _function("BesselJ1", "j1", lambda g, x, out: g * (bessel_j0(x) - _over(out, x)))
bessel_y0: Unary = _function("BesselY0", "y0", lambda g, x: -g * bessel_y1(x))
bessel_y1: Unary = _function("BesselY1", "y1", lambda g, x, out: g * (bessel_y0(x) - out / x))
bessel_k0: Unary = _function("BesselK0", "k0", lambda g, x: -g * bessel_k1(x))
bessel_k1: Unary = _function("BesselK1", "k1", lambda g, x, out: -g * (bessel_k0(x) + out / x))
bessel_k0e: Unary = _function("BesselK0e", "k0e", lambda g, x, out: g * (out - bessel_k1e(x)))
bessel_k1e: Unary = _function(
    "BesselK1e", "k1e", lambda g, x, out: g * (out * (1 - 1 / x) - bessel_k0e(x))
)
dawsn = _function("Dawsn", "dawsn", lambda g, x, out: g * (1 - x * out * 2))
expint = _function("Expint", "expi", lambda g, x: g * exp(x) / x)
fresnel_sin = _function(
    "FresnelSin",
    lambda special, x: special.fresnel(x)[0],
    lambda g, x: g * sin(square(x) * (math.pi / 2)),
)
fresnel_cos = _function(
    "FresnelCos",
    lambda special, x: special.fresnel(x)[1],
    lambda g, x: g * cos(square(x) * (math.pi / 2)),
)
spence = _function("Spence", "spence", _spence_gradient)
