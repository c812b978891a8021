"""The functions for dense tensors that also take ragged ones, and those of `tf.ragged`."""

from tests.ops.probes._composites import both_ways, results


def _rows(tf):
    return tf.ragged.constant([[1.0, 2, 3], [], [4], [5, 6]])


def _nested(tf):
    return tf.ragged.constant([[[1, 2], [3]], [], [[], [4, 5, 6], [7]]])


def _pairs(tf):
    return tf.ragged.constant([[[1.0, 2], [3, 4]], [[5, 6]], []], ragged_rank=1)


def _listed(tf, *functions):
    """The values and the rank, but not which axes are held as ragged ones."""

    def plain(x):
        if isinstance(x, list):
            return [*map(plain, x)]
        if isinstance(x, tf.RaggedTensor):
            return [x.to_tensor(), x.merge_dims(0, -1), x.row_lengths()]
        return x

    return results(tf, *[lambda f=f: plain(f()) for f in functions])


def joining(tf):
    x, y, dense = _rows(tf), _nested(tf), tf.ones([4, 2])
    return results(
        tf,
        lambda: [tf.concat([x, x[1:]], 0), tf.concat([x, dense, x * 2], -1)],
        lambda: [tf.concat([y, y + 1], axis) for axis in range(3)],
        lambda: [tf.concat([_pairs(tf)] * 2, axis) for axis in range(3)],
        lambda: [tf.stack([x, dense], axis) for axis in range(2)],
        lambda: [tf.stack([y, y + 1], axis) for axis in range(3)],
        lambda: tf.ragged.stack([[1, 2], [3], tf.range(3)]).to_list(),
        lambda: tf.concat([x, x[1:]], 1),
        lambda: tf.concat([x, x], 2),
    )


def axes(tf):
    x, y = _rows(tf), _nested(tf)
    return _listed(
        tf,
        lambda: [tf.expand_dims(y, axis) for axis in (0, 1, 2, 3, -1)],
        lambda: [tf.squeeze(tf.expand_dims(y, axis), [axis]) for axis in range(4)],
        lambda: tf.squeeze(x, [1]),
        lambda: tf.squeeze(x),
        lambda: [tf.tile(x, [2, 3]), tf.tile(y, [1, 2, 2]), tf.tile(_pairs(tf), [2, 1, 2])],
        lambda: [tf.reverse(y, axis) for axis in ([0], [1, -1], [2])],
        lambda: [tf.split(x, 2), tf.split(y, [1, 2])],
        lambda: tf.split(x, 3),
        lambda: tf.split(x, 2, 1),
        lambda: [tf.shape(y)[0], tf.shape(_pairs(tf), tf.int64)[-1], tf.shape(y).rank],
        lambda: tf.shape(y)[1],
    )


def gathering(tf):
    x, y, pairs = _rows(tf), _nested(tf), _pairs(tf)
    table, ids = tf.reshape(tf.range(8.0), [4, 2]), tf.ragged.constant([[3, 0], [], [1]])
    return results(
        tf,
        lambda: [tf.gather(x, [3, 0, 1]), tf.gather(x, 2), tf.gather(y, [[2, 1], [0, 0]]).values],
        lambda: [tf.gather(table, ids), tf.gather(x, ids), tf.gather(tf.Variable(table), ids)],
        lambda: tf.nn.embedding_lookup(table, ids),
        lambda: tf.gather(x, tf.ragged.constant([[2, 0], [], [0, 0], [1]]), batch_dims=1),
        lambda: tf.gather(table, tf.ragged.constant([[1], [], [0, 1], [0]]), batch_dims=1),
        lambda: [tf.gather(pairs, [1, 1, 0], axis=2), tf.gather(x[::3], [1, 0], axis=1)],
        lambda: tf.gather(x[::3], [[2], [0]], batch_dims=1),
        lambda: tf.gather(x, [4]),
        lambda: [tf.gather_nd(y, [[2, 1], [0, 0]]), tf.gather_nd(y, [[2, 1, 2]])],
        lambda: tf.gather_nd(table, tf.ragged.constant([[[3, 1]], []], ragged_rank=1)),
    )


