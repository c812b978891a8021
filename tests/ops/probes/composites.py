"""Functions that are written in other ops, and so have no record of their own."""

from math import inf

import numpy as np

from tests.probing import attempt

_CUBE = np.float32(np.arange(-5, 7).reshape(2, 3, 2))


def _in_each_mode(tf, function, value):
    """The result and its gradient: eagerly, and traced with unknown sizes."""

    def differentiate(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return y, tape.gradient(y, x)

    x = tf.constant(value)
    spec = tf.TensorSpec([None] * x.shape.rank, x.dtype)
    return [differentiate(x), tf.function(differentiate, [spec], autograph=False)(x)]


def norms(tf):
    cases = [(order, axis) for order in ("euclidean", 1, 2, 3, 1.5, inf) for axis in (None, -1)]
    cases += [(order, axes) for order in ("fro", 1, inf) for axes in ((1, 2), [-1, 0])]
    return {
        repr(case): _in_each_mode(tf, lambda x, case=case: tf.norm(x, *case), _CUBE)
        for case in cases
    }


def norm_at_the_edges(tf):
    z = np.complex64([3 + 4j, 1])
    bad = [("fro",), (0,), (-1,), (1, (0, 0)), (1, [0]), (3, (0, 1)), (1, 3), (1, 0.0)]
    return [
        [tf.norm(z), tf.norm(z, 1), tf.norm(tf.zeros([0])), tf.norm(-2.0), tf.norm([-1, 2], 1)],
        [tf.linalg.norm(_CUBE, 1, axis, keepdims=True) for axis in (None, 0, (0, 1))],
        [attempt(tf.norm, _CUBE, *arguments) for arguments in bad],
        attempt(tf.norm, [3, 4]),
    ]


def spectral_norm(tf):
    return tf.norm(tf.eye(2), 2, (0, 1))


def clipping_keeps_slices_sparse(tf):
    rows = tf.IndexedSlices(tf.constant([[3.0, 4.0]]), tf.constant([2]), tf.constant([5, 2]))
    (together, _), before = tf.clip_by_global_norm([rows, tf.constant([12.0])], 1.0)
    return [(x.values, x.indices) for x in (tf.clip_by_norm(rows, 1.0), together)], before


def clipping_by_norm(tf):
    return [
        _in_each_mode(tf, lambda x: tf.clip_by_norm(x, 5), _CUBE),
        _in_each_mode(tf, lambda x: tf.clip_by_norm(x, 2.0, [1]), [[0.0, 0], [1, 1], [3, 4]]),
        tf.clip_by_norm([3.0, 4.0], -1.0),
        attempt(tf.clip_by_norm, [3.0], [1.0, 2.0]),
    ]


def clipping_by_global_norm(tf):
    parts = [tf.constant([3.0, 4.0]), None, tf.Variable(12.0)]
    return [
        tf.linalg.global_norm(parts),
        [tf.clip_by_global_norm(parts, limit) for limit in (1, 20.0, tf.constant(2.0))],
        tf.clip_by_global_norm(parts, 1.0, use_norm=tf.constant(2.0)),
        tf.clip_by_global_norm([np.float64([3, 4])], 1.0),
        tf.clip_by_global_norm([tf.zeros([2])], 1.0),
        tf.clip_by_global_norm([tf.constant([inf, 1.0])], 1.0),
        attempt(tf.clip_by_global_norm, parts[0], 1.0),
    ]


def spread(tf):
    return [
        _in_each_mode(tf, tf.math.reduce_variance, _CUBE),
        _in_each_mode(tf, lambda x: tf.math.reduce_std(x, 1, True), _CUBE),
        tf.math.reduce_std(np.complex64([1j, 2, -1])),
        tf.math.reduce_variance(tf.zeros([0])),
        attempt(tf.math.reduce_std, [1, 2]),
    ]


def dropout(tf):
    tf.random.set_seed(7)
    drop = tf.nn.dropout
    return [
        _in_each_mode(tf, lambda x: drop(x, 0.4), _CUBE),
        drop(_CUBE, 0.5, seed=3),
        drop(_CUBE, 0.5, [None, 1, 2]),
        drop(_CUBE, 0.5, tf.constant([2])),
        drop(_CUBE, tf.constant(0.25)),
        drop(np.float64([inf] * 4), np.float32(0.5)),
        drop(_CUBE, 0),
        drop(_CUBE, 0.5),
        [attempt(drop, _CUBE, rate) for rate in (1, -0.1, None, [0.5], tf.constant([0.5]))],
        attempt(drop, [1, 2], 0.5),
    ]


def plain_values_in_gather(tf):
    given = ([], [[1]], np.uint8([1]), np.array([1]), tf.Variable([1]), range(2), [True], [1.0])
    return [attempt(tf.gather, tf.Variable([5.0, 6.0]), chosen) for chosen in given]


def gradient_of_gather_is_a_tensor(tf):
    v = tf.Variable([5.0, 6.0])
    with tf.GradientTape() as tape:
        y = tf.gather(v, [1])
    return isinstance(tape.gradient(y, v), tf.Tensor)
