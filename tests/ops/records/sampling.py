"""One draw from each op. Longer streams are in the probes `random_functions`."""

import numpy as np

from tests.ops.records.random_ops import _seeded
from tests.ops.samples import FLOATS, INDICES, Bad, Record, Sample, rand, raw, variable

SEED = np.int32([7, -3])
KEY = np.uint64([2**63 + 5]), np.uint64([2**64 - 2, 9]), np.int32(1)
STATE = variable(np.int64([-300, 4, 5]))
WORDS = (*INDICES, "uint32", "uint64")
REALS = FLOATS[:3]
ALPHAS = [0.3, 1.0, 2.5, 40.0]


def _by_seed(op, dtypes, **more):
    def draw(tf, seed, like=None):
        dtype = dtypes[0] if like is None else like.dtype
        return raw(tf, op, shape=[3, 3], seed=seed, dtype=dtype, **more)

    return Record(op, Sample(draw, SEED, 0, dtypes=dtypes, order=0), Bad(draw, np.int32([1, 2, 3])))


def _by_key(op, dtypes):
    def draw(tf, key, counter, alg, like=None):
        dtype = dtypes[0] if like is None else like.dtype
        return raw(tf, op, shape=[3, 5], key=key, counter=counter, alg=alg, dtype=dtype)

    return Record(
        op,
        Sample(draw, *KEY, 0, dtypes=dtypes, order=0),
        Bad(draw, *KEY[:2], np.int32(2)),
        Bad(draw, KEY[1], *KEY[1:]),
    )


def _binomial(tf, state, counts, probs):
    inputs = {"algorithm": 1, "shape": [5, 2], "counts": counts, "probs": probs}
    return raw(tf, "StatefulRandomBinomial", resource=state.handle, **inputs)


def _skip(tf, state, delta):
    return raw(tf, "RngReadAndSkip", resource=state.handle, alg=1, delta=delta)


_FAMILIES = {
    "StatelessRandomUniform": FLOATS,
    "StatelessRandomNormal": FLOATS,
    "StatelessTruncatedNormal": FLOATS,
    "StatelessRandomUniformFullInt": WORDS,
}
_GAMMA = {"order": 1, "derivative": False}

