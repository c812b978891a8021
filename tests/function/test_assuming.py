"""Feature columns that are compiled on the assumption that they are full give the eager results."""

import numpy as np
import pytest

import keenflow as tf
from tests.jit.observing import watching

WARM_UP = 7
TABLE = np.random.default_rng(0).integers(-9, 9, (20, 4)).astype(np.float32)


def bag(table, ids, combine=tf.sparse.segment_mean):
    """The steps of a feature column: the combined rows of a table for the ids that are not -1."""
    places = tf.where(tf.not_equal(ids, -1))
    sparse = tf.SparseTensor(places, tf.gather_nd(ids, places), tf.shape(ids, tf.int64))
    sparse, is_empty = tf.sparse.fill_empty_rows(tf.sparse.reshape(sparse, tf.shape(ids)), 0)
    distinct, numbers = tf.unique(sparse.values)
    rows = combine(tf.gather(table, distinct), numbers, sparse.indices[:, 0])
    return tf.where(is_empty[:, None], 0.0, rows)


def warmed(function, signature, *arguments):
    traced = tf.function(function, signature)
    for _ in range(WARM_UP):
        traced(*arguments)
    return traced


def numpy_ops(traced, function, *arguments):
    """The ops that a call runs on NumPy. Its results must be the eager ones."""
    with watching() as seen:
        results = traced(*arguments)
    tf.nest.map_structure(np.testing.assert_array_equal, results, function(*arguments))
    return set(seen.numpy_ops)


def column(*ids):
    return tf.constant(ids, tf.int64)[:, None]


IDS = tf.TensorSpec([None, None], tf.int64)


@pytest.mark.parametrize("held", [tf.Variable, tf.constant])
@pytest.mark.parametrize("combine", [tf.sparse.segment_sum, tf.sparse.segment_sqrt_n])
def test_a_full_column_is_native_at_every_batch_size(held, combine):
    table = held(TABLE)

    def model(ids):
        return bag(table, ids, combine)

    traced = warmed(model, [IDS], column(3, 3, 5))
    assert not numpy_ops(traced, model, column(7, 1, 7))
    for size in range(4, 9):
        ran = [numpy_ops(traced, model, column(*range(size))) for _ in range(WARM_UP)]
        assert not ran[-1]


@pytest.mark.parametrize(
    "other", [[[1], [-1], [2]], [[-1], [-1], [-1]], [[1, 1], [2, 4]], np.zeros((0, 1))]
)
def test_only_the_column_that_is_not_full_goes_back_to_the_kernels(other):
    def model(a, b):
        return bag(TABLE, a), bag(TABLE, b)

    full, other = column(3, 3, 5), tf.constant(other, tf.int64)
    traced = warmed(model, [IDS, IDS], full, full)
    for _ in range(2 * WARM_UP):
        numpy_ops(traced, model, full, other)
    with watching() as seen:
        traced(full, other)
    assert seen.numpy_ops.count("SparseSegmentMean") <= 1
    numpy_ops(traced, model, other, full)
    numpy_ops(traced, model, full, full)


def test_a_bad_id_raises_the_kernels_error_and_changes_nothing():
    def model(ids):
        return bag(TABLE, ids)

    traced = warmed(model, [IDS], column(3, 3, 5))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"indices\[1\] = 20 is not in"):
        traced(column(3, 3, 20))
    assert not numpy_ops(traced, model, column(1, 2, 3))


def test_distinct_values_that_are_seen_stay_distinct():
    def model(ids):
        distinct, numbers = tf.unique(ids)
        rows = tf.gather(TABLE, distinct)
        return tf.sparse.segment_sum(rows, numbers, tf.range(3)), rows * 2

    ids = tf.constant([4, 4, 2])
    assert "Unique" in numpy_ops(warmed(model, None, ids), model, ids)


def test_a_check_stays_before_the_loop_that_it_guards():
    def model(ids, text):
        tf.debugging.Assert(tf.not_equal(text, ""), ["no text"])
        left = tf.strings.length(text)
        # Without a text this takes a while, and its strings keep it off native code.
        while left != 1 and left > -50:
            left = tf.strings.to_number(tf.strings.as_string(left - 1), tf.int32)
        return tf.strings.as_string(bag(TABLE, ids + tf.cast(left, tf.int64)))

    traced = warmed(model, None, column(3, 3, 5), tf.constant("abc"))
    assert "Unique" not in numpy_ops(traced, model, column(1, 2, 3), tf.constant("ab"))
    with watching() as seen, pytest.raises(tf.errors.InvalidArgumentError, match="no text"):
        traced(column(1, 2, 3), tf.constant(""))
    assert "While" not in seen.numpy_ops


def test_a_function_that_writes_is_never_run_twice():
    calls = tf.Variable(0)

    def model(ids):
        calls.assign_add(1)
        return bag(TABLE, ids)

    warmed(model, [IDS], column(3, 3, 5))(column(3, -1, 5))
    assert calls.numpy() == WARM_UP + 1
