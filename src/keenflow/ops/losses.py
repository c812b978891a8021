"""Losses that are written in other ops, and the test of a prediction's rank."""

import math
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Op, not_differentiable
from keenflow.core.shapes import Shape, require_shape, with_rank
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import activations, batching, comparison, indices
from keenflow.ops.transcendental import exp, log


def _pair(labels: Any, logits: Any) -> tuple[Tensor, Tensor]:
    logits = to_tensor(logits)
    labels = to_tensor(labels, hint=logits._dtype)
    labels.shape.assert_is_compatible_with(logits.shape)
    return labels, logits


def weighted_cross_entropy_with_logits(
    labels: Any, logits: Any, pos_weight: Any, name: str | None = None
) -> Tensor:
    """The sigmoid cross entropy, with the term of the positive class times `pos_weight`."""
    labels, logits = _pair(labels, logits)
    positive = labels * pos_weight * activations.softplus(-logits)
    return positive + (1 - labels) * activations.softplus(logits)


def log_poisson_loss(
    targets: Any, log_input: Any, compute_full_loss: bool = False, name: str | None = None
) -> Tensor:
    """The negative log-likelihood of counts. The full loss has Stirling's `log(targets!)` too."""
    counts, log_rates = _pair(targets, log_input)
    loss = exp(log_rates) - log_rates * counts
    if not compute_full_loss:
        return loss
    # 0! and 1! are 1. No logarithm is taken there, so that the gradient is finite.
    trivial = (counts >= 0) & (counts <= 1)
    n = comparison.where(trivial, 1, counts)
    return loss + comparison.where(trivial, 0, n * log(n) - n + 0.5 * log(2 * math.pi * n))


def _in_top_k_shape(predictions: Any, targets: Any, k: Any) -> Shape:
    indices.require_scalar(k.shape, "k")
    rows = with_rank(predictions.shape, 2, "predictions")[:1]
    require_shape(targets.shape, rows, "targets")
    return shapes.merge(rows, targets.shape)


def _in_top_k(predictions: Array, targets: Array, k: Array) -> Any:
    _in_top_k_shape(predictions, targets, k)
    valid = (targets >= 0) & (targets < predictions.shape[1])
    if not valid.any():
        return valid
    own = np.take_along_axis(predictions, (targets * valid)[:, None], 1)
    return valid & np.isfinite(predictions).all(1) & ((predictions > own).sum(1) < k)


def _lower_in_top_k(m: Builder, predictions: Term, targets: Term, k: Term) -> Term:
    rows, classes = predictions.shape
    is_target = m.equal(m.iota((1, classes), 1, targets.dtype), m.reshape(targets, (rows, 1)))
    own = m.reduce("add", m.select(is_target, predictions, 0), [1], True)
    better = m.reduce("add", m.cast(predictions > own, k.dtype), [1])
    is_finite = m.reduce("min", m.abs(predictions) < math.inf, [1])
    return m.reduce("max", is_target, [1]) & is_finite & (better < k)


InTopKV2 = Op(
    "InTopKV2",
    "predictions: float32, targets: T, k: T",
    "precision: bool",
    types={"T": dtypes.INDICES},
    kernel=_in_top_k,
    shape=_in_top_k_shape,
    lower=_lower_in_top_k,
    gradient=not_differentiable,
    batch=batching.folded("predictions targets"),
)


def in_top_k(targets: Any, predictions: Any, k: Any, name: str | None = None) -> Tensor:
    """Whether fewer than `k` classes beat each target. False if its row is not all finite."""
    found: Tensor = InTopKV2(predictions, targets, k)
    return found