def masks(tf):
    x, y = _rows(tf), _nested(tf)
    return results(
        tf,
        lambda: [tf.ragged.boolean_mask(x, x > 2), tf.ragged.boolean_mask(y, y % 2 == 0)],
        lambda: tf.ragged.boolean_mask(y, [True, False, True]),
        lambda: tf.ragged.boolean_mask([[1, 2], [3, 4]], [[True, True], [False, True]]),
        lambda: [tf.where(x > 2, x, -x), tf.where(x > 2, x, 0.0), tf.where(y > 3)],
        lambda: tf.ragged.stack_dynamic_partitions(x, [2, 0, 2, 0], 4),
        lambda: tf.ragged.stack_dynamic_partitions(y, y % 3, 3),
        lambda: tf.dynamic_partition(x, [1, 0, 1, 1], 2),
    )


def reductions(tf):
    x, y, pairs = _rows(tf), _nested(tf), _pairs(tf)
    reducers = [tf.reduce_sum, tf.reduce_prod, tf.reduce_max, tf.reduce_min]
    return _listed(
        tf,
        lambda: [f(y, axis) for f in reducers for axis in (None, 0, 1, 2, [0, 2], [-1, 1])],
        lambda: [f(x, axis) for f in reducers for axis in (0, 1)],
        lambda: [tf.reduce_sum(pairs, axis, keepdims=True) for axis in (0, 1, 2)],
        lambda: [tf.reduce_mean(z, axis) for z in (x, y) for axis in (None, 0, 1, -1)],
        lambda: [f(y > 2, axis) for f in (tf.reduce_any, tf.reduce_all) for axis in (None, 0, 2)],
        lambda: [tf.math.reduce_variance(x, 1), tf.math.reduce_std(x, 0)],
        lambda: y - tf.reduce_max(y, -1, keepdims=True),
        lambda: [tf.nn.softmax(x), tf.nn.softmax(pairs)],
        lambda: [tf.cumsum(x, 1), tf.cumsum(x, 1, True, True), tf.cumsum(y, 2), tf.cumsum(x)],
        lambda: tf.math.unsorted_segment_sum(x, [1, 0, 1, 3], 4),
        lambda: tf.math.unsorted_segment_max(y, y % 2, 2),
        lambda: tf.math.unsorted_segment_mean(x, [1, 0, 1, 1], 2),
        lambda: tf.reduce_sum(x, 2),
    )


def on_the_values(tf):
    x, y = _rows(tf), _nested(tf)
    return results(
        tf,
        lambda: [tf.zeros_like(y), tf.ones_like(x, tf.int64), tf.add_n([x, x, x])],
        lambda: [tf.clip_by_value(x, 2, 5), tf.saturate_cast(y * 50, tf.uint8)],
        lambda: [tf.one_hot(y, 4), tf.one_hot(y, 3, 2.0, -1.0, axis=3), tf.bitcast(x, tf.int32)],
        lambda: tf.nn.dropout(x, 0.0),
        lambda: tf.matmul(_pairs(tf), tf.constant([[[1.0, 2, 3], [4, 5, 6]]])),
        lambda: [tf.nn.gelu(x), tf.nn.silu(x), tf.nn.leaky_relu(-x), tf.math.log_sigmoid(x)],
        lambda: [tf.math.scalar_mul(2, x), tf.math.divide_no_nan(x, x - 2), tf.math.real(x)],
        lambda: [
            tf.math.floordiv(y, 2),
            tf.truediv(y, 2),
            tf.pow(x, 2),
            tf.math.logical_xor(x > 1, x > 3),
        ],
        lambda: [tf.debugging.check_numerics(x, "x"), tf.stop_gradient(x), tf.sigmoid(x)],
    )


