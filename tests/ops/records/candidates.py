"""One draw of each sampler. The probes of `nn_functions` check the draws after it."""

import numpy as np

from tests.ops.samples import Bad, Record, Sample


def record(op, name):
    def draws(unique, classes):
        def run(tf, true_classes):
            tf.random.set_seed(3)
            return getattr(tf.random, name)(true_classes, 2, 6, unique, classes, seed=5)

        return run

    true_classes = np.int64([[0, 3], [6, 1]])
    return Record(
        op,
        Sample(draws(True, 7), true_classes),
        Sample(draws(False, 1000), true_classes),
        Bad(draws(True, 7), np.int64([[0, 1, 2]]), traced=False),
    )


def _by_unigrams(unique, classes=8, unigrams=(5, 1, 0, 9, 2, 2, 7), **more):
    def run(tf, true_classes):
        tf.random.set_seed(3)
        sampler = tf.random.fixed_unigram_candidate_sampler
        return sampler(true_classes, 1, 5, unique, classes, unigrams=unigrams, seed=5, **more)

    return run


TRUE = np.int64([[1], [4]])

RECORDS = [
    Record(
        "AllCandidateSampler",
        Sample(lambda tf, x: tf.random.all_candidate_sampler(x, 1, 5, True), TRUE),
    ),
    Record(
        "FixedUnigramCandidateSampler",
        Sample(_by_unigrams(True, num_reserved_ids=1, distortion=0.75), TRUE),
        Sample(_by_unigrams(False, 7), TRUE),
        Sample(_by_unigrams(False, 5, list(range(10)), num_shards=2, shard=1), TRUE),
    ),
    record("UniformCandidateSampler", "uniform_candidate_sampler"),
    record("LogUniformCandidateSampler", "log_uniform_candidate_sampler"),
]
