"""`tf.autodiff.ForwardAccumulator`."""

import numpy as np

from tests.probing import attempt, differs


def _jvp(tf, f, x, tangent=1.0, **options):
    x = tf.convert_to_tensor(x)
    with tf.autodiff.ForwardAccumulator(x, tf.convert_to_tensor(tangent)) as accumulator:
        y = f(x)
    return accumulator.jvp(y, **options)


def tangents_are_computed_as_ops_run(tf):
    x, other = tf.constant(3.0), tf.constant(5.0)
    with tf.autodiff.ForwardAccumulator(x, 2.0) as accumulator:
        inside = accumulator.jvp(x * x)
        unrelated = other * other
    after = x * x
    return inside, accumulator.jvp([x, other, {"a": unrelated}, after])


def unwatched_inputs_count_as_zero(tf):
    m = tf.constant([[1.0, 2.0], [3.0, 4.0]])
    tangent = [[1.0, 0.0], [0.0, -1.0]]
    return (
        _jvp(tf, lambda x: tf.matmul(x, m), 2 * m, tangent),
        _jvp(tf, lambda x: tf.concat([m, x], 0), 2 * m, tangent),
        _jvp(tf, lambda x: x + m, 1.0),
    )


def unconnected_tangents_can_be_zeros(tf):
    def constant(x):
        return tf.ones([2])

    return (
        _jvp(tf, constant, 1.0, unconnected_gradients="zero"),
        _jvp(tf, constant, 1.0, unconnected_gradients=tf.UnconnectedGradients.NONE),
        attempt(_jvp, tf, constant, 1.0, unconnected_gradients="some"),
    )


def variables_are_primals(tf):
    w, b = tf.Variable([1.0, 2.0]), tf.Variable(3.0, trainable=False)
    staged = tf.function(lambda: w * w * b, autograph=False)
    with tf.autodiff.ForwardAccumulator([w, b], [tf.constant([1.0, 10.0]), 0.5]) as accumulator:
        results = [w, w * w * b, staged()]
    return accumulator.jvp(results)


def every_output_of_an_op_has_a_tangent(tf):
    return _jvp(tf, lambda x: tf.split(x * x, 2), [1.0, 2.0], [3.0, 4.0])


def complex_tangents_are_not_conjugated(tf):
    z, tangent = np.complex128([[1 + 2j]]), np.complex128([[3 - 1j]])
    return _jvp(tf, lambda x: [x * x, tf.matmul(x, x), tf.math.conj(x), tf.abs(x)], z, tangent)


@differs("TensorFlow ignores it eagerly, though not in a function.", (np.float32(30),) * 2)
def a_custom_gradient_gives_the_tangent(tf):
    f = tf.custom_gradient(lambda x: (x * x, lambda upstream: 5 * x * upstream))
    return _jvp(tf, f, 3.0, 2.0), _jvp(tf, tf.function(f, autograph=False), 3.0, 2.0)


def an_inner_accumulator_does_not_see_an_outer_one(tf):
    x = tf.constant(3.0)
    with (
        tf.autodiff.ForwardAccumulator(x, 1.0) as outer,
        tf.autodiff.ForwardAccumulator(x, 1.0) as inner,
    ):
        y = x * x * x
    return outer.jvp(inner.jvp(y)), inner.jvp(outer.jvp(y))


def only_a_tape_outside_the_accumulator_sees_its_tangents(tf):
    def second(order):
        x = tf.constant(3.0)
        accumulator, tape = tf.autodiff.ForwardAccumulator(x, 1.0), tf.GradientTape()
        first, last = [accumulator, tape][::order]
        with first, last:
            tape.watch(x)
            y = x * x * x
        return tape.gradient(accumulator.jvp(y), x)

    return second(1), second(-1)


def stopping_a_tape_leaves_the_accumulator_running(tf):
    x = tf.constant(3.0)
    with tf.autodiff.ForwardAccumulator(x, 1.0) as accumulator, tf.GradientTape() as tape:
        tape.watch(x)
        with tape.stop_recording():
            hidden = x * x
        y = hidden * x
    return accumulator.jvp(y), tape.gradient(y, x)


def it_can_be_entered_again_but_not_twice(tf):
    x = tf.constant(3.0)
    accumulator = tf.autodiff.ForwardAccumulator(x, 1.0)
    with accumulator:
        y = x * x
        twice = attempt(accumulator.__enter__)
    with accumulator:
        z = y * x
    return twice, accumulator.jvp(z)


def bad_primals_and_tangents(tf):
    x, make = tf.constant(1.0), tf.autodiff.ForwardAccumulator
    return {
        "repeated": attempt(make, [x, x], [1.0, 2.0]),
        "too few": attempt(make, [x, x + 1], [1.0]),
        "dtype": attempt(make, x, tf.constant(1.0, tf.float64)),
    }


def an_op_that_is_not_differentiable_gives_no_tangent(tf):
    return _jvp(tf, lambda x: [tf.stop_gradient(x), tf.floor(x)], 1.5)