def mapped(tf):
    x, y, sparse = _rows(tf), _nested(tf), _nested(tf).to_sparse()
    rows, floats = (tf.RaggedTensorSpec([None], dtype) for dtype in (tf.int32, tf.float32))
    programs = [
        lambda: [tf.map_fn(lambda row: row * 2, x), tf.map_fn(lambda row: row[:, :1], y)],
        lambda: tf.map_fn(tf.reduce_sum, x, fn_output_signature=tf.float32),
        lambda: tf.map_fn(tf.range, tf.constant([2, 0, 3]), fn_output_signature=rows),
        lambda: tf.map_fn(lambda pair: pair[0] + pair[1], (x, tf.range(4.0)), floats),
        lambda: tf.map_fn(lambda row: row * 2, sparse),
        lambda: tf.map_fn(tf.sparse.to_dense, sparse, fn_output_signature=tf.int32),
    ]
    return _listed(tf, *programs, *[tf.function(f, autograph=False) for f in programs])


def row_partitions(tf):
    kind = tf.experimental.RowPartition
    made = [
        kind.from_row_splits([0, 2, 2, 3]),
        kind.from_row_lengths([1, 0], dtype=tf.int32),
        kind.from_value_rowids([0, 0, 2], 4),
    ]
    asked = [
        "row_splits",
        "row_lengths",
        "row_starts",
        "row_limits",
        "value_rowids",
        "nrows",
        "nvals",
    ]
    return [[x.dtype, *[getattr(x, name)() for name in asked]] for x in made]


def traced(tf):
    return both_ways(
        tf,
        _rows(tf),
        tf.RaggedTensorSpec([None, None], tf.float32),
        lambda x: [tf.concat([x, x], 1), tf.stack([x, x]), tf.gather(x, [1, 3]).values],
        lambda x: [tf.reduce_sum(x, 1), tf.reduce_max(x, 0), tf.nn.softmax(x)],
        lambda x: [tf.squeeze(tf.expand_dims(x, -1), [-1]), tf.ragged.boolean_mask(x, x > 1)],
    )


def gradients(tf):
    values, table = tf.range(6.0), tf.reshape(tf.range(6.0), [3, 2])

    def loss(x):
        rows = tf.gather(table, tf.cast(x, tf.int32) % 3) * tf.expand_dims(x, -1)
        joined = tf.concat([tf.nn.softmax(x) * x, tf.cumsum(x, 1)], 1)
        return tf.reduce_sum(tf.reduce_mean(rows, 1) ** 2) + tf.reduce_sum(joined**2)

    found = []
    for function in (loss, tf.function(loss)):
        with tf.GradientTape() as tape:
            tape.watch([values, table])
            y = function(tf.RaggedTensor.from_row_lengths(values, [2, 1, 3]))
        found.append([*map(tf.convert_to_tensor, tape.gradient(y, [values, table]))])
    return found


def crosses(tf):
    words = tf.ragged.constant([["a", "b"], [], ["c"]])
    numbers, dense = tf.ragged.constant([[7, -8], [9], [1, 2]]), tf.constant([["x"], ["y"], ["z"]])
    sparse = [dense, words.to_sparse(), numbers.to_sparse()]
    return results(
        tf,
        lambda: [tf.sparse.cross(sparse), tf.sparse.cross([dense, dense], separator="+")],
        lambda: [tf.sparse.cross_hashed(sparse), tf.sparse.cross_hashed(sparse, 10, 77)],
        lambda: tf.sparse.cross_hashed([tf.constant([[1], [2], [3]]), dense], 1000),
        lambda: tf.ragged.cross([dense, words, numbers.to_sparse()]),
        lambda: tf.ragged.cross_hashed([dense, words, numbers], 100),
        lambda: tf.sparse.cross([dense, dense[1:]]),
    )
