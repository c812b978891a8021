"""Sparse tensors, and the functions on them that are made of other ops."""

import numpy as np

from tests.ops.probes._composites import both_ways, results, shown
from tests.ops.probes._ways import drawn


def _matrix(tf, values=(1.5, -2.0, 3.0)):
    return tf.SparseTensor([[0, 1], [0, 2], [2, 0]], values, [4, 3])


def construction(tf):
    x = _matrix(tf)
    spec = tf.type_spec_from_value(x)
    return results(
        tf,
        lambda: [str(x), repr(spec), x.dtype, tf.is_tensor(x), tf.nest.flatten(x, True)],
        lambda: [spec.is_compatible_with(tf.SparseTensorSpec(s)) for s in (None, [None, 3], [4])],
        lambda: tf.SparseTensor([[0]], [1, 2], [3]),
        lambda: tf.SparseTensor([[0]], [1], [3, 3]),
        lambda: tf.SparseTensor(tf.constant([[0]]), [1], [3]),
        lambda: tf.sparse.eye(2, 3),
        lambda: tf.sparse.from_dense([["", "a"], ["b", ""]]),
        lambda: tf.sparse.to_dense(tf.ones([2])),
        lambda: tf.sparse.reshape(x, [5]),
        lambda: tf.sparse.reset_shape(x, [3, 3]),
        lambda: tf.sparse.map_values(tf.add, x, tf.sparse.transpose(x)),
        lambda: tf.exp(x),
        lambda: tf.reduce_sum(x),
        lambda: tf.ones([4, 3]) + x,
    )


def functions(tf):
    return both_ways(
        tf,
        _matrix(tf),
        tf.SparseTensorSpec([None, None]),
        lambda x: [tf.shape(x), tf.size(x), tf.rank(x), tf.cast(x, tf.int32)],
        lambda x: [tf.abs(x), tf.negative(x), tf.square(x), tf.tanh(x), tf.sign(x)],
        lambda x: [tf.sparse.expand_dims(x, axis) for axis in (None, 0, -2)],
        lambda x: tf.sparse.transpose(x),
        lambda x: tf.sparse.from_dense(tf.sparse.to_dense(x, 1.0) - 1),
        lambda x: tf.sparse.retain(x, x.values > 0),
        lambda x: [tf.sparse.reset_shape(x), tf.sparse.reset_shape(x, [5, 3])],
        lambda x: tf.sparse.to_indicator(tf.cast(tf.abs(x), tf.int32), 5),
        lambda x: tf.sparse.map_values(tf.multiply, x, x),
    )


def static_shapes(tf):
    seen = []

    @tf.function(autograph=False)
    def note(x):
        made = [x, tf.sparse.transpose(x), tf.sparse.reshape(x, [-1, 2])]
        made += [tf.sparse.concat(1, [x, x]), tf.sparse.reorder(x)]
        seen.append([y.shape for y in made])

    for x in (_matrix(tf), tf.sparse.retain(_matrix(tf), [True, False, True]), tf.sparse.eye(2)):
        note(x)
    return seen


def in_control_flow(tf):
    @tf.function(autograph=False)
    def run(x, flag):
        def step(turn, y):
            return turn + 1, tf.sparse.add(y, tf.sparse.eye(4, 3))

        _, y = tf.while_loop(lambda turn, y: turn < 2, step, (0, x))
        return tf.cond(flag, lambda: y, lambda: tf.sparse.transpose(y))

    return [shown(tf, run(_matrix(tf), tf.constant(flag))) for flag in (True, False)]


def embeddings(tf):
    table, found = drawn(tf, 5, 2, dtype="float32"), []
    ids, weights = _matrix(tf, np.int64([4, 1, 1])), _matrix(tf)
    unsafe = tf.sparse.reshape(_matrix(tf, np.int64([4, 1, -1])), [2, 2, 3])
    for combiner in ("sum", "mean", "sqrtn"):
        with tf.GradientTape() as tape:
            tape.watch([table, weights.values])
            rows = [
                tf.nn.embedding_lookup_sparse(table, ids, None, combiner),
                tf.nn.embedding_lookup_sparse(table, ids, weights, combiner, 0.5),
                tf.nn.safe_embedding_lookup_sparse(table, unsafe, None, combiner),
                tf.nn.safe_embedding_lookup_sparse(table, ids, weights, combiner, 2),
            ]
        gradients = tape.gradient(rows, [table, weights.values])
        found.append([rows, [*map(tf.convert_to_tensor, gradients)]])
    ragged = tf.ragged.constant([[1, 2], [], [4]], tf.int64)
    spec = tf.SparseTensorSpec([None, None], tf.int64)
    return [
        found,
        tf.nn.embedding_lookup_sparse(table, ragged, None),
        both_ways(tf, ids, spec, lambda x: tf.nn.safe_embedding_lookup_sparse(table, x)),
    ]


def decoders(tf):
    logits = drawn(tf, 5, 2, 3, dtype="float32", size=4)
    return results(
        tf,
        lambda: tf.nn.ctc_greedy_decoder(logits, [5, 3]),
        lambda: tf.nn.ctc_greedy_decoder(logits, [5, 3], False, 0),
        lambda: tf.nn.ctc_beam_search_decoder(logits, [5, 3], top_paths=2),
    )
