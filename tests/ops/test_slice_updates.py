"""XLA's DynamicUpdateSlice, which Keras's `slice_update` calls."""

import pytest

import keenflow as tf
from keenflow.ops.slice_updates import dynamic_update_slice


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
@pytest.mark.parametrize(
    ("start", "wanted"),
    [
        ([0, 1], [[0, 7, 8], [0, 0, 0]]),
        ([5, 2], [[0, 0, 0], [0, 7, 8]]),
        ([-1, -4], [[7, 8, 0], [0, 0, 0]]),
    ],
)
def test_the_start_moves_until_the_update_fits(wrap, start, wanted):
    found = wrap(dynamic_update_slice)(
        tf.zeros([2, 3], tf.int32), tf.constant([[7, 8]]), tf.constant(start)
    )
    assert found.numpy().tolist() == wanted


def test_an_update_that_is_too_large_is_refused():
    with pytest.raises(tf.errors.InvalidArgumentError, match="does not fit"):
        dynamic_update_slice(tf.zeros([2]), tf.ones([3]), [0])
