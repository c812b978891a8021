"""Each way to differentiate, through each kind of function, away from the plain path."""

import numpy as np
import pytest

import keenflow as tf
from tests.autodiff.ways import gradient_of, tangent_of
from tests.core.fakes import BOX, CPU1, CUSTOM0
from tests.ops.test_records_on_devices import placed


def cube(x):
    return x * x * x


CUBES = {
    "custom": tf.custom_gradient(lambda x: (cube(x), lambda g: 3 * g * x * x)),
    "recomputed": tf.recompute_grad(cube),
    "cond": lambda x: tf.cond(x[0] > 0, lambda: cube(x), lambda: x),
    "loop": lambda x: tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y * x), (0, x))[1],
    "mapped": lambda x: tf.vectorized_map(cube, x),
}


def column_sums_of(f):
    def derivative(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = f(x)
        return tf.reduce_sum(tape.jacobian(y, x), 0)

    return derivative


@pytest.mark.parametrize("device", [CPU1, BOX, CUSTOM0], ids=["queued", "physical", "custom"])
@pytest.mark.parametrize("f", CUBES.values(), ids=CUBES)
@pytest.mark.parametrize("mode", [gradient_of, tangent_of, column_sums_of])
def test_first_and_second_derivatives(mode, f, device):
    with placed(device, asynchronous=device == CPU1):
        x = tf.constant([0.5, 2.0])
        for first in (mode(f), mode(tf.function(f)), tf.function(mode(f))):
            np.testing.assert_allclose(first(x), [0.75, 12])
            np.testing.assert_allclose(gradient_of(first)(x), [3, 12])
