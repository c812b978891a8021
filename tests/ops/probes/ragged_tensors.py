"""Ragged tensors."""

import numpy as np

from tests.ops.probes._composites import both_ways, results, shown
from tests.probing import attempt, differs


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


def _broadcast_pairs(tf):
    ragged, uniform = tf.ragged.constant, tf.RaggedTensor.from_uniform_row_length
    x, y = ragged([[1, 2, 3], [], [4]]), _nested(tf)
    pairs = ragged([[[1, 2], [3, 4]], [[5, 6]], []], ragged_rank=1)
    column = uniform([10, 20, 30], 1)
    return {
        "a uniform column": (x, column),
        "a ragged column": (x, ragged([[10], [20], [30]])),
        "rows of one": (column, ragged([[1], [2], [3]])),
        "one value": (x, uniform([10], 1)),
        "one row": (ragged([[1, 2]]), ragged([[1, 2], [3, 4]])),
        "one row and a dense column": (ragged([[1, 2]]), tf.constant([[10], [20]])),
        "a column and a dense row": (column, tf.constant([[1, 2]])),
        "a column and no columns": (column, tf.zeros([3, 0], tf.int32)),
        "outer": (x[:, None], x[:, :, None]),
        "a lower rank": (x, x[None]),
        "a dense batch": (x, tf.constant([[[10]], [[20]]])),
        "a dense middle": (x[:, None], tf.reshape(tf.range(6), [3, 2, 1])),
        "two levels": (y, uniform(column, 1)),
        "fewer levels": (y, column[:, :, None]),
        "a dense last axis": (pairs, uniform(column, 1)),
        "uniform rows that fit": (ragged([[1, 2], [3, 4]]), uniform([1, 2, 3, 4], 2)),
        "too few rows": (x, uniform([1, 2], 1)),
        "too wide": (x, uniform([1, 2, 3, 4, 5, 6], 2)),
        "other rows": (y, x),
    }


def broadcasting(tf):
    return {
        name: results(tf, lambda a=a, b=b: a - b, lambda a=a, b=b: tf.maximum(b, a))
        for name, (a, b) in _broadcast_pairs(tf).items()
    }


def broadcasting_of_unknown_sizes(tf):
    def spec(x):
        if isinstance(x, tf.Tensor):
            return tf.TensorSpec([None] * x.shape.rank, x.dtype)
        return tf.RaggedTensorSpec([None, *x.shape[1:]], x.dtype, x.ragged_rank)

    def listed(a, b):
        return tf.function(lambda a, b: a - b, [spec(a), spec(b)], autograph=False)(a, b).to_list()

    return {name: attempt(listed, *pair) for name, pair in _broadcast_pairs(tf).items()}


def gradients_of_broadcasting(tf):
    values, scale = tf.range(6.0), tf.constant([1.0, 2, 3])

    def loss(values, scale):
        x = tf.RaggedTensor.from_row_lengths(values, [2, 0, 4])
        y = x * tf.RaggedTensor.from_uniform_row_length(scale, 1)
        return tf.reduce_sum((y[:, None] * x[:, :, None]).flat_values)

    found = []
    for function in (loss, tf.function(loss)):
        with tf.GradientTape() as tape:
            tape.watch([values, scale])
            y = function(values, scale)
        found.append([*map(tf.convert_to_tensor, tape.gradient(y, [values, scale]))])
    return found


@differs(
    "Every elementwise function broadcasts as the operators do.",
    {"where": [[1, 10, 10], [], [30]], "clip": [[10, 10, 10], [], [30]], "row": [[2, 4], [4, 6]]},
)
def broadcasting_that_tensorflow_refuses(tf):
    x = tf.ragged.constant([[1, 2, 3], [], [4]])
    column = tf.RaggedTensor.from_uniform_row_length([10, 20, 30], 1)
    return {
        "where": attempt(lambda: tf.where(x > 1, column, x).to_list()),
        "clip": attempt(lambda: tf.clip_by_value(x, column, 100).to_list()),
        "row": attempt(lambda: (tf.ragged.constant([[1, 2], [3, 4]]) + tf.range(1, 3)).to_list()),
    }


def sums_and_joins_of_lists_do_not_broadcast(tf):
    x = tf.ragged.constant([[1, 2, 3], [], [4]])
    both = [x, tf.RaggedTensor.from_uniform_row_length([10, 20, 30], 1)]
    texts = [*map(tf.strings.as_string, both)]
    return [
        isinstance(y, Exception) for y in (attempt(tf.add_n, both), attempt(tf.strings.join, texts))
    ]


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
