"""Samples of classes in proportion to given weights."""

import functools
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors
from keenflow.core.attributes import Attr
from keenflow.core.errors import invalid
from keenflow.core.tensor import Array
from keenflow.ops import indices
from keenflow.ops.candidates import Law, run_sampler, sampler_op
from keenflow.ops.random_ops import unit_floats


def _aliases(weights: Array) -> tuple[Array, Array]:
    """Walker's table: each slot is its own class with some chance, and else one other class."""
    shares = (weights.astype(np.float64) * len(weights) / weights.sum(dtype=np.float64)).tolist()
    others = list(range(len(shares)))
    small = [slot for slot in others if shares[slot] < 1]
    large = [slot for slot in others if shares[slot] >= 1]
    while small and large:
        slot, donor = small.pop(), large.pop()
        others[slot] = donor
        shares[donor] = shares[donor] + shares[slot] - 1
        (small if shares[donor] < 1 else large).append(donor)
    return np.array(shares, np.float32), np.array(others, np.int64)


@functools.lru_cache(4)
def _law(
    classes: int,
    vocab_file: str,
    distortion: float,
    num_reserved_ids: int,
    num_shards: int,
    shard: int,
    unigrams: tuple[float, ...],
) -> Law:
    if vocab_file:
        raise errors.UnimplementedError(None, None, "`vocab_file` is not built; give `unigrams`")
    if not 0 <= shard < num_shards:
        raise invalid(f"shard must be in [0, {num_shards}), not {shard}")
    reserved = indices.zeros([num_reserved_ids], np.dtype(np.float32))
    weights = np.append(reserved, np.array(unigrams, np.float32) ** distortion)[shard::num_shards]
    if len(weights) != classes:
        raise invalid(f"range_max is {classes}, but there are {len(weights)} weights")
    total = weights.sum()
    if weights.min() < 0 or not 0 < total < np.inf:
        raise invalid("The unigrams must be finite, not negative, and not all zero")
    shares, others = _aliases(weights)

    def draw(words: Array) -> Array:
        chances, bits = words.reshape(-1, 2).T
        slots = bits % classes
        return np.where(unit_floats(chances, dtypes.float32) < shares[slots], slots, others[slots])

    # A class that is too rare for float32 to pick must not be waited for.
    possible = np.count_nonzero(weights * classes > total * np.finfo(np.float32).eps)
    return Law(draw, lambda x: weights[x] / total, int(possible))


FixedUnigramCandidateSampler = sampler_op(
    "FixedUnigramCandidateSampler",
    _law,
    vocab_file="",
    distortion=1.0,
    num_reserved_ids=0,
    num_shards=1,
    shard=0,
    unigrams=Attr("list(float)", ()),
)


def fixed_unigram_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    vocab_file: str = "",
    distortion: float = 1.0,
    num_reserved_ids: int = 0,
    num_shards: int = 1,
    shard: int = 0,
    unigrams: Any = (),
    seed: Any = None,
    name: str | None = None,
) -> Any:
    """Classes with chances in proportion to `unigrams ** distortion`, and their expected counts."""
    return run_sampler(
        FixedUnigramCandidateSampler,
        true_classes,
        unique,
        seed,
        num_true=num_true,
        num_sampled=num_sampled,
        range_max=range_max,
        vocab_file=vocab_file,
        distortion=float(distortion),
        num_reserved_ids=num_reserved_ids,
        num_shards=num_shards,
        shard=shard,
        unigrams=tuple(map(float, unigrams)),
    )
