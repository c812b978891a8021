"""Compiled gathers and scatters against the kernels, with every buffer against a forbidden page."""

import numpy as np
import pytest

import keenflow as tf
from tests.jit.fences import fencing_every_buffer
from tests.jit.observing import plan_of, watching
from tests.jit.test_kernels import whole_numbers


def pairs(i):
    return tf.stack([i, i[::-1] % 3], -1)


def in_variable(method):
    """A row update, as a function of the table. `v` is a variable like it."""

    def update(x, i, v):
        getattr(v, method)(tf.IndexedSlices(x[: len(i)], i))
        return v.read_value()

    return update


def on_points(scatter):
    return lambda x, i, v: scatter(x, pairs(i), x[: len(i), 1])


# `x` is `[7, 7, width]`, and `i` has six indices below 7.
CALLS = {
    "rows": lambda x, i, v: tf.gather(x, tf.reshape(i, [2, 3])),
    "middle": lambda x, i, v: tf.gather(x[::-1], i, axis=1),
    "last": lambda x, i, v: tf.gather(tf.transpose(x), i, axis=-1),
    "repeated": lambda x, i, v: tf.gather(tf.broadcast_to(x[0], x.shape), i),
    "range": lambda x, i, v: tf.gather(tf.range(7), i) + tf.gather(tf.range(7), i[0]),
    "scalar": lambda x, i, v: tf.gather(x, i[0], axis=1),
    "paired": lambda x, i, v: tf.gather(x[:2], tf.reshape(i, [2, 3]), batch_dims=1),
    "paired deeper": lambda x, i, v: tf.gather(
        tf.transpose(x[:3], [0, 2, 1]), tf.reshape(i, [3, 2]), axis=2, batch_dims=1
    ),
    "ignored": lambda x, i, v: tf.gather_nd(x, pairs(i), bad_indices_policy="IGNORE"),
    "dropped": lambda x, i, v: tf.scatter_nd(i[:, None], x[:6], [7, *x.shape[1:]], "IGNORE"),
    "old": lambda x, i, v: tf.raw_ops.Gather(params=x, indices=i),
    "subscript": lambda x, i, v: x[i[0], None, i[1] - 7],
    "points": lambda x, i, v: tf.gather_nd(x, pairs(i)),
    "variable": lambda x, i, v: v.sparse_read(i),
    "variable points": lambda x, i, v: v.gather_nd(pairs(i)),
    "segments": lambda x, i, v: tf.math.unsorted_segment_sum(x[:6], i, 7),
    "scatter_nd": lambda x, i, v: tf.scatter_nd(i[:, None], x[:6], tf.shape(x, i.dtype)),
    **{
        f"tensor {name}": on_points(getattr(tf, f"tensor_scatter_nd_{name}"))
        for name in ("update", "add", "sub", "max", "min")
    },
    **{
        f"variable {name}": in_variable(f"scatter_{name}")
        for name in ("update", "add", "sub", "mul", "max", "min")
    },
}
KINDS = [(np.float32, np.int32, 19), (np.int8, np.int64, 1), (np.float64, np.int64, 1100)]


@pytest.mark.parametrize(("dtype", "index_dtype", "width"), KINDS)
@pytest.mark.parametrize("name", CALLS)
def test_good_and_bad_indices(name, dtype, index_dtype, width):
    x = tf.constant(whole_numbers((7, 7, width), dtype))
    variable, limits = tf.Variable(x), np.iinfo(index_dtype)

    def call(x, i):
        return CALLS[name](x, i, variable)

    def outcome(function, i):
        variable.assign(x[::-1])
        try:
            result = function(x, tf.constant(np.array(i, index_dtype))).numpy()
        except tf.errors.InvalidArgumentError:
            result = None
        return result, variable.numpy()

    function, good = tf.function(call, jit_compile=True), [6, 0, 3, 6, 1, 3]
    with fencing_every_buffer(), watching() as seen:
        np.testing.assert_equal(outcome(function, good), outcome(call, good))
        assert seen.numpy_ops == []
        for bad in (7, -1, -8, limits.max - 1, limits.min):
            i = [bad, *good[1:]]
            np.testing.assert_equal(outcome(function, i), outcome(call, i))


def test_rows_of_a_variable_are_updated_in_place():
    table = tf.Variable(tf.zeros((100_000, 8)))

    def update(rows, i):
        table.scatter_sub(tf.IndexedSlices(rows, i))

    plan = plan_of(update, tf.ones((3, 8)), tf.constant([5, 9, 5]))
    assert max(np.prod(kernel.shape) for kernel in plan.kernels) == 24
    assert table[5, 0] == -2
