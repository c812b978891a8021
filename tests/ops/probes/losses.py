"""Losses and reductions where one op's record does not reach: composites and Python arguments."""

from math import inf, nan

import numpy as np

from tests.probing import attempt, differs


def _derivatives(tf, function, x, order):
    """The value, then the gradient of each result's sum in turn."""
    if not order:
        return [function(x)]
    with tf.GradientTape() as tape:
        tape.watch(x)
        lower = _derivatives(tf, function, x, order - 1)
    return [*lower, tape.gradient(lower[-1], x)]


def sigmoid_cross_entropy_and_its_derivatives(tf):
    loss = tf.nn.sigmoid_cross_entropy_with_logits
    labels, logits = tf.constant([0.0, 0.3, 1.0, 0.5, 1.0]), tf.constant([-3, 0.0, 0.0, 2, -90])
    return (
        _derivatives(tf, lambda x: loss(labels, x), logits, 2),
        _derivatives(tf, lambda x: loss(x, logits), labels, 1),
    )


def sigmoid_cross_entropy_at_the_edges(tf):
    loss = tf.nn.sigmoid_cross_entropy_with_logits
    return {
        "sure and right": loss([1.0, 0.0], [20.0, -21.0]),
        "not finite": loss([1.0, 1.0, 1.0], [nan, inf, -inf]),
        "half": loss(np.float16([0, 1]), np.float16([0.5, 2])),
        "unequal shapes": attempt(loss, [1.0], [1.0, 2.0]),
        "unequal dtypes": attempt(loss, tf.constant([1]), [1.0]),
        "no logits": attempt(loss, [1.0]),
    }


def kinds_of_axis(tf):
    x = tf.constant([[1.0, 2.0], [3.0, 5.0]])
    axes = [range(2), (), np.int64(1), np.array([0]), [np.int32(1)], [tf.constant(0)], [[0, 1]]]
    axes += [tf.Variable(1), "0", [0.0], tf.constant(0.0)]
    return [attempt(tf.reduce_sum, x, axis) for axis in axes]


def kinds_of_flag(tf):
    x = tf.constant([[1.0, 2.0], [3.0, 5.0]])
    return {
        repr(flag): [attempt(tf.reduce_sum, x, 0, flag), attempt(tf.matmul, x, x, flag)]
        for flag in (None, True, 1, 0)
    }


def python_values_as_inputs(tf):
    return [
        tf.reduce_sum([1, 2]),
        tf.reduce_mean([tf.constant(1.0), 2.0]),
        tf.reduce_any([False, True]),
        attempt(tf.reduce_all, [1]),
        tf.argmax([1, 3, 2]),
        tf.matmul([[1, 2]], [[3], [4]]),
        attempt(tf.matmul, [[1, 2]], tf.ones((2, 2))),
        tf.nn.softmax([0.0, 1.0]),
    ]


@differs("TensorFlow's search starts from the least finite float, not from -inf.", np.int64(1))
def argmax_finds_the_least_finite_float(tf):
    return tf.argmax(np.float32([-inf, np.finfo(np.float32).min]))


@differs("TensorFlow's gradient of a cumulative product drops zeros.", np.float32([2, 2, 2]))
def third_derivative_of_a_product_of_zeros(tf):
    return _derivatives(tf, tf.reduce_prod, tf.zeros(3), 3)[-1]


@differs(
    "A kernel that TensorFlow lacks for a dtype may be there.",
    [np.uint8([[6]]), np.int64([[1]])],
)
def dtypes_without_a_kernel_in_tensorflow(tf):
    product = attempt(tf.matmul, np.uint8([[2]]), np.uint8([[3]]))
    return [product, attempt(tf.where, np.float16([0, 1]))]


def rounding_a_complex_number(tf):
    return tf.round(1.5j)
