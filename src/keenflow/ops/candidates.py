"""Samples of classes, for losses that cannot afford to look at every class."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.attributes import Attr
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.op import Effect, Op, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array
from keenflow.ops import indices
from keenflow.ops.flags import as_flag
from keenflow.ops.random_streams import Source, reserve, run_seeded
from keenflow.ops.results import named_results
from keenflow.ops.windows.geometry import require_shape, with_rank


def _uniform(words: Array, classes: int) -> Array:
    bits = words.view(np.uint64).ravel()
    # The least draws would favour the first classes, unless the classes divide 2**64.
    unbiased: Array = bits[bits >= 2**64 % classes] % classes
    return unbiased.astype(np.int64)


def _log_uniform(words: Array, classes: int) -> Array:
    pairs = words.reshape(-1, 2)
    units = (pairs[:, 0] & 0xFFFFF) * 2.0**-20 + pairs[:, 1] * 2.0**-52
    drawn: Array = (np.exp(units * math.log1p(classes)).astype(np.int64) - 1) % classes
    return drawn


def _sample(
    draw: Callable[[Array], Array], source: Source, count: int, unique: bool
) -> tuple[Array, int]:
    """The classes, and how many draws it took to find them."""
    drawn, blocks = np.empty(0, np.int64), count
    while True:
        drawn = np.append(drawn, draw(source.blocks(blocks)))
        kept = np.sort(np.unique(drawn, True)[1]) if unique else np.arange(len(drawn))
        if len(kept) >= count:
            return drawn[kept[:count]], int(kept[count - 1]) + 1
        source, blocks = source.skip(blocks), 2 * blocks


def _shapes(
    true_classes: Any, num_true: int, num_sampled: int, unique: bool, range_max: int, **_: Any
) -> list[Shape]:
    if min(num_true, num_sampled, range_max) < 1:
        raise invalid("num_true, num_sampled and range_max must be positive")
    shape = (with_rank(true_classes.shape, 2, "true classes")[0], num_true)
    require_shape(true_classes.shape, shape, "true classes")
    return [(num_sampled,), shape, (num_sampled,)]


def _sampler(
    op_name: str, draw: Callable[[Array, int], Array], probability: Callable[[Array, int], Any]
) -> Callable[..., Any]:
    def kernel(true_classes: Array, seed: int, seed2: int, stream: Any, **attrs: Any) -> Any:
        _shapes(true_classes, **attrs)
        count, classes = attrs["num_sampled"], attrs["range_max"]
        if attrs["unique"] and count > classes:
            raise invalid(f"{count} different classes cannot be drawn from {classes}")
        if ((true_classes < 0) | (true_classes >= classes)).any():
            raise invalid(f"The true classes must be in [0, {classes})")
        indices.check_room([count], 64)
        source = reserve((op_name, *sorted(attrs.items())), seed, seed2, stream, 2 * count)
        sampled, tries = _sample(lambda words: draw(words, classes), source, count, attrs["unique"])
        chances = [probability(x, classes) for x in (true_classes, sampled)]
        counts = [p * count if tries == count else -np.expm1(tries * np.log1p(-p)) for p in chances]
        return [sampled, *counts]

    required = {name: Attr("int") for name in ("num_true", "num_sampled", "range_max")}
    op = Op(
        op_name,
        "true_classes: int64",
        "sampled_candidates: int64, true_expected_count: float32, sampled_expected_count: float32",
        attrs={**required, "unique": Attr("bool"), "seed": 0, "seed2": 0, "stream": None},
        effects=Effect.RANDOM,
        kernel=kernel,
        shape=_shapes,
        gradient=not_differentiable,
    )

    def sample(
        true_classes: Any,
        num_true: int,
        num_sampled: int,
        unique: bool,
        range_max: int,
        seed: Any = None,
        name: str | None = None,
    ) -> Any:
        """Classes below `range_max`, and how often the true and the drawn ones were expected."""
        given = zip(required, (num_true, num_sampled, range_max), strict=True)
        attrs = {key: indices.int_attribute(value, key) for key, value in given}
        classes = to_tensor(true_classes, dtypes.int64)
        results: Any = run_seeded(op, seed, classes, unique=as_flag(unique, "unique"), **attrs)
        return named_results(op)(*results)

    return sample


uniform_candidate_sampler = _sampler(
    "UniformCandidateSampler", _uniform, lambda x, classes: np.full(x.shape, 1 / classes)
)
log_uniform_candidate_sampler = _sampler(
    "LogUniformCandidateSampler",
    _log_uniform,
    lambda x, classes: np.log1p(1 / (x + 1.0)) / math.log1p(classes),
)
