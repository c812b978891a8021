"""What follows an op whose result's shape depends on data is compiled too."""

import numpy as np
import pytest

import keenflow as tf
from tests.jit.observing import watching

WEIGHTS = np.random.default_rng(0).normal(size=(5, 3))


def rows_with(count, total=12):
    """Rows of which `count` start with a positive number."""
    rows = np.random.default_rng(count).normal(size=(total, 5))
    rows[:, 0] = np.where(np.arange(total) < count, 1, -1) * abs(rows[:, 0])
    return tf.constant(rows)


def positive(x):
    return tf.boolean_mask(x, x[:, 0] > 0)


def layer(x):
    return tf.nn.softmax(tf.tanh(positive(x) @ WEIGHTS) * 2)


def two_masks(x):
    y = tf.exp(positive(x)) * 2 + 1
    return tf.reduce_sum(tf.boolean_mask(y, y[:, 0] > 3) * 3 - 1, 0)


def size_from_before_the_mask(x):
    width = tf.shape(x)[1]
    return tf.reshape(tf.tanh(positive(x)) + 1, [-1, 1, width]) * 2


def size_from_an_earlier_part(x):
    kept = positive(x)
    count = tf.shape(kept)[0]
    order = tf.where(kept[:, 0] * 2 > 0)
    return tf.reshape(tf.cast(order, x.dtype) * 2, [count]) + tf.ones([count], x.dtype)


def slice_by_data(x):
    return tf.tanh(x[: tf.reduce_sum(tf.cast(x[:, 0] > 0, tf.int32))] @ WEIGHTS) * 2


def loop_over_the_kept_rows(x):
    return tf.scan(lambda total, row: tf.tanh(total + row), positive(x) * 2, x[0]) * 2


@pytest.mark.parametrize("signature", [None, [tf.TensorSpec([None, None], tf.float64)]])
@pytest.mark.parametrize(
    ("program", "on_numpy"),
    [
        (layer, {"Where"}),
        (two_masks, {"Where"}),
        (size_from_before_the_mask, {"Where"}),
        (size_from_an_earlier_part, {"Where"}),
        (slice_by_data, {"StridedSlice"}),
        (loop_over_the_kept_rows, {"Where"}),
    ],
)
def test_the_rest_is_native_and_general_in_the_size(program, on_numpy, signature):
    function = tf.function(program, signature)
    for _ in range(3):
        function(rows_with(7))
    with watching() as seen:
        results = {count: function(rows_with(count)) for count in range(2, 13)}
    assert (seen.compiled, set(seen.numpy_ops)) == ([], on_numpy)
    for count, result in results.items():
        np.testing.assert_allclose(result, program(rows_with(count)), rtol=1e-12, strict=True)


@pytest.mark.parametrize("program", [layer, two_masks, size_from_an_earlier_part, slice_by_data])
@pytest.mark.parametrize("jit_compile", [None, True])
def test_any_count_and_any_batch_size_match_eager_execution(program, jit_compile):
    function = tf.function(program, jit_compile=jit_compile)
    for count, total in [(0, 4), (1, 4), (5, 5), (3, 9), (0, 7), (1, 1), (2, 6)] * 3:
        x = rows_with(count, total)
        np.testing.assert_allclose(function(x), program(x), rtol=1e-12, strict=True)


def test_a_masked_training_step_matches_eager_execution():
    def step(w, x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(positive(tf.tanh(x) * 2) @ w - 1))
        w.assign_sub(0.1 * tape.gradient(loss, w))
        return loss

    ours, eager, function = tf.Variable(WEIGHTS), tf.Variable(WEIGHTS), tf.function(step)
    for count in [4, 7, 9, 3, 1, 12, 5]:
        x = rows_with(count)
        np.testing.assert_allclose(function(ours, x), step(eager, x), rtol=1e-12)
    np.testing.assert_allclose(ours, eager, rtol=1e-12)


def test_an_error_in_a_part_keeps_the_effects_before_it_and_none_after():
    before, within, after = (tf.Variable(0) for _ in range(3))

    @tf.function(jit_compile=True)
    def pick(x, index):
        before.assign_add(1)
        kept = positive(x) * 2
        within.assign_add(1)
        row = tf.gather(kept, index)
        after.assign_add(1)
        return row

    np.testing.assert_array_equal(pick(rows_with(6), tf.constant(4)), rows_with(6)[4] * 2)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"4 is not in \[0, 3\)"):
        pick(rows_with(3), tf.constant(4))
    assert [int(v) for v in (before, within, after)] == [2, 2, 1]


def test_two_handles_to_one_variable_stay_one_variable_in_a_part():
    total, other = (tf.Variable(0.0, dtype=tf.float64) for _ in range(2))

    @tf.function(jit_compile=True)
    def add_twice(x):
        twin = tf.cond(x[0, 0] > 0, lambda: total.handle, lambda: other.handle)
        amount = tf.reduce_sum(tf.ones_like(positive(x)))
        total.assign_add(amount)
        tf.raw_ops.AssignAddVariableOp(resource=twin, value=amount)

    add_twice(rows_with(3))
    assert total.numpy() == 30


def test_equal_parts_share_their_code():
    def repeated(x, times):
        for _ in range(times):
            x = positive(x) * 2 + 1
        return x

    counts = []
    for times in (4, 40):
        with watching() as seen:
            result = tf.function(repeated, jit_compile=True)(rows_with(7), times)
        np.testing.assert_array_equal(result, repeated(rows_with(7), times))
        counts.append(len(seen.compiled))
    assert counts[0] == counts[1]


def test_parts_within_parts_do_not_exhaust_the_stack():
    @tf.function(jit_compile=True)
    def shorten(x, start):
        for _ in range(400):
            x = (x[start:] + 1) * 1
        return x

    assert shorten(tf.range(403), tf.constant(1)).numpy().tolist() == [800, 801, 802]
