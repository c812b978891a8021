"""The CTC loss and its gradient, against the sum over every path."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

import keenflow as tf

STEPS, CLASSES = 4, 3


def every_path(logits, labels, blank):
    paths = [
        path
        for path in itertools.product(range(CLASSES), repeat=STEPS)
        if [label for label, _ in itertools.groupby(path) if label != blank] == labels
    ]
    chosen = np.eye(CLASSES)[np.array(paths)]
    logs = tf.reduce_sum(chosen * tf.nn.log_softmax(logits[:, 0]), [1, 2])
    return -tf.reduce_logsumexp(logs)


def as_sparse(labels):
    places = tf.constant([[0, place] for place in range(len(labels))], tf.int64)
    return SimpleNamespace(indices=places, values=tf.constant(labels), dense_shape=[1, len(labels)])


@pytest.mark.parametrize("form", [lambda labels: [labels], as_sparse], ids=["dense", "sparse"])
@pytest.mark.parametrize(("labels", "blank"), [([1, 1, 2], 0), ([2, 0], 1), ([0], -1)])
def test_loss_sums_over_every_path(form, labels, blank):
    logits = tf.constant(np.random.RandomState(0).randn(STEPS, 1, CLASSES))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(logits)
        loss = tf.nn.ctc_loss(form(labels), logits, [len(labels)], [STEPS], blank_index=blank)
        expected = every_path(logits, labels, blank % CLASSES)
    np.testing.assert_allclose(loss, [expected], 1e-12)
    gradients = [tf.convert_to_tensor(tape.gradient(y, logits)) for y in (loss, expected)]
    np.testing.assert_allclose(*gradients, atol=1e-12)
