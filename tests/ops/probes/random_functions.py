"""Long streams of every distribution, the stateless functions and `Generator`."""

import zlib

import numpy as np

from tests.probing import attempt


def _digest(x):
    return zlib.crc32(x.numpy().tobytes())


def streams_go_on_from_call_to_call(tf):
    draws = [
        lambda seed: tf.random.shuffle(tf.range(11), seed),
        lambda seed: tf.random.categorical([[0.0, 1.0, 2.0]] * 2, 5, seed=seed),
        lambda seed: tf.random.gamma([3], [0.5, 3.0], seed=seed),
        lambda seed: tf.random.poisson([3], [2.0, 30.0], seed=seed),
        lambda seed: tf.image.sample_distorted_bounding_box([40, 60, 3], [[[0, 0, 1, 1]]], 3)[0],
    ]
    tf.random.set_seed(5)
    traced = [tf.function(draw, autograph=False) for draw in draws]
    return [draw(seed) for draw in draws + traced for seed in (None, None, 1, 1)]


def a_seed_may_be_a_whole_float(tf):
    tf.random.set_seed(1)
    return tf.random.uniform([2], seed=124.0)


def long_draws(tf):
    seed, random = [3, 4], tf.random
    counts = np.float64([5, 40, 3000])
    return {
        "shuffle": _digest(random.experimental.stateless_shuffle(tf.range(20000), seed)),
        "categorical": _digest(random.stateless_categorical([np.sin(np.arange(50))], 5000, seed)),
        "poisson": _digest(random.stateless_poisson([3000, 3], seed, counts)),
        "single": _digest(random.stateless_poisson([500, 2], seed, [0.7, 25.0])),
        "binomial": _digest(random.stateless_binomial([3000, 3], seed, counts, np.float64(0.7))),
        "gamma": tf.reduce_mean(
            random.stateless_gamma([3000, 3], seed, [0.2, 1, 7], None, "double"), 0
        ),
    }


def seeds(tf):
    return [
        [tf.random.split(seed, 3), tf.random.fold_in(seed, 7), tf.random.fold_in(seed, np.int64(7))]
        for seed in ([1, 2], [-1, -2], np.int64([2**40, -(2**50)]))
    ]


def algorithms(tf):
    names = ("philox", "Auto-Select", 1, tf.random.Algorithm.PHILOX, None, "threefry", "x", 9, 1.5)
    return [attempt(tf.random.stateless_normal, [2], [1, -2], alg=alg) for alg in names]


def stateless_arguments(tf):
    seed, x = [1, 2], tf.ones([3, 4])
    return [
        tf.random.stateless_uniform([2, 2], seed, [0, 10], 20),
        tf.random.stateless_uniform([3], seed, None, None, tf.uint32),
        tf.random.stateless_truncated_normal([5], seed, 3.0, 0.1),
        tf.random.stateless_gamma([2, 2], seed, 2.0, [1.0, 10.0]),
        tf.nn.experimental.stateless_dropout(x, 0.4, seed),
        tf.nn.experimental.stateless_dropout(x, 0.5, seed, "philox", [1, None]),
        attempt(tf.random.stateless_uniform, [3], seed, 0, 4, tf.uint32),
        attempt(tf.random.stateless_uniform, [3], seed, 0, 4, tf.int8),
        attempt(tf.random.stateless_normal, [3], 1),
        attempt(tf.random.stateless_normal, [3], [1.0, 2.0]),
    ]


def _draws(tf, g):
    return [
        g.normal([2], 1.0, 2.0),
        g.truncated_normal([3], dtype=tf.float64),
        g.uniform([]),
        g.uniform([3], 2, 9, tf.int64),
        g.uniform([2], None, None, tf.int32),
        g.uniform_full_int([2]),
        g.binomial([3, 2], [5.0, 80.0], 0.3),
        g.skip(10),
        g.make_seeds(2),
        g.key,
        g.state.read_value(),
    ]


def generator_draws(tf):
    g = tf.random.Generator.from_seed(1234)
    traced = tf.function(lambda: _draws(tf, g))
    return _draws(tf, g), [traced() for _ in range(4)]


def generator_states(tf):
    make = tf.random.Generator
    found = [make.from_seed(x).state.numpy() for x in (-1, 2**130 + 2**63, [4], [1, 2, 3, 4])]
    g = make.from_key_counter(2**64 - 1, [2**64 - 1, 0], "philox")
    found += [g.algorithm, g.uniform([9]), g.state.numpy(), g.state.trainable]
    found += [child.normal([2]) for child in g.split(2)]
    found.append(make(copy_from=g).normal([2]))
    g.reset([1, 2, 3])
    found.append(g.normal([1]))
    g.reset_from_seed(8)
    found.append(g.normal([1]))
    g.reset_from_key_counter(1, [2, 3])
    shared = tf.Variable([1, 2, 3], dtype=tf.int64)
    make.from_state(shared, 1).normal([2])
    found += [g.normal([1]), shared.numpy(), tf.random.create_rng_state(5, "threefry")]
    return found, attempt(g.reset, [1, 2]), attempt(g.uniform, [1], dtype=tf.int32)


def global_generator(tf):
    first = tf.random.get_global_generator()
    same = first is tf.random.get_global_generator()
    tf.random.set_global_generator(tf.random.Generator.from_seed(3))
    drawn = tf.random.get_global_generator().normal([2])
    tf.random.set_global_generator(first)
    return same, drawn


def generator_under_a_strategy(tf):
    strategy = tf.distribute.MirroredStrategy(["CPU:0"])
    with strategy.scope():
        g = tf.random.Generator.from_seed(1)
    inside = strategy.run(lambda: g.normal([2]))
    return inside, g.normal([2]), g.state.numpy()
