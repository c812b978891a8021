"""One draw from a new stream. The streams themselves are in the probes of that name."""

import numpy as np

from tests.ops.samples import FLOATS, INDICES, Bad, Differs, Record, Sample, rand


def _seeded(function):
    def sample(tf, *inputs):
        tf.random.set_seed(11)
        return function(tf, *inputs)

    return sample


def _normal(op, name):
    def draw(tf, shape, mean=0.0, stddev=1.0, dtype="float32"):
        return getattr(tf.random, name)(shape, mean, stddev, dtype, seed=4)

    return Record(
        op,
        Sample(_seeded(lambda tf, x: draw(tf, [3, 3], x, dtype=x.dtype)), 0, dtypes=FLOATS),
        Sample(_seeded(lambda tf, mean, stddev: draw(tf, [2, 3], mean, stddev)), rand(3), rand()),
        Sample(_seeded(lambda tf, shape: draw(tf, shape)), np.int64([47])),
        Sample(_seeded(lambda tf: [draw(tf, []), draw(tf, [0, 2], dtype="float64")])),
        Bad(lambda tf, shape: draw(tf, shape), np.int32([-1])),
        Bad(lambda tf: draw(tf, 2)),
        Bad(lambda tf: draw(tf, [2], 0, 1, "int32")),
    )


RECORDS = [
    Record(
        "RandomUniform",
        Sample(
            _seeded(lambda tf, x: tf.random.uniform(tf.shape(x), dtype=x.dtype, seed=4)),
            rand(3, 3),
            dtypes=FLOATS,
            exact=True,
        ),
        Sample(
            _seeded(lambda tf, a, b: tf.random.uniform([2, 3], a, b, seed=4)),
            rand(3),
            rand(),
            differs=Differs("Bounds of unknown rank may add axes.", any_rank=[None]),
        ),
        Sample(
            _seeded(lambda tf, shape: tf.random.uniform(shape, seed=4)), np.int64([47]), exact=True
        ),
        Sample(_seeded(lambda tf: tf.random.uniform([], 0, 3, seed=4)), exact=True),
        Sample(lambda tf: tf.random.uniform([0, 2])),
        Bad(lambda tf, shape: tf.random.uniform(shape), np.int32([-1])),
        Bad(lambda tf: tf.random.uniform(2)),
        Bad(lambda tf: tf.random.uniform([2.0])),
        Bad(lambda tf: tf.random.uniform([2], dtype=tf.uint8)),
        Bad(lambda tf: tf.random.uniform([2**20, 2**20]), traced=False),
    ),
    Record(
        "RandomUniformInt",
        Sample(
            _seeded(lambda tf, a, b: tf.random.uniform([7], a, b, a.dtype, 4)),
            -3,
            9,
            dtypes=INDICES,
        ),
        Sample(_seeded(lambda tf: tf.random.uniform([5], -(2**31), 2**31 - 1, tf.int32, 4))),
        Sample(_seeded(lambda tf: tf.random.uniform([5], -(2**63), 2**63 - 1, tf.int64, 4))),
        Sample(lambda tf: tf.random.uniform([0], 3, 3, tf.int32)),
        Bad(lambda tf: tf.random.uniform([2], 3, 3, tf.int32)),
        Bad(lambda tf: tf.random.uniform([2], 0, [3, 3], tf.int32)),
        Bad(lambda tf: tf.random.uniform([2], dtype=tf.int32)),
    ),
    _normal("RandomStandardNormal", "normal"),
    _normal("TruncatedNormal", "truncated_normal"),
]
