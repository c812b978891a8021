"""Random choices among given things: an order of rows, and classes by their logits."""

from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType, as_dtype
from keenflow.core.errors import invalid
from keenflow.core.op import Effect, Op, Operand, not_differentiable
from keenflow.core.shapes import Shape, with_rank
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching, indices, random_ops
from keenflow.ops.random_streams import Source, entropy, reserve, reserve_blocks, run_seeded
from keenflow.ops.sampling.keys import KEY, SEED, key_of, stateless_op

# Up to this many rows, swapping the items of a list is quicker than a dozen NumPy calls.
_FEW = 200


def after_swaps(partners: Array) -> Array:
    """Where each item comes from, once item i has been swapped with `partners[i]` >= i in turn.

    Step i takes what the latest earlier step with the same partner put there, which is what lay
    at that step's own place. That was put there in the same way, so each item is the end of a
    chain of steps, and all chains are followed at once by doubling.
    """
    count = len(partners)
    if count <= _FEW:
        items = list(range(count))
        for place, partner in enumerate(partners.tolist()):
            items[place], items[partner] = items[partner], items[place]
        return np.array(items, np.intp)
    origins = np.arange(count)
    targets, steps = np.divmod(np.sort(partners * count + origins), count)
    repeats = targets[1:] == targets[:-1]
    is_last = np.append(~repeats, True)
    origins[targets[is_last]] = steps[is_last]
    while not np.array_equal(further := origins[origins], origins):
        origins = further
    result = partners.copy()
    result[steps[1:][repeats]] = origins[steps[:-1][repeats]]
    return result


def _swaps(value: Array) -> int:
    return len(value) - 1 if value.size > 1 else 0


def _shuffled(source: Source, value: Array) -> Array:
    swaps = _swaps(value)
    if not swaps:
        return value
    words = np.append(random_ops.random_integers(source, swaps, dtypes.uint32), np.uint32(0))
    places = np.arange(len(value))
    return value.take(after_swaps(places + words % (len(value) - places)), 0)


def _shuffle(value: Array, seed: int, seed2: int, stream: Any) -> Array:
    if _swaps(value) and not (seed or seed2):
        return value.take(entropy().permutation(len(value)), 0)
    blocks = -(-_swaps(value) // 4)
    return _shuffled(reserve_blocks((_shuffle, value.dtype), seed, seed2, stream, blocks), value)


RandomShuffle = Op(
    "RandomShuffle",
    "value: T",
    "output: T",
    types={"T": dtypes.PLAIN},
    attrs=random_ops.SEED_ATTRS,
    effects=Effect.RANDOM,
    kernel=_shuffle,
    shape=lambda value, **attrs: value.shape,
)
StatelessShuffle = stateless_op(
    "StatelessShuffle",
    f"value: T, {KEY}",
    "output: T",
    types={"T": dtypes.PLAIN},
    kernel=_shuffled,
    shape=lambda value: value.shape,
    gradient=None,
)


def _classes_shape(logits: Operand, num_samples: Operand, **attrs: Any) -> Shape:
    rows, _ = with_rank(logits.shape, 2, "logits")
    indices.require_scalar(num_samples.shape, "num_samples")
    return indices.as_shape([rows, indices.single(num_samples, "num_samples")])


def _count_at_most(totals: Array, wanted: Array) -> Array:
    """`searchsorted` to the right, row by row."""
    rows, width = totals.shape
    if rows <= width.bit_length() or wanted.shape[1] > 256:
        return np.array([t.searchsorted(w, "right") for t, w in zip(totals, wanted, strict=True)])
    found = np.zeros(wanted.shape, np.intp)
    for power in reversed(range(width.bit_length())):
        further = np.minimum(found + 2**power, width)
        found = np.where(np.take_along_axis(totals, further - 1, 1) <= wanted, further, found)
    return found


def _classes(source: Source, logits: Array, num_samples: Array, output_dtype: DType) -> Array:
    """A logit that is not finite is never drawn. A row of those gives the number of classes."""
    (rows, classes), (count,) = logits.shape, num_samples[None].tolist()
    indices.check_room([rows, count], 32)
    if not rows * count:
        return np.empty((rows, count), output_dtype._numpy)
    if not classes:
        raise invalid("The logits must have at least one class")
    weights = logits.astype(np.float64)
    if not logits.max() < np.inf:
        weights[~np.isfinite(weights)] = -np.inf
    weights -= weights.max(1, keepdims=True, initial=np.finfo(np.float64).min)
    totals = np.cumsum(np.exp(weights, weights), 1, out=weights)
    units = random_ops.SAMPLERS["uniform"](source, rows * count, dtypes.float64)[: rows * count]
    wanted = units.reshape(rows, count) * totals[:, -1:]
    return _count_at_most(totals, wanted).astype(output_dtype._numpy, copy=False)


def _multinomial(
    logits: Array, num_samples: Array, output_dtype: DType, seed: int, seed2: int, stream: Any
) -> Array:
    reserved = len(logits) * -(-max(int(num_samples), 0) // 4) * 8
    source = reserve((_multinomial, logits.dtype, output_dtype), seed, seed2, stream, reserved)
    return _classes(source, logits, num_samples, output_dtype)


_CLASS_TYPES = {"T": dtypes.REALS, "output_dtype": dtypes.INDICES}
Multinomial = Op(
    "Multinomial",
    "logits: T, num_samples: int32",
    "output: output_dtype",
    types=_CLASS_TYPES,
    attrs={"output_dtype": dtypes.int64, **random_ops.SEED_ATTRS},
    effects=Effect.RANDOM,
    kernel=_multinomial,
    shape=_classes_shape,
    gradient=not_differentiable,
    batch=batching.folded("logits"),
)
StatelessMultinomial = stateless_op(
    "StatelessMultinomial",
    f"logits: T, num_samples: int32, {SEED}",
    "output: output_dtype",
    types=_CLASS_TYPES,
    attrs={"output_dtype": dtypes.int64},
    kernel=_classes,
    shape=_classes_shape,
)


def shuffle(value: Any, seed: Any = None, name: str | None = None) -> Tensor:
    """The rows of `value` in a random order."""
    return run_seeded(RandomShuffle, seed, to_tensor(value))


def stateless_shuffle(
    value: Any, seed: Any, alg: Any = "auto_select", name: str | None = None
) -> Tensor:
    """The rows of `value` in an order that depends only on `seed`."""
    return StatelessShuffle(value, *key_of(seed, alg))


def _class_dtype(dtype: Any) -> DType:
    found = as_dtype(dtype or dtypes.int64)
    if found not in dtypes.INDICES:
        raise ValueError(f"The dtype of the classes must be int32 or int64, not {found.name}.")
    return found


def categorical(
    logits: Any, num_samples: Any, dtype: Any = None, seed: Any = None, name: str | None = None
) -> Tensor:
    """`num_samples` classes for each row of unnormalised log-probabilities."""
    inputs = to_tensor(logits), to_tensor(num_samples, dtypes.int32)
    return run_seeded(Multinomial, seed, *inputs, output_dtype=_class_dtype(dtype))


def stateless_categorical(
    logits: Any, num_samples: Any, seed: Any, dtype: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """`categorical`, with choices that depend only on `seed`."""
    return StatelessMultinomial(logits, num_samples, seed, output_dtype=_class_dtype(dtype))
