"""The user's NumPy error settings reach no op, however it runs."""

import numpy as np
import pytest

import keenflow as tf

EXTREMES = np.float32([3e38, 1e-45, -np.inf, np.nan, 0])
PROGRAMS = {
    "arithmetic": lambda x: x * x / x,
    "folded constants": lambda x: x + tf.constant(EXTREMES) * 1e30,
    "huge number": lambda x: x * 1e300,
    "huge attribute": lambda x: tf.nn.leaky_relu(x, 1e300),
    "narrowing": lambda x: tf.cast(x, tf.float16) * 1e10,
    "root": lambda x: x**0.5,
}


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_raising_on_every_float_error_changes_nothing(name, compiled):
    def run():
        program = tf.function(PROGRAMS[name], jit_compile=True) if compiled else PROGRAMS[name]
        return program(tf.constant(EXTREMES)).numpy()

    with np.errstate(all="raise"):
        strict = run()
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(strict, run())
