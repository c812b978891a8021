"""The error of the compiled special functions, in units in the last place.

The reference is a wider float where there is one. For float64, SciPy's own error is in the bound.
"""

import math

import numpy as np
import pytest
from scipy import special

import keenflow as tf
from keenflow.core.op import all_ops
from tests.jit.observing import compiling_for, natively, targets
from tests.jit.test_elementary import SPECIAL, WIDER, assert_within, samples

# The value in a wider type, and the most error allowed.
TRIGONOMETRIC = {
    "tan": (np.tan, 4),
    "asin": (np.arcsin, 3),
    "acos": (np.arccos, 2),
    "atan": (np.arctan, 2.5),
    "sinh": (np.sinh, 4),
    "cosh": (np.cosh, 3),
    "asinh": (np.arcsinh, 2.5),
    "acosh": (np.arccosh, 3),
    "atanh": (np.arctanh, 3),
}


def as_given(x):
    return x


def odd(function):
    """SciPy drops the sign of -0."""
    return lambda x: np.copysign(function(x), x)


def lgamma(x):
    """Near the zeros, SciPy's error is small only in absolute terms. There, Taylor's series."""
    t = x - np.round(x)
    powers = np.arange(2, 40)
    series = [0, 1 - np.euler_gamma, *((-1) ** powers * special.zetac(powers) / powers)]
    wide = t.astype(np.longdouble)
    near = np.polynomial.polynomial.polyval(wide, series) - np.where(x < 1.5, np.log1p(wide), 0)
    return np.where((x > 0.5) & (x < 2.5), near + 0, special.gammaln(x))


# The value in float64, the inputs made from the usual ones, and the most error allowed.
SPECIAL_FUNCTIONS = {
    "erf": (np.vectorize(math.erf), as_given, 2),
    "erfc": (np.vectorize(math.erfc), as_given, 7),
    "erfinv": (odd(special.erfinv), lambda x: np.append(x, np.tanh(x)), 7),
    "ndtri": (special.ndtri, lambda x: np.append(x, np.exp(-abs(x))), 8),
    "lgamma": (lgamma, lambda x: np.abs(x[np.abs(x) > 1e-300]), 8),
    "digamma": (special.psi, np.abs, 8),
    "bessel_i0e": (special.i0e, as_given, 14),
    "bessel_i1e": (odd(special.i1e), as_given, 18),
    "bessel_i0": (special.i0, lambda x: x[~(np.abs(x) > 700)], 14),
    "bessel_i1": (odd(special.i1), lambda x: x[~(np.abs(x) > 700)], 18),
}


def wider(dtype):
    if np.finfo(WIDER[dtype]).nmant <= np.finfo(dtype).nmant:
        pytest.skip("this platform has no wider float to compare with")
    return WIDER[dtype]


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("dtype", WIDER)
@pytest.mark.parametrize("name", TRIGONOMETRIC)
def test_trigonometric_error(name, dtype):
    reference, ulps = TRIGONOMETRIC[name]
    x = samples(dtype)[::3]
    x = np.append(x, dtype(SPECIAL))
    assert_within(ulps, natively(getattr(tf, name), x), reference(x.astype(wider(dtype))))


@pytest.mark.parametrize("dtype", WIDER)
def test_atan2_error_and_the_special_cases_of_c(dtype):
    line = np.append(samples(dtype)[::1500], dtype(SPECIAL))
    y, x = (grid.ravel() for grid in np.meshgrid(line, line))
    assert_within(3, natively(tf.atan2, y, x), np.arctan2(y.astype(wider(dtype)), x))


@pytest.mark.parametrize("dtype", WIDER)
@pytest.mark.parametrize("name", SPECIAL_FUNCTIONS)
def test_special_function_error(name, dtype):
    reference, inputs, ulps = SPECIAL_FUNCTIONS[name]
    x = inputs(np.append(samples(dtype)[::3], dtype(SPECIAL)))
    assert_within(ulps, natively(getattr(tf.math, name), x), reference(x.astype(np.float64)))


@pytest.mark.parametrize("target", targets())
@pytest.mark.parametrize("dtype", WIDER)
def test_erfc_keeps_its_digits_far_out_with_and_without_fused_products(dtype, target):
    reference, _, ulps = SPECIAL_FUNCTIONS["erfc"]
    x = np.linspace(-5, 28, 100_001).astype(dtype)
    with compiling_for(target):
        assert_within(ulps, natively(tf.math.erfc, x), reference(x.astype(np.float64)))
        assert natively(tf.math.erfc, dtype([0, -np.inf, np.inf])).tolist() == [1, 2, 0]


@pytest.mark.parametrize("dtype", WIDER)
@pytest.mark.parametrize(("name", "exact"), [("lgamma", special.gammaln), ("digamma", special.psi)])
def test_below_zero_the_error_is_small_beside_the_terms_that_cancel(name, exact, dtype):
    x = -(np.arange(1, 4000) / 64).astype(dtype)
    bound = 40 * np.finfo(dtype).eps
    got = natively(getattr(tf.math, name), x)
    np.testing.assert_allclose(got, exact(x.astype(np.float64)), rtol=bound, atol=bound)


@pytest.mark.parametrize(("name", "ulps"), [("erf", 6), ("erfc", 1)])
def test_the_eager_error_functions_of_many_elements(name, ulps):
    x = samples(np.float32)
    exact = getattr(special, name)(x.astype(np.float64))
    assert_within(ulps, all_ops()[name.title()].kernel(x), exact)


@pytest.mark.parametrize("dtype", WIDER)
def test_nextafter_is_exact(dtype):
    info = np.finfo(dtype)
    powers = np.ldexp(dtype(1), np.arange(info.minexp - info.nmant, info.maxexp))
    x = np.concatenate([samples(dtype)[::5], powers, np.nextafter(powers, 0), [info.max], SPECIAL])
    x = np.append(x, -x).astype(dtype)[:, None]
    toward = dtype([np.inf, -np.inf, 0.0, -0.0, 1, np.nan])
    got, exact = natively(tf.math.nextafter, x, toward), np.nextafter(x, toward)
    np.testing.assert_array_equal(got, exact)
    np.testing.assert_array_equal(np.signbit(got[exact == 0]), np.signbit(exact[exact == 0]))
