"""Ragged tensors."""

import numpy as np

from tests.ops.probes._composites import both_ways, results, shown
from tests.probing import attempt


def _rows(tf):
    return tf.ragged.constant([[1.0, 2, 3], [], [4], [5, 6]])


def _nested(tf):
    return tf.ragged.constant([[[1, 2], [3]], [], [[], [4, 5, 6], [7]]])


def constants(tf):
    given = [
        ([],), ([[], []],), (5,), ([1, 2],), ([["a"], []],), ([[1], 2],), ([np.ones(2), [2.0]],),
        ([[[1, 2]], [[3, 4], [5, 6]]], None, 1), ([[[1, 2]], []], tf.int64, None, (2,)),
        ([[[1], [2, 3]]], None, 1), ([[1]], None, 2), ([[]], tf.int32, 2),
    ]  # fmt: skip
    return [shown(tf, attempt(tf.ragged.constant, *arguments)) for arguments in given]


def constructors(tf):
    made, values, dense = tf.RaggedTensor, tf.range(4), tf.constant([[1, 0, 2, 0], [0, 0, 0, 0]])
    return results(
        tf,
        lambda: made.from_row_splits(values, np.int32([0, 1, 1, 4])),
        lambda: made.from_row_lengths(values, [3, 0, 1]),
        lambda: made.from_row_starts(values, [0, 3]),
        lambda: made.from_row_limits(values, [1, 4]),
        lambda: made.from_value_rowids(values, [0, 0, 2, 2], 4),
        lambda: made.from_value_rowids([], []),
        lambda: made.from_uniform_row_length(_rows(tf), 2),
        lambda: made.from_nested_row_splits(values, [[0, 2, 2], [0, 1, 4]]),
        lambda: made.from_nested_row_lengths(values, [[2, 0], [1, 3]]),
        lambda: made.from_nested_value_rowids(values, [[1, 1], [0, 1, 1, 1]]),
        lambda: [made.from_tensor(dense), made.from_tensor(dense, [9, -1])],
        lambda: made.from_tensor(dense, padding=0),
        lambda: made.from_tensor(tf.reshape(dense, [2, 2, 2]), padding=0, ragged_rank=2),
        lambda: made.from_tensor(tf.reshape(dense, [2, 2, 2]), padding=[0, 0]),
        lambda: made.from_sparse(_rows(tf).to_sparse()),
        lambda: made.from_sparse(tf.sparse.from_dense(dense)),
        lambda: made.from_row_splits(values, [0, 3]),
        lambda: made.from_row_splits(values, []),
        lambda: made.from_row_lengths(values, [5, -1]),
        lambda: made.from_value_rowids(values, [0, 2, 1, 2]),
        lambda: made.from_value_rowids(values, [0, 0, 2, 2], 2),
        lambda: [tf.ragged.range([2, 0, 1]), tf.ragged.range(1, [2.5], 0.5)],
    )


def parts(tf):
    x = _nested(tf)
    return [
        [repr(x), x.to_list(), x.numpy()[2][1], x[:1, :1].numpy(), [row.shape for row in x]],
        repr(tf.type_spec_from_value(x)),
        both_ways(
            tf,
            x,
            tf.RaggedTensorSpec([None, None, None], tf.int32),
            lambda x: [x.values, x.nrows(), x.row_starts(), x.row_limits(), x.bounding_shape()],
            lambda x: [x.row_lengths(), x.row_lengths(2), x.nested_value_rowids()],
            lambda x: [x.to_tensor(), x.to_tensor(-1, shape=[2, None, 4]), x.to_sparse()],
            lambda x: [x.merge_dims(*axes) for axes in [(0, 1), (1, 2), (0, -1), (1, 1)]],
            lambda x: [x.with_row_splits_dtype(tf.int32), tf.size(x), tf.rank(x)],
            lambda x: tf.ragged.map_flat_values(tf.one_hot, x, 2).merge_dims(1, 3),
        ),
    ]


def subscripts(tf):
    s, x, uniform = np.s_, _nested(tf), tf.RaggedTensor.from_uniform_row_length(_rows(tf), 2)
    keys = [
        s[0], s[-1, 1], s[2, 1, -1], s[3], s[1:], s[::-2], s[5:], s[:, 1:], s[:, :, -2:],
        s[..., ::-1], s[:, -9:2, 2:0:-1], s[:, 0], s[None], s[:, None], s[..., None], s[0, :, :1],
    ]  # fmt: skip
    return [
        [shown(tf, attempt(x.__getitem__, key)) for key in keys],
        shown(tf, [uniform[:, -1], uniform[:, 1:], uniform[1]]),
        shown(tf, tf.function(lambda x, i: [x[i], x[:i, i:]])(_rows(tf), tf.constant(-1))),
    ]


def elementwise(tf):
    x, column = _rows(tf), tf.constant([[1.0], [2], [3], [4]])
    return results(
        tf,
        lambda: [x + 1, 2 - x, x * x, x / 2, x**2, -x, abs(x), x // 2, x % 2, x > 2, ~(x == 2)],
        lambda: [x + column, column * x, column / x, x * np.float32([2])],
        lambda: [tf.exp(x), tf.maximum(x, 3), tf.subtract(1.0, x), tf.cast(x, tf.int32) / 2],
        lambda: [tf.abs(x), tf.nn.relu(x), tf.equal(x, 2), tf.round(x), tf.divide(x, x)],
        lambda: x + tf.ragged.constant([[1.0], [2, 3], [4], [5, 6]]),
        lambda: [tf.logical_and(x > 1, x < 4), (x > 1) ^ (x < 4)],
        lambda: x + tf.ones([3]),
        lambda: tf.nn.l2_loss(x),
        lambda: tf.convert_to_tensor(x),
        lambda: bool(x),
    )


def gradients(tf):
    values, scale = tf.range(6.0), tf.constant([[1.0], [2], [3]])

    def loss(x):
        return tf.reduce_sum((x * scale)[::-1, 1:].to_tensor() ** 2)

    found = []
    for function in (loss, tf.function(loss)):
        with tf.GradientTape() as tape:
            tape.watch([values, scale])
            y = function(tf.RaggedTensor.from_row_lengths(values, [2, 1, 3]))
        found.append([*map(tf.convert_to_tensor, tape.gradient(y, [values, scale]))])
    return found
