"""The error of the generated exp, log, tanh and others, in units in the last place."""

import numpy as np
import pytest

import keenflow as tf
from tests.jit.observing import compiling_for, natively, targets

# Function, its value in a wider type, and the most error allowed.
FUNCTIONS = {
    "exp": (tf.exp, np.exp, 1.5),
    "expm1": (tf.math.expm1, np.expm1, 2),
    "log": (tf.math.log, np.log, 1.5),
    "log1p": (tf.math.log1p, np.log1p, 2),
    "tanh": (tf.tanh, np.tanh, 3),
    "sin": (tf.sin, np.sin, 2),
    "cos": (tf.cos, np.cos, 2),
}
WIDER = {np.float32: np.float64, np.float64: np.longdouble}
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, -3.0, np.inf, -np.inf, np.nan, 1e30]


def samples(dtype):
    rng = np.random.default_rng(0)
    any_bits = np.frombuffer(rng.bytes(100_000 * np.dtype(dtype).itemsize), dtype)
    spread = [rng.uniform(-limit, limit, 50_000) for limit in (1, 4, 20, 110, 750, 1e4, 1e8)]
    quarter_turns = np.arange(1, 50_000) * (np.pi / 2)
    rest = np.concatenate([*spread, quarter_turns, 1 + spread[0] * 1e-3, SPECIAL]).astype(dtype)
    return np.concatenate([any_bits[~np.isnan(any_bits)], rest])


def assert_within(ulps, got, exact):
    rounded = exact.astype(got.dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    zero = exact == 0
    np.testing.assert_array_equal(np.signbit(got[zero]), np.signbit(rounded[zero]))
    error = np.abs(got[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))
    assert error.max() <= ulps


@pytest.mark.parametrize("target", targets())
@pytest.mark.parametrize("dtype", WIDER)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_is_a_few_units_in_the_last_place(name, dtype, target):
    if np.finfo(WIDER[dtype]).nmant <= np.finfo(dtype).nmant:
        pytest.skip("this platform has no wider float to compare with")
    function, reference, ulps = FUNCTIONS[name]
    x = samples(dtype)
    with compiling_for(target), np.errstate(all="ignore"):
        assert_within(ulps, natively(function, x), reference(x.astype(WIDER[dtype])))


@pytest.mark.parametrize("dtype", WIDER)
def test_pow_is_within_one_unit_and_has_the_special_cases_of_c(dtype):
    rng = np.random.default_rng(0)
    x = np.concatenate([SPECIAL, rng.uniform(-3, 30, 300)]).astype(dtype)
    y = np.concatenate([SPECIAL, rng.uniform(-30, 30, 100), np.arange(-20, 20)]).astype(dtype)
    x, y = (grid.ravel() for grid in np.meshgrid(x, y))
    with np.errstate(all="ignore"):
        assert_within(1, natively(tf.pow, x, y), np.power(x.astype(WIDER[dtype]), y))


@pytest.mark.parametrize("exponent", [1, 2, 3, 4, 7, 0.5, -1, 0])
def test_pow_by_a_constant_is_as_exact(exponent):
    x = samples(np.float32)
    with np.errstate(all="ignore"):
        exact = np.power(x.astype(np.float64), np.full(x.shape, float(exponent)))
        assert_within(1, natively(lambda x: x**exponent, x), exact)


def test_a_product_and_a_sum_are_rounded_separately():
    x = np.full(40, 1 + 2.0**-12, np.float32)
    expected = x * x - np.float32(1)
    assert expected[0] != np.float32(float(x[0]) ** 2 - 1)
    np.testing.assert_array_equal(natively(lambda x: x * x - 1, x), expected)
