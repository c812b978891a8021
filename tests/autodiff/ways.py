"""The ways in which a gradient can be taken, all of which must agree."""

import pytest

import keenflow as tf


def gradient_of(f, make_tape=tf.GradientTape):
    """The derivative of `f` in reverse mode."""

    def derivative(x):
        with make_tape() as tape:
            tape.watch(x)
            y = f(x)
        return tape.gradient(y, x)

    return derivative


def tangent_of(f):
    """The derivative of `f` in forward mode."""

    def derivative(x):
        with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as accumulator:
            y = f(x)
        return accumulator.jvp(y)

    return derivative


def compiled(f):
    return tf.function(f, jit_compile=True)


def any_shape(f):
    return lambda x: tf.function(f, input_signature=[tf.TensorSpec(None, x.dtype)])(x)


# Each takes a transform, such as `gradient_of`, and the function to apply it to.
WAYS = {
    "eager": lambda transform, f: transform(f),
    "inside_function": lambda transform, f: tf.function(transform(f)),
    "inside_compiled": lambda transform, f: compiled(transform(f)),
    "inside_unknown_shapes": lambda transform, f: any_shape(transform(f)),
    "around_function": lambda transform, f: transform(tf.function(f)),
    "around_compiled": lambda transform, f: transform(compiled(f)),
    "around_unknown_shapes": lambda transform, f: transform(any_shape(f)),
    "around_two_functions": lambda transform, f: transform(tf.function(lambda x: compiled(f)(x))),
    "between_functions": lambda transform, f: tf.function(transform(tf.function(f))),
}
each_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
each_mode = pytest.mark.parametrize("mode", [gradient_of, tangent_of])
