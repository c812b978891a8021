"""Results that follow from the mathematics, in cases where a shortcut would lose them."""

from math import inf, log, nan

import numpy as np
import pytest

import keenflow as tf

MODES = {
    "eager": lambda function: function,
    "traced": tf.function,
    "compiled": lambda function: tf.function(function, jit_compile=True),
}


@pytest.fixture(params=MODES.values(), ids=MODES)
def stage(request):
    return request.param


def derivative(function, position=0):
    def derived(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs[position])
            output = function(*inputs)
        return tape.gradient(output, inputs[position])

    return derived


def test_float_additions_keep_their_order(stage):
    assert stage(lambda x: (1 - x) + 1e-8)(tf.constant(1.0)).numpy() == np.float32(1e-8)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x * 0, [0, nan, nan]),
        (lambda x: 0 * x, [0, nan, nan]),
        (lambda x: x - x, [0, nan, nan]),
        (lambda x: x / x, [1, nan, nan]),
        (lambda x: 0 / x, [0, 0, nan]),
        (lambda x: x == x, [True, True, False]),
    ],
)
def test_identities_of_finite_numbers_are_not_assumed(stage, function, expected):
    np.testing.assert_array_equal(stage(function)(tf.constant([1, inf, nan])).numpy(), expected)


@pytest.mark.parametrize(
    ("order", "expected"), [(3, [0, 48]), (4, [24, 24]), (5, [0, 0]), (6, [0, 0])]
)
def test_every_derivative_of_a_power_is_finite_at_zero(stage, order, expected):
    function = tf.pow
    for _ in range(order):
        function = derivative(function)
    x = tf.constant([0.0, 2.0])
    assert stage(lambda x: function(x, 4.0))(x).numpy().tolist() == expected
    assert stage(function)(x, tf.constant(4.0)).numpy().tolist() == expected


def test_the_mixed_derivative_of_a_power_holds_at_exponent_zero(stage):
    x, y = tf.constant(4.0), tf.constant(0.0)
    assert stage(derivative(derivative(tf.pow, 0), 1))(x, y).numpy() == pytest.approx(1 / 4)
    assert stage(derivative(tf.pow, 1))(x, y).numpy() == pytest.approx(log(4))


@pytest.mark.parametrize(("rows", "other_rows"), [(1, 3), (3, 1), (3, 3), (1, 1), (1, 0)])
def test_an_unknown_size_may_be_broadcast(rows, other_rows):
    signature = [tf.TensorSpec([None, 2])] * 2
    gradient = tf.function(derivative(tf.multiply), input_signature=signature, jit_compile=True)
    found = gradient(tf.ones([rows, 2]), tf.fill([other_rows, 2], 2.0))
    assert found.numpy().tolist() == [[2 * other_rows if rows == 1 else 2] * 2] * rows
