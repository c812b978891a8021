"""The gamma function's logarithm and derivatives, and the zeta and beta functions."""

import math
from typing import Any

import numpy as np

from keenflow.core import dtypes, fastpath, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import WIDE_FLOATS
from keenflow.core.errors import invalid
from keenflow.core.fastpath import Unary
from keenflow.core.lowering import Builder, Term
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import fitted
from keenflow.ops.cast import cast
from keenflow.ops.formulas import from_scipy, function_of_one, polynomial
from keenflow.ops.guarded import xlog1py, xlogy
from keenflow.ops.kinds import elementwise
from keenflow.ops.reduce import reduce_sum
from keenflow.ops.transcendental import exp

# The positive zero of digamma, as a float32 number and the rest.
_ROOT, _ROOT_REST = 1.4616321325302124, 1.2438149938912659542e-08
# From here on, Stirling's series serves.
_STIRLING_FROM = 6.5


def _lower_lgamma(m: Builder, x: Term) -> Term:
    reflected = x < -0.5
    y = m.select(reflected, -x, x)
    # Whole steps lead from y to 2 + t, and multiply or divide the gamma function by `factor`.
    nearest = m.round(y)
    t = y - nearest
    factor = m.select(nearest < 1, m.abs(y + y * y), m.select(nearest < 2, y, 1))
    for step in range(1, int(_STIRLING_FROM) - 1):
        factor = m.select(nearest >= step + 2, factor * (y - step), factor)
    logarithm = m.log(m.select(y < _STIRLING_FROM, factor, y))
    near = t * polynomial(fitted.LGAMMA, t) + m.select(nearest < 2, -logarithm, logarithm)
    rest = polynomial(fitted.STIRLING, 1 / (y * y)) / y + (math.log(2 * math.pi) - 1) / 2
    direct = m.select(y < _STIRLING_FROM, near, (y - 0.5) * (logarithm - 1) + rest)
    mirrored = m.log(math.pi / m.abs(y * m.sin(t * math.pi))) - direct
    is_pole = (x <= 0) & m.equal(y, nearest)
    return m.select(is_pole, math.inf, m.select(reflected, mirrored, direct))


def _lower_digamma(m: Builder, x: Term) -> Term:
    y = m.select(x < 0, 1 - x, m.abs(x))
    inverse = 1 / y
    # Below 1, one step up.
    stepped = m.select(y < 1, y + 1, y)
    from_root = m.select(y < 1, y - (_ROOT - 1), y - _ROOT) - _ROOT_REST
    near = from_root * polynomial(fitted.DIGAMMA, stepped) / stepped - m.select(y < 1, inverse, 0)
    far = m.log(y) - inverse * polynomial(fitted.DIGAMMA_TAIL, inverse)
    direct = m.select(y < 2, near, far)
    turn = (x - m.round(x)) * math.pi
    mirrored = m.select(m.equal(turn, 0), math.nan, direct - m.cos(turn) * math.pi / m.sin(turn))
    return m.select(x < 0, mirrored, direct)


def _lgamma(special: Any, x: Array) -> Any:
    result = special.gammaln(x)
    return np.where(x == -np.inf, np.inf, result)


def _trigamma(x: Tensor) -> Tensor:
    wide = x if x._dtype in WIDE_FLOATS else cast(x, dtypes.float32)
    return cast(polygamma(to_tensor(1, wide._dtype), wide), x._dtype)


def _zeta(special: Any, x: Array, q: Array) -> Any:
    # At a pole, the two sides agree only if the power is even.
    undefined = (q <= 0) & (q == np.floor(q)) & (x % 2 != 0) & (x != 1)
    result = np.where(undefined, np.nan, special.zeta(x, q))
    # Under a huge power only the first term counts, and SciPy's expansion gives NaN.
    return np.where((x > 1e4) & (q > 0), q**-x, result)


def _polygamma(special: Any, order: Array, x: Array) -> Any:
    order, x = order.astype(np.float64), x.astype(np.float64)
    factor = np.where(order % 2, 1, -1) * special.gamma(order + 1)
    result = factor * _zeta(special, order + 1, x)
    if not order.all():
        result = np.where(order == 0, special.psi(x + 0), result)
    return np.where((order < 0) | (order != np.floor(order)), np.nan, result)


def _betainc(special: Any, a: Array, b: Array, x: Array) -> Any:
    given = {array.shape for array in (a, b, x)} - {()}
    if len(given) > 1:
        listed = " and ".join(map(shapes.show, sorted(given)))
        raise invalid(f"a, b and x must be scalars or have one shape, not {listed}")
    return special.betainc(a, b, x)


def _beta_density(g: Tensor, a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    log_beta = lgamma(a) + lgamma(b) - lgamma(a + b)
    return g * exp(xlogy(a - 1, x) + xlog1py(b - 1, -x) - log_beta)


Lgamma = function_of_one("Lgamma", from_scipy(_lgamma), _lower_lgamma, lambda g, x: g * digamma(x))
Digamma = function_of_one(
    "Digamma",
    # Adding zero drops the sign of -0.
    from_scipy(lambda special, x: special.psi(x + 0)),
    _lower_digamma,
    lambda g, x: g * _trigamma(x),
)
Polygamma = elementwise(
    "Polygamma",
    "a: T, x: T",
    output="z: T",
    dtypes=WIDE_FLOATS,
    kernel=from_scipy(_polygamma),
    element=None,
    gradient=[None, lambda g, a, x: g * polygamma(a + 1, x)],
)
Zeta = elementwise(
    "Zeta",
    "x: T, q: T",
    output="z: T",
    dtypes=WIDE_FLOATS,
    kernel=from_scipy(_zeta),
    element=None,
    gradient=[None, lambda g, x, q: -g * x * zeta(x + 1, q)],
)
Betainc = elementwise(
    "Betainc",
    "a: T, b: T, x: T",
    output="z: T",
    dtypes=WIDE_FLOATS,
    kernel=from_scipy(_betainc),
    element=None,
    gradient=[None, None, _beta_density],
)
# Rows that are scalars would no longer be, beside rows that are not.
Betainc.batch = None

lgamma: Unary = fastpath.unary(Lgamma)
digamma: Unary = fastpath.unary(Digamma)


def polygamma(a: Any, x: Any, name: str | None = None) -> Tensor:
    """The derivative of order `a` of `digamma`, at `x`."""
    return Polygamma(a, x)


def zeta(x: Any, q: Any, name: str | None = None) -> Tensor:
    """Hurwitz's zeta function: the sum of `(q + n) ** -x` over n from 0."""
    return Zeta(x, q)


def betainc(a: Any, b: Any, x: Any, name: str | None = None) -> Tensor:
    """The regularised incomplete beta function."""
    return Betainc(a, b, x)


def lbeta(x: Any, name: str | None = None) -> Tensor:
    """The logarithm of the magnitude of the beta function of the vectors along the last axis."""
    x = to_tensor(x)
    return reduce_sum(lgamma(x), -1) - lgamma(reduce_sum(x, -1))
