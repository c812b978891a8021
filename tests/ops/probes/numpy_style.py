"""`tf.experimental.numpy`."""

import numpy as np

from tests.probing import attempt


def select_takes_the_first_that_holds(tf):
    x = tf.range(6.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.experimental.numpy.select([x < 2, x < 4], [x * 3, x * x], -1)
    broadcast = tf.experimental.numpy.select([[[1], [0]]], [x], x[::-1])
    return y, tape.gradient(y, x), broadcast


def select_promotes(tf):
    choices = {
        "int8": np.int8([1, 2]),
        "int32": tf.constant([1, 2]),
        "float16": tf.constant([1, 2], tf.float16),
        "bool": np.array([True, False]),
        "ints": [1, 2],
        "floats": [1.0, 2.0],
    }
    return {
        f"{name} {position}": tf.experimental.numpy.select([[True, False]], [choice], default)
        for name, choice in choices.items()
        for position, default in enumerate([False, 3, 0.1, tf.constant(1.5), np.int16(7)])
    }


def select_needs_pairs(tf):
    select = tf.experimental.numpy.select
    return attempt(select, [], []), attempt(select, [[True]], [[1], [2]])
