"""Eager `tf.TensorArray`: what it remembers of reads, and what that costs."""

import tracemalloc

import numpy as np
import pytest

import keenflow as tf


def test_a_scatter_lets_a_cleared_place_be_read_again():
    array = tf.TensorArray(tf.float32, 2).unstack([1.0, 2.0])
    assert [float(array.read(place)) for place in (0, 1)] == [1, 2]
    array = array.scatter([0], [5.0])
    assert float(array.read(0)) == 5
    with pytest.raises(tf.errors.InvalidArgumentError, match="cleared"):
        array.read(1)


def test_a_long_scatter_keeps_the_last_of_two_rows_and_leaves_the_old_list_alone():
    array = tf.TensorArray(tf.int32, 200).unstack(np.arange(200, dtype=np.int32))
    before = tf.TensorArray(tf.int32, flow=array.flow)
    expected = np.arange(200)
    expected[[0, 64, 199]] = -2, -3, -4
    np.testing.assert_array_equal(
        array.scatter([199, 0, 64, 199], [-1, -2, -3, -4]).stack(), expected
    )
    np.testing.assert_array_equal(before.stack(), np.arange(200))


@pytest.mark.parametrize("places", [[0, -1, 1], [0, 3, 1]])
def test_a_scatter_checks_every_place(places):
    with pytest.raises(tf.errors.OutOfRangeError):
        tf.TensorArray(tf.int32, 3).scatter(places, [1, 2, 3])


def test_a_read_does_not_copy_the_record_of_earlier_reads():
    count = 2000
    array = tf.TensorArray(tf.float32, count).unstack(np.zeros(count, np.float32))
    for place in range(count - 1):
        array.read(place)
    tracemalloc.start()
    try:
        array.read(count - 1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * count
