"""Symbolic sizes follow Python's integers, and tie code to no more sizes than they must."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import keenflow as tf
from keenflow.jit.extents import Scope, at, may_be_positive, same
from tests.jit.observing import watching

OPERATORS = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]
STEPS = st.tuples(st.sampled_from(OPERATORS), st.integers(-9, 9) | st.sampled_from("ab"))
SIZES = st.tuples(st.integers(2, 500), st.integers(2, 500))


def computed(steps, a, b):
    result = a
    for apply, operand in steps:
        result = apply(result, {"a": a, "b": b}.get(operand, operand) or 1)
    return result


@settings(max_examples=500)
@given(st.lists(STEPS, max_size=7), SIZES, SIZES)
def test_arithmetic_is_that_of_integers_at_any_values(steps, hints, values):
    scope = Scope()
    size = computed(steps, *map(scope.symbol, hints))
    assert at(size, values) == computed(steps, *values)


def test_repeated_halving_is_one_division():
    size = start = Scope().symbol(100)
    for _ in range(5):
        size = (size + 1) // 2
    assert same(size, (start + 31) // 32)


@pytest.mark.parametrize("hint", [64, 65])
def test_a_size_that_is_sometimes_positive_adds_no_guard(hint):
    scope = Scope()
    size = scope.symbol(hint)
    assert may_be_positive(size // 8 % 2)
    assert not may_be_positive(size // 2 * 2 - size)
    assert all(scope.admits([value]) for value in range(2, 200))


def test_a_size_that_is_positive_only_far_away_is_guarded():
    scope = Scope()
    assert not may_be_positive(scope.symbol(10) - 10**6)
    assert not scope.admits([10**6 + 1])


@pytest.mark.parametrize(("taps", "stride"), [(3, 2), (6, 2), (4, 3)])
def test_one_compilation_serves_a_strided_gradient_at_every_remainder(taps, stride):
    rng = np.random.default_rng(0)
    w = tf.constant(rng.normal(size=(taps, taps, 16, 16)))

    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.square(tf.nn.conv2d(x, w, stride, "SAME"))
        return tape.gradient(loss, x)

    function = tf.function(gradient, [tf.TensorSpec([2, None, None, 16], tf.float64)])
    images = [tf.constant(rng.normal(size=(2, 14 + n, 30 - n // 2, 16))) for n in range(9)]
    with watching() as seen:
        results = [function(image) for image in images[:3]]
        seen.numpy_ops.clear()
        results += map(function, images[3:])
    assert (len(seen.compiled), seen.numpy_ops) == (1, [])
    for image, result in zip(images, results, strict=True):
        np.testing.assert_allclose(result, gradient(image), rtol=1e-9, atol=1e-9, strict=True)


def test_one_compilation_serves_a_strided_network_at_odd_and_even_sizes():
    rng = np.random.default_rng(0)
    filters = [tf.constant(rng.normal(size=(3, 3, 6, 6))) for _ in range(2)]

    def network(x):
        for w in filters:
            x = tf.nn.max_pool2d(tf.nn.conv2d(x, w, 2, "SAME"), 3, 2, "SAME")
        return x

    function = tf.function(network, [tf.TensorSpec([1, None, None, 6], tf.float64)])
    images = [tf.constant(rng.normal(size=(1, 40 + n, 70 - n // 2, 6))) for n in range(20)]
    with watching() as seen:
        results = [function(image) for image in images[:3]]
        seen.numpy_ops.clear()
        results += map(function, images[3:])
    assert (len(seen.compiled), seen.numpy_ops) == (1, [])
    for image, result in zip(images, results, strict=True):
        np.testing.assert_allclose(result, network(image), rtol=1e-9, strict=True)


def test_one_compilation_serves_short_windows_and_means_at_odd_and_even_sizes():
    rng = np.random.default_rng(0)
    w = tf.constant(rng.normal(size=(1, 1, 6, 6)))

    def network(x):
        return tf.nn.avg_pool2d(tf.nn.conv2d(x, w, 2, "SAME"), 2, 2, "SAME")

    function = tf.function(network, [tf.TensorSpec([1, None, None, 6], tf.float64)])
    images = [tf.constant(rng.normal(size=(1, 10 + n, 30 - n // 2, 6))) for n in range(12)]
    with watching() as seen:
        results = [function(image) for image in images[:3]]
        seen.numpy_ops.clear()
        results += map(function, images[3:])
    assert (len(seen.compiled), seen.numpy_ops) == (1, [])
    for image, result in zip(images, results, strict=True):
        np.testing.assert_allclose(result, network(image), rtol=1e-9, strict=True)
