"""Ten times the size takes about ten times the work, which is counted in calls and not timed."""

import cProfile
import pstats

import pytest

import keenflow as tf


def saving(folder, body, **attributes):
    module = tf.Module()
    for name, value in attributes.items():
        setattr(module, name, value)
    module.f = tf.function(body, [tf.TensorSpec([])], autograph=False)
    module.f.get_concrete_function()
    return lambda: tf.saved_model.save(module, folder)


def custom_gradients(folder, size):
    @tf.custom_gradient
    def step(x):
        y = tf.exp(tf.sin(tf.cos(x)))
        return y, lambda dy: dy * y

    def body(x):
        for _ in range(size):
            x = step(x)
        return x

    return saving(folder, body)


def variables_in_a_branch(folder, size):
    weights = [tf.Variable(1.0) for _ in range(size)]

    def body(x):
        return tf.cond(x > 0, lambda: sum(x * w for w in weights), lambda: x)

    return saving(folder, body, weights=weights)


def consumers_of_a_growing_graph(folder, size):
    def grow():
        with tf.Graph().as_default():
            x = tf.compat.v1.placeholder(tf.float32)
            for _ in range(size):
                x, before = tf.sin(x), x
                assert before.consumers() == [x.op]

    return grow


def calls(work):
    profile = cProfile.Profile()
    profile.runcall(work)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize(
    "prepare", [custom_gradients, variables_in_a_branch, consumers_of_a_growing_graph]
)
def test_work_grows_as_the_size_does(prepare, tmp_path):
    prepare(tmp_path, 1)()  # Imports and caches are not counted.
    assert calls(prepare(tmp_path, 200)) < 11 * calls(prepare(tmp_path, 20))
