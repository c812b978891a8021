"""Losses over the true classes and a sample of the others."""

from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops import comparison, creation, cross_entropy, joining, linalg, movement
from keenflow.ops.candidates import log_uniform_candidate_sampler
from keenflow.ops.cast import cast
from keenflow.ops.embeddings import embedding_lookup
from keenflow.ops.reduce import reduce_any, reduce_sum
from keenflow.ops.transcendental import log

_EXCLUDED = float(np.finfo(np.float32).min)


def _targets_and_logits(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int,
    sampled_values: Any,
    remove_accidental_hits: bool,
    seed: Any = None,
) -> tuple[Tensor, Tensor]:
    """A column for each true class, then one for each sampled class."""
    x, labels = to_tensor(inputs), cast(labels, dtypes.int64)
    if sampled_values is None:
        sampled_values = log_uniform_candidate_sampler(
            labels, num_true, num_sampled, True, num_classes, seed
        )
    sampled, true_counts, sampled_counts = map(movement.stop_gradient, sampled_values)
    labels, sampled = movement.reshape(labels, [-1, num_true]), cast(sampled, dtypes.int64)

    def rows(table: Any, ids: Tensor) -> Tensor:
        return cast(embedding_lookup(table, ids), x._dtype)

    true = reduce_sum(x[:, None] * rows(weights, labels), 2) + rows(biases, labels)
    others = linalg.matmul(x, rows(weights, sampled), transpose_b=True) + rows(biases, sampled)
    if remove_accidental_hits:
        hits = reduce_any(comparison.equal(labels[:, :, None], sampled), 1)
        others += comparison.where(hits, creation.constant(_EXCLUDED, x._dtype), 0)
    true -= cast(log(true_counts), x._dtype)
    others -= cast(log(sampled_counts), x._dtype)
    targets = [creation.ones_like(true) / num_true, creation.zeros_like(others)]
    return joining.concat(targets, 1), joining.concat([true, others], 1)


def nce_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = False,
    name: str = "nce_loss",
) -> Tensor:
    """The noise-contrastive loss of each row: a logistic loss for each true or sampled class."""
    sampling = num_sampled, num_classes, num_true, sampled_values, remove_accidental_hits
    pair = _targets_and_logits(weights, biases, labels, inputs, *sampling)
    return reduce_sum(cross_entropy.sigmoid_cross_entropy_with_logits(*pair), 1)


def sampled_softmax_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    seed: Any = None,
    name: str = "sampled_softmax_loss",
) -> Tensor:
    """The softmax cross entropy of each row, over its true classes and the sampled ones."""
    sampling = num_sampled, num_classes, num_true, sampled_values, remove_accidental_hits
    pair = _targets_and_logits(weights, biases, labels, inputs, *sampling, seed)
    return cross_entropy.softmax_cross_entropy_with_logits(*pair)
