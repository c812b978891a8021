"""A tape belongs to its thread, though what it watches may be shared."""

import functools

import pytest

import keenflow as tf
from tests.threads import together


def _cubic(x, v):
    return x * v * v * v


@pytest.mark.parametrize(
    "model", [_cubic, tf.function(_cubic, jit_compile=True)], ids=["eager", "compiled"]
)
def test_tapes_on_the_same_sources_do_not_disturb_each_other(model):
    x, v = tf.constant(5.0), tf.Variable(2.0)

    def differentiate(scale):
        found = set()
        for _ in range(150):
            with tf.GradientTape() as outer:
                with tf.GradientTape() as inner:
                    inner.watch(x)
                    y = model(x, v) * scale
                by_x, by_v = inner.gradient(y, [x, v])
            found.add((float(by_x), float(by_v), float(outer.gradient(by_v, v))))
        return found

    scales = [1, 2, 3, 4]
    found = together(*[functools.partial(differentiate, scale) for scale in scales])
    assert found == [{(8 * scale, 60 * scale, 60 * scale)} for scale in scales]


def test_a_tape_does_not_see_other_threads():
    v, w = tf.Variable(2.0), tf.Variable(3.0)
    with tf.GradientTape() as tape:
        square = v * v
        (elsewhere,) = together(lambda: square * w)
        y = elsewhere * v
    assert tape.gradient(y, v).numpy() == 12
    assert [variable is v for variable in tape.watched_variables()] == [True]


def test_another_thread_can_take_the_gradient():
    v = tf.Variable(3.0)
    with tf.GradientTape(persistent=True) as tape:
        y = tf.multiply(*tf.unstack(tf.stack([v, v * v, v]))[:2])
    found = together(*[lambda: {float(tape.gradient(y, v)) for _ in range(100)}] * 3)
    assert found == [{27}] * 3
