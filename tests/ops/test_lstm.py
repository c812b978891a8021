"""BlockLSTMV2's gradient. TensorFlow's own takes the gates in the order of the first version."""

import numpy as np
import pytest

import keenflow as tf

SHAPES = {"x": (3, 2, 1), "cs_prev": (2, 2), "h_prev": (2, 2), "w": (3, 8), "b": (8,)}
SHAPES |= dict.fromkeys(["wci", "wcf", "wco"], (2,))


@pytest.mark.parametrize(("length", "peephole"), [(3, False), (3, True), (2, True), (0, True)])
def test_gradient_matches_central_differences(length, peephole):
    random = np.random.RandomState(0)
    inputs = {name: tf.constant(random.randn(*shape)) for name, shape in SHAPES.items()}

    def loss(**changed):
        given = inputs | changed
        states = tf.raw_ops.BlockLSTMV2(seq_len_max=length, use_peephole=peephole, **given)
        return tf.reduce_sum(tf.sin(states[1]) + tf.exp(states[6]))

    with tf.GradientTape() as tape:
        tape.watch(inputs)
        total = loss()
    for name, gradient in tape.gradient(total, inputs).items():
        move = random.randn(*SHAPES[name]) * 1e-6
        rise = loss(**{name: inputs[name] + move}) - loss(**{name: inputs[name] - move})
        np.testing.assert_allclose(np.vdot(gradient, move), rise / 2, 1e-6, 1e-14, err_msg=name)
