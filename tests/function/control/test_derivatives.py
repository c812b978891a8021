"""Derivatives through traced control flow, held to central differences of the eager values."""

import numpy as np
import pytest

import keenflow as tf
from tests.function.control.probes.control_flow import _programs

X = np.float64([0.5, -0.8, 1.1])
DIRECTION = np.float64([0.3, 1.0, -0.6])


def _through_optional(x):
    def turn(i, held):
        return i + 1, tf.experimental.Optional.from_value(held.get_value() * x)

    start = tf.experimental.Optional.from_value(x)
    return tf.while_loop(lambda i, _: i < 2, turn, (0, start))[1].get_value()


def _through_python(x):
    def row(y):
        return tf.reshape(tf.py_function(lambda a, b: tf.sin(a * b), [y, x], x.dtype), [3])

    return tf.map_fn(row, x)


@tf.custom_gradient
def _cube(x):
    return x**3, lambda g: 3 * x * x * g


PROGRAMS = _programs(tf) | {
    "optional": _through_optional,
    "py_function": _through_python,
    "custom gradient": lambda x: tf.foldl(lambda a, y: _cube(tf.tanh(a)) * y + x, x, x),
}
programs = pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)


def total(program):
    return lambda x: tf.reduce_sum(tf.sin(program(x)))


def slope(function, x=X, direction=DIRECTION, step=1e-5):
    ahead, behind = [function(tf.constant(x + s * direction)) for s in (step, -step)]
    return (np.asarray(ahead) - np.asarray(behind)) / (2 * step)


def along(function):
    def derivative(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return tf.reduce_sum(tape.gradient(y, x) * DIRECTION)

    return derivative


def forward(function):
    def derivative(x):
        with tf.autodiff.ForwardAccumulator(x, tf.constant(DIRECTION)) as accumulator:
            y = function(x)
        return accumulator.jvp(y)

    return derivative


def check(function, expected):
    np.testing.assert_allclose(function(tf.constant(X)), expected, rtol=1e-5, atol=1e-6)


@programs
def test_second_order(program):
    f = total(program)
    expected = slope(lambda x: slope(f, x.numpy(), step=1e-4), step=1e-4)
    check(tf.function(along(along(f))), expected)
    check(along(along(tf.function(f))), expected)
    check(tf.function(forward(along(f))), expected)


@programs
def test_forward_mode(program):
    check(tf.function(forward(program)), slope(program))
    check(forward(tf.function(program)), slope(program))


@programs
def test_jacobian(program):
    def jacobian(function):
        def run(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = function(x)
            return tape.jacobian(y, x)

        return run

    expected = np.stack([slope(program, direction=row) for row in np.eye(3)], -1)
    check(tf.function(jacobian(program)), expected)
    check(jacobian(tf.function(program)), expected)


@pytest.mark.parametrize("name", PROGRAMS)
def test_vectorized(name):
    program = PROGRAMS[name]
    expected = [program(tf.constant(x)) for x in (X, X / 2)]
    check(lambda x: tf.vectorized_map(program, tf.stack([x, x / 2]), warn=False), expected)


def test_map_fn_without_back_prop_takes_sparse_rows():
    values = tf.constant([1.0, 2.0, 3.0])
    with tf.GradientTape() as tape:
        tape.watch(values)
        rows = tf.SparseTensor([[0, 0], [0, 1], [1, 0]], values, [2, 2])
        doubled = tf.map_fn(lambda row: row * 2, rows, back_prop=False)
    assert tf.sparse.to_dense(doubled).numpy().tolist() == [[2, 4], [6, 0]]
    assert tape.gradient(doubled.values, values) is None