RECORDS = [
    *[_by_seed(op, dtypes) for op, dtypes in _FAMILIES.items()],
    *[_by_key(f"{op}V2", dtypes) for op, dtypes in _FAMILIES.items()],
    *[
        Record(op, Sample(lambda tf, seed, op=op: list(raw(tf, op, seed=seed)), SEED))
        for op in ("StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg")
    ],
    Record("StatelessRandomGetAlg", Sample(lambda tf: raw(tf, "StatelessRandomGetAlg"))),
    Record(
        "StatelessRandomUniformInt",
        Sample(
            lambda tf, seed, a, b: raw(
                tf, "StatelessRandomUniformInt", shape=[7], seed=seed, minval=a, maxval=b
            ),
            SEED,
            -3,
            9,
            dtypes=INDICES,
        ),
    ),
    Record(
        "StatelessRandomUniformIntV2",
        Sample(
            lambda tf, seed, a, b: tf.random.stateless_uniform([7], seed, a, b, a.dtype),
            SEED,
            -3,
            9,
            dtypes=INDICES,
        ),
        Bad(lambda tf: tf.random.stateless_uniform([2], [1, 2], 3, 3, tf.int32)),
        Bad(lambda tf: tf.random.stateless_uniform([2], [1, 2], dtype=tf.int32)),
    ),
    Record(
        "RandomShuffle",
        Sample(
            _seeded(lambda tf, x: tf.random.shuffle(x, 4)),
            rand(7, 2),
            dtypes=("float32", "int64", "string", "bool"),
            order=0,
        ),
        [Sample(lambda tf, x: tf.random.shuffle(x), rand(*s), order=0) for s in [(), (0,), (1, 3)]],
    ),
    Record(
        "StatelessShuffle",
        Sample(
            lambda tf, x, seed: tf.random.experimental.stateless_shuffle(x, seed),
            rand(9),
            SEED,
            order=0,
        ),
    ),
    Record(
        "Multinomial",
        Sample(
            _seeded(lambda tf, x: tf.random.categorical(x, 5, seed=4)),
            rand(6, 5),
            dtypes=REALS,
            order=0,
        ),
        Sample(
            _seeded(lambda tf, x: tf.random.categorical(x, 6, tf.int32, 4)),
            [[0, -np.inf, 1, np.nan], [-np.inf] * 4, [1e30, np.inf, 0, 0]],
            order=0,
        ),
        Sample(lambda tf, x: tf.random.categorical(x, 0), rand(2, 3), order=0),
        Bad(lambda tf, x: tf.random.categorical(x, 2), rand(3)),
        Bad(lambda tf, x: tf.random.categorical(x, 2), rand(3, 0)),
        Bad(lambda tf, x: tf.random.categorical(x, -1), rand(3, 2)),
        Bad(lambda tf, x: tf.random.categorical(x, 1, tf.float32), rand(3, 2)),
    ),
    Record(
        "StatelessMultinomial",
        Sample(
            lambda tf, x, seed: tf.random.stateless_categorical(x, 3, seed),
            rand(3, 4),
            SEED,
            order=0,
        ),
    ),
    Record(
        "RandomGamma",
        Sample(
            _seeded(lambda tf, a, b: tf.random.gamma([3], a, b, a.dtype, 4)),
            ALPHAS,
            [[1], [2]],
            dtypes=FLOATS[:2],
            **_GAMMA,
        ),
        Sample(
            _seeded(lambda tf, a: tf.random.gamma([2], a, None, "float16", 4)),
            np.float16(3),
            order=0,
        ),
        Sample(lambda tf: tf.random.gamma([0], [1.0, 2.0])),
        Bad(lambda tf, shape: tf.random.gamma(shape, 1.0), np.int32([-1])),
    ),
    Record(
        "RandomGammaGrad",
        Sample(
            lambda tf, a, x: raw(tf, "RandomGammaGrad", alpha=a, sample=x),
            ALPHAS[:3],
            [[0.0], [0.4], [5.0]],
            dtypes=FLOATS[:2],
            order=0,
        ),
    ),
    Record(
        "StatelessRandomGammaV2",
        Sample(
            lambda tf, seed, a: raw(tf, "StatelessRandomGammaV2", shape=[2, 4], seed=seed, alpha=a),
            SEED,
            ALPHAS,
            **_GAMMA,
        ),
    ),
    Record(
        "StatelessRandomGammaV3",
        Sample(
            lambda tf, seed, a: tf.random.stateless_gamma([2, 4], seed, a, None, a.dtype),
            SEED,
            ALPHAS,
            **_GAMMA,
        ),
        Bad(lambda tf, a: tf.random.stateless_gamma([4, 2], [1, 2], a), ALPHAS),
    ),
    Record(
        "RandomPoissonV2",
        Sample(
            _seeded(lambda tf, rate: tf.random.poisson([4], rate, rate.dtype, 4)),
            [0, 3, 10, 70],
            dtypes=(*REALS, *INDICES),
            order=0,
        ),
    ),
    Record(
        "StatelessRandomPoisson",
        Sample(
            lambda tf, seed, x: tf.random.stateless_poisson([4, 2], seed, x),
            SEED,
            [0.5, 33],
            order=0,
        ),
        Bad(lambda tf, x: tf.random.stateless_poisson([3], [1, 2], x), [1, 2]),
    ),
    Record(
        "StatelessRandomBinomial",
        Sample(
            lambda tf, seed, n, p: tf.random.stateless_binomial([2, 3, 5], seed, n, p),
            SEED,
            [[0], [9], [200]],
            [0, 0.2, 0.5, 0.9, 1],
            dtypes=REALS,
            order=0,
        ),
        Bad(lambda tf, n: tf.random.stateless_binomial([3], [1, 2], n, 0.5), [1, 2]),
    ),
    Record("StatefulRandomBinomial", Sample(_binomial, STATE, [8, 90], 0.4, order=0)),
    Record(
        "RngReadAndSkip",
        Sample(_skip, STATE, np.uint64(3)),
        Bad(_skip, variable(np.int64([1, 2])), np.uint64(3)),
    ),
]
