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


RECORDS = [
    record("UniformCandidateSampler", "uniform_candidate_sampler"),
    record("LogUniformCandidateSampler", "log_uniform_candidate_sampler"),
]
