"""The regularised incomplete gamma functions, and their derivative by the shape parameter."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.dtypes import FLOATS, WIDE_FLOATS
from keenflow.core.tensor import Array, Tensor
from keenflow.ops.cast import cast
from keenflow.ops.formulas import from_scipy
from keenflow.ops.gamma import lgamma
from keenflow.ops.guarded import xlogy
from keenflow.ops.kinds import elementwise
from keenflow.ops.transcendental import exp

# The expansions take about 9 sqrt(a) steps, so a larger `a` is differenced instead.
_LARGEST_EXPANDED = 1e4
_NEGLIGIBLE = 1e-17


def _by_series(special: Any, a: Array, x: Array) -> Any:
    """P is the sum over k of x^(a + k) exp(-x) / gamma(a + k + 1). For x < a + 1."""
    slope = np.log(x) - special.psi(a + 1)
    term, total, shifted = np.ones_like(x), slope.copy(), a.copy()
    while term.max() > _NEGLIGIBLE:
        shifted += 1
        term *= x / shifted
        slope -= 1 / shifted
        total += term * slope
    return total * np.exp(a * np.log(x) - x - special.gammaln(a + 1))


def _by_fraction(special: Any, a: Array, x: Array) -> Any:
    """1 - P is x^a exp(-x) / gamma(a), over Legendre's continued fraction. For x >= a + 1."""
    depth = int(10 + 100 / x.min() + 9 * np.sqrt(a.max()))
    fraction, slope = x - a + (2 * depth + 1), np.full_like(x, -1)
    for k in range(depth, 0, -1):
        quotient = k * (a - k) / fraction
        slope = (k - quotient * slope) / fraction - 1
        fraction = x - a + (2 * k - 1) + quotient
    upper = np.exp(a * np.log(x) - x - special.gammaln(a)) / fraction
    return upper * (slope / fraction + special.psi(a) - np.log(x))


def _by_differences(special: Any, a: Array, x: Array) -> Any:
    step = np.sqrt(a) / 512

    def change(h: Array) -> Any:
        # Of P and 1 - P, the smaller is the more exact.
        lower = special.gammainc(a + h, x) - special.gammainc(a - h, x)
        return np.where(x < a, lower, special.gammaincc(a - h, x) - special.gammaincc(a + h, x))

    return (8 * change(step) - change(2 * step)) / (12 * step)


def _derivative_by_a(special: Any, a: Array, x: Array) -> Array:
    a, x = np.broadcast_arrays(a.astype(np.float64), x.astype(np.float64))
    result = np.where((x == 0) | ((a > 0) & (x > 0)), 0.0, np.nan)
    inside = (a > 0) & (x > 0) & np.isfinite(a + x)
    expanded = inside & (a <= _LARGEST_EXPANDED)
    methods: list[tuple[Callable[..., Any], Array]] = [
        (_by_series, expanded & (x < a + 1)),
        (_by_fraction, expanded & (x >= a + 1)),
        (_by_differences, inside & ~expanded),
    ]
    for method, chosen in methods:
        if chosen.any():
            result[chosen] = method(special, a[chosen], x[chosen])
    return result


def _lower_part(special: Any, a: Array, x: Array) -> Any:
    return np.where(x == 0, 0, np.where(a > 0, special.gammainc(a, x), np.nan))


def _upper_part(special: Any, a: Array, x: Array) -> Any:
    return np.where(a > 0, special.gammaincc(a, x), np.nan)


def _by_a(g: Tensor, a: Tensor, x: Tensor) -> Tensor:
    wide = g._dtype if g._dtype in WIDE_FLOATS else dtypes.float32
    return g * cast(IgammaGradA(cast(a, wide), cast(x, wide)), g._dtype)


def _by_x(g: Tensor, a: Tensor, x: Tensor) -> Tensor:
    return g * exp(xlogy(a - 1, x) - x - lgamma(a))


_declare = functools.partial(elementwise, inputs="a: T, x: T", output="z: T", element=None)

Igamma = _declare("Igamma", dtypes=FLOATS, kernel=from_scipy(_lower_part), gradient=[_by_a, _by_x])
Igammac = _declare(
    "Igammac",
    dtypes=FLOATS,
    kernel=from_scipy(_upper_part),
    gradient=[lambda g, a, x: _by_a(-g, a, x), lambda g, a, x: _by_x(-g, a, x)],
)
IgammaGradA = _declare(
    "IgammaGradA", dtypes=WIDE_FLOATS, kernel=from_scipy(_derivative_by_a), gradient=None
)
# Its derivative is not zero, but is not written: asking for it is an error.
IgammaGradA.gradient = None


def igamma(a: Any, x: Any, name: str | None = None) -> Tensor:
    """The lower regularised incomplete gamma function, P(a, x)."""
    return Igamma(a, x)


def igammac(a: Any, x: Any, name: str | None = None) -> Tensor:
    """The upper regularised incomplete gamma function, 1 - P(a, x)."""
    return Igammac(a, x)
