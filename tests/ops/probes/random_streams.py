"""Which numbers successive calls get, eagerly and in functions."""

import zlib

import numpy as np

from tests.probing import Raises, attempt, differs

_FLOATS = ("float16", "bfloat16", "float32", "float64")


def _bits(tensors):
    return [np.asarray(x.numpy(), np.float64).tolist() for x in tensors]


def _draws(tf, global_seed, seed):
    tf.random.set_seed(global_seed)
    return _bits(tf.random.uniform([size], seed=seed) for size in (3, 1, 0, 2))


def seed_pairs(tf):
    pairs = [(1, None), (None, 1), (1, 2), (0, 0), (0, None), (None, 0), (-5, -7), (2**40, 2**31)]
    pairs.append((np.int64(9), np.int32(3)))
    return {repr(pair): _draws(tf, *pair) for pair in pairs}


def set_seed_starts_again(tf):
    return _draws(tf, 3, 4), _draws(tf, 3, 4)


def each_op_and_dtype_has_a_stream(tf):
    tf.random.set_seed(5)
    results = []
    for _ in range(2):
        for dtype in _FLOATS:
            results.append(_bits([tf.random.uniform([3], dtype=dtype, seed=1)]))
            results.append(tf.random.normal([3], dtype=dtype, seed=1))
            results.append(tf.random.truncated_normal([5], dtype=dtype, seed=1))
        results += [tf.random.uniform([3], 0, 1000, dtype, 1) for dtype in ("int32", "int64")]
        results.append(tf.random.uniform(tf.constant([3], tf.int64), seed=1))
    return results


def ops_share_the_global_sequence(tf):
    tf.random.set_seed(6)
    return [
        tf.random.normal([2]),
        tf.random.uniform([2], seed=1),
        tf.random.uniform([2], 0, 9, tf.int64),
        tf.random.truncated_normal([2], 1.0, 0.5),
        _bits([tf.random.uniform([2], -1, 2)]),
    ]


def long_draws(tf):
    tf.random.set_seed(7)
    uniform = [tf.random.uniform([70001], dtype=dtype, seed=2) for dtype in _FLOATS * 2]
    uniform += [tf.random.uniform([70001], -5, 10**9, dtype, 2) for dtype in ("int32", "int64")]
    return [zlib.crc32(x.numpy().tobytes()) for x in uniform], [
        draw([70001], dtype=dtype, seed=2)[::5000]
        for draw in (tf.random.normal, tf.random.truncated_normal)
        for dtype in ("float32", "float64")
    ]


def a_failed_op_leaves_its_stream(tf):
    tf.random.set_seed(8)
    return [
        attempt(tf.random.uniform, shape, 0, high, tf.int32, 1)
        for shape, high in (([2], 99), ([2], 0), ([-1], 99), ([2], 99))
    ]


def _function(tf, seed):
    return tf.function(lambda: [tf.random.uniform([2], seed=seed) for _ in "ab"], autograph=False)


def calls_of_a_function(tf):
    results = {}
    for global_seed, seed in ((1, None), (None, 2), (1, 2), (0, None)):
        tf.random.set_seed(global_seed)
        f, g = _function(tf, seed), _function(tf, seed)
        calls = [_bits(h()) for h in (f, f, g, f, f, f, g)]
        results[repr((global_seed, seed))] = calls, _bits([tf.random.uniform([2], seed=seed)])
    return results


def set_seed_restarts_a_function_with_its_old_seeds(tf):
    tf.random.set_seed(1)
    f = _function(tf, None)
    before = [_bits(f()) for _ in range(4)]
    tf.random.set_seed(2)
    return before, [_bits(f()) for _ in range(2)]


def each_trace_has_its_own_streams(tf):
    tf.random.set_seed(1)
    f = tf.function(lambda x: tf.random.uniform(tf.shape(x)), autograph=False)
    return _bits(f(tf.zeros([size])) for size in (2, 3, 2, 3))


def set_seed_inside_a_function(tf):
    def body():
        first = tf.random.uniform([2])
        tf.random.set_seed(9)
        return first, tf.random.uniform([2]), tf.function(lambda: tf.random.uniform([2]))()

    tf.random.set_seed(1)
    f = tf.function(body, autograph=False)
    return _bits(f()), _bits(f()), _bits([tf.random.uniform([2])])


def nested_calls(tf):
    tf.random.set_seed(1)
    inner = _function(tf, None)
    outer = tf.function(lambda: [tf.random.uniform([2]), *inner(), *inner()], autograph=False)
    return [_bits(f()) for f in (inner, outer, outer, inner)]


def calls_under_a_tape(tf):
    tf.random.set_seed(1)
    f = tf.function(lambda x: x * tf.random.uniform([2]), autograph=False)
    x = tf.ones([2])
    results = []
    for _ in range(4):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = f(x)
        results.append(_bits([y, tape.gradient(y, x)]))
    return results


@differs("A seed is not rounded silently.", Raises("TypeError"))
def fractional_seed(tf):
    tf.random.set_seed(1)
    return tf.random.uniform([2], seed=1.5)
