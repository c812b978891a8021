"""Values that the mathematics gives, where TensorFlow's answers are wrong or out of reach."""

import itertools
import math

import numpy as np
import pytest
from scipy import integrate, special

import keenflow as tf

WAYS = pytest.mark.parametrize(
    "run", [lambda f: f, tf.function(jit_compile=True)], ids=["eager", "compiled"]
)


def gradient_of(function):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return tape.gradient(y, x)

    return gradient


@WAYS
def test_the_gradient_of_a_complex_product_is_conjugated(run):
    """TensorFlow issue 12514. The cofactors of the first input are real, so the second tells."""
    gradient = run(gradient_of(tf.reduce_prod))
    np.testing.assert_array_equal(gradient(tf.constant([1j, 2j, 3j])), [-6, -3, -2])
    np.testing.assert_array_equal(gradient(tf.constant([1j, 2, 3])), [6, -3j, -2j])


@WAYS
@pytest.mark.parametrize(
    "product",
    [tf.math.segment_prod, lambda x, ids: tf.math.unsorted_segment_prod(x, ids, 2)],
    ids=["sorted", "unsorted"],
)
def test_the_gradient_of_a_complex_segment_product_is_conjugated(run, product):
    gradient = run(gradient_of(lambda x: product(x, [0, 0, 1, 1])))
    np.testing.assert_allclose(
        gradient(tf.constant([1 + 2j, 3 + 1j, 0, 1j])), [3 - 1j, 1 - 2j, -1j, 0]
    )


@WAYS
@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_second_derivatives_of_a_running_product_at_any_zeros(run, exclusive, reverse):
    rows = np.array(list(itertools.product([0, 1], repeat=4))) * [2.0, 3.0, -5.0, 7.0]
    weights, direction = np.array([1.0, 2.0, 4.0, 8.0]), np.array([1.0, 10.0, 100.0, 1000.0])
    exact = np.zeros_like(rows)
    for last in range(4):
        factors = set(range(last, 4) if reverse else range(last + 1))
        factors -= {last} if exclusive else set()
        for i, j in itertools.permutations(factors, 2):
            exact[:, i] += weights[last] * direction[j] * rows[:, list(factors - {i, j})].prod(1)
    first = gradient_of(lambda x: tf.math.cumprod(x, 1, exclusive, reverse) * weights)
    second = run(gradient_of(lambda x: first(x) * direction))
    np.testing.assert_allclose(second(tf.constant(rows)), exact, rtol=1e-12, atol=1e-9)


@WAYS
@pytest.mark.parametrize("name", ["bessel_i1", "bessel_i1e", "bessel_j1"])
def test_a_bessel_function_of_order_one_has_slope_one_half_at_zero(run, name):
    assert run(gradient_of(getattr(tf.math.special, name)))(tf.constant(0.0)) == 0.5


@pytest.mark.parametrize("a", [0.01, 0.7, 3.0, 45.5, 900.0, 2e4])
@pytest.mark.parametrize("deviations", [-0.05, 0.3, 3.0, 12.0])
def test_the_derivative_of_igamma_by_a_is_its_integral(a, deviations):
    x = a + deviations * math.sqrt(a)

    def integrand(t):
        density = math.exp((a - 1) * math.log(t) - t - math.lgamma(a))
        return density * (special.psi(a) - math.log(t))

    exact = integrate.quad(integrand, x, x + 60 + 20 * math.sqrt(a), epsabs=0, epsrel=1e-10)[0]
    got = gradient_of(lambda a: tf.math.igamma(a, np.float64(x)))(tf.constant(a, tf.float64))
    np.testing.assert_allclose(got, exact, rtol=1e-8)


def test_a_running_logsumexp_has_an_exact_gradient_across_a_wide_range():
    x = np.float32([-np.inf, -300, 0, 1, 300])
    weights = np.float32([1, 2, -3, 0, 1e-3])
    got = gradient_of(lambda x: tf.math.cumulative_logsumexp(x) * weights)(tf.constant(x))
    np.testing.assert_allclose(got, [0, 2, -3, 0, 1e-3], rtol=1e-4, atol=1e-9)


def test_outside_their_domain_bessel_functions_are_nan():
    functions = (tf.math.special.bessel_k0, tf.math.special.bessel_y1)
    assert all(np.isnan(function(-1.0)) for function in functions)


def test_a_failed_assertion_stops_compiled_code_before_later_writes():
    v = tf.Variable(0.0)

    @tf.function(jit_compile=True)
    def step(x):
        tf.debugging.assert_positive(x, "the step")
        v.assign_add(x)

    step(tf.constant(2.0))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"the step.*-1"):
        step(tf.constant(-1.0))
    assert v.numpy() == 2


@WAYS
def test_a_sparse_segment_mean_of_halves_is_finite_where_their_sum_is_not(run):
    def both(x):
        picks = [2, 0, 0, 2], [0, 0, 0, 0]
        return tf.sparse.segment_mean(x, *picks), tf.sparse.segment_sqrt_n(x, *picks)

    mean, by_root = run(both)(tf.constant([2**14, 1, 2**15], tf.float16))
    assert mean.dtype == by_root.dtype == tf.float16
    assert (mean.numpy().tolist(), by_root.numpy().tolist()) == ([3 * 2**13], [3 * 2**14])


@pytest.mark.parametrize("dtype", [tf.int32, tf.uint8])
def test_the_least_integer_is_among_the_least_k(dtype):
    values, places = tf.math.approx_min_k(tf.constant([3, dtype.min, 2, 1], dtype), 2)
    assert (values.numpy().tolist(), places.numpy().tolist()) == ([dtype.min, 1], [1, 3])


def test_an_approximate_top_k_names_an_axis_that_is_out_of_range():
    with pytest.raises(ValueError, match=r"not in the range \[-1, 1\)"):
        tf.math.approx_max_k([3.0, 1.0], 1, reduction_dimension=3)


@WAYS
@pytest.mark.parametrize(
    "holding",
    [
        lambda x: tf.IndexedSlices(x, tf.constant([0, 2])),
        lambda x: tf.SparseTensor([[0], [2]], x, [3]),
        lambda x: tf.RaggedTensor.from_row_lengths(x, [2, 0]),
    ],
    ids=["slices", "sparse", "ragged"],
)
def test_stopping_a_gradient_keeps_a_composite_as_it_is(run, holding):
    def product(x):
        stopped = tf.stop_gradient(holding(x))
        assert type(stopped) is type(holding(x))
        return x * stopped.values

    np.testing.assert_array_equal(run(gradient_of(product))(tf.constant([2.0, 3.0])), [2, 3])
