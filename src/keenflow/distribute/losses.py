"""Losses scaled so that the sum of the replicas' gradients is the gradient of the global batch."""

from typing import Any

from keenflow.core import dtypes, errors
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.distribute import strategies
from keenflow.ops import arithmetic, cast, measures, movement, reduce


def compute_average_loss(
    per_example_loss: Any, sample_weight: Any = None, global_batch_size: Any = None
) -> Tensor:
    """The sum of this replica's losses, over the size of the global batch."""
    losses = to_tensor(per_example_loss)
    if sample_weight is not None:
        losses = _weighted(losses, cast.cast(to_tensor(sample_weight), losses._dtype))
    if global_batch_size is None:
        global_batch_size = measures.shape(losses)[0] * _replica_count("compute_average_loss")
    size = to_tensor(global_batch_size)
    if size._dtype not in dtypes.INTEGERS:
        raise TypeError(f"`global_batch_size` must be an integer, not a {size._dtype.name}.")
    if size._shape not in ((), None):
        raise ValueError(f"`global_batch_size` must be a scalar, but has the shape {size.shape}.")
    if size._known is not None and size._known < 0:
        raise errors.invalid(f"`global_batch_size` cannot be negative, but is {size._known}")
    return arithmetic.divide_no_nan(reduce.reduce_sum(losses), cast.cast(size, losses._dtype))


def scale_regularization_loss(regularization_loss: Any) -> Tensor:
    """This replica's share of a loss that each of them computes in full."""
    return reduce.reduce_sum(regularization_loss) / _replica_count("scale_regularization_loss")


def _replica_count(caller: str) -> int:
    if strategies.has_strategy() and strategies.in_cross_replica_context():
        raise RuntimeError(f"`{caller}` must be called in a replica, inside `strategy.run`.")
    return strategies.get_strategy().num_replicas_in_sync


def _weighted(losses: Tensor, weights: Tensor) -> Tensor:
    """The weights may have one last axis more than the losses, or one less."""
    if losses.ndim is not None and weights.ndim:
        extra = weights.ndim - losses.ndim
        if extra == 1:
            weights = movement.squeeze(weights, [-1])
        elif extra == -1:
            weights = movement.expand_dims(weights, -1)
    return losses * weights
