"""Samples of classes, for losses that cannot afford to look at every class."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from keenflow.core import dtypes
from keenflow.core.attributes import Attr
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.op import Effect, Op, not_differentiable
from keenflow.core.shapes import Shape, require_shape, with_rank
from keenflow.core.tensor import Array
from keenflow.ops import indices
from keenflow.ops.flags import as_flag
from keenflow.ops.random_streams import Source, reserve, run_seeded
from keenflow.ops.results import named_results


class Law(NamedTuple):
    """Classes from blocks of bits, the chance of each class, and how many classes can be drawn."""

    draw: Callable[[Array], Array]
    probability: Callable[[Array], Any]
    possible: int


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


def sampler_op(op_name: str, law: Callable[..., Law], **more: Any) -> Op:
    """`law` takes `range_max` and the attributes `more`."""

    def kernel(true_classes: Array, seed: int, seed2: int, stream: Any, **attrs: Any) -> Any:
        _shapes(true_classes, **attrs)
        count, classes = attrs["num_sampled"], attrs["range_max"]
        draw, probability, possible = law(classes, **{name: attrs[name] for name in more})
        if attrs["unique"] and count > possible:
            raise invalid(f"{count} different classes cannot be drawn from {possible}")
        if ((true_classes < 0) | (true_classes >= classes)).any():
            raise invalid(f"The true classes must be in [0, {classes})")
        indices.check_room([count], 64)
        source = reserve((op_name, *sorted(attrs.items())), seed, seed2, stream, 2 * count)
        sampled, tries = _sample(draw, source, count, attrs["unique"])
        chances = [probability(x) for x in (true_classes, sampled)]
        counts = [p * count if tries == count else -np.expm1(tries * np.log1p(-p)) for p in chances]
        return [sampled, *counts]

    return _declare(op_name, kernel, _shapes, range_max=Attr("int"), **more)


def _declare(op_name: str, kernel: Any, shape: Any, **more: Any) -> Op:
    required = {"num_true": Attr("int"), "num_sampled": Attr("int"), "unique": Attr("bool")}
    return Op(
        op_name,
        "true_classes: int64",
        "sampled_candidates: int64, true_expected_count: float32, sampled_expected_count: float32",
        attrs={**required, **more, "seed": 0, "seed2": 0, "stream": None},
        effects=Effect.RANDOM,
        kernel=kernel,
        shape=shape,
        gradient=not_differentiable,
    )


def run_sampler(op: Op, true_classes: Any, unique: Any, seed: Any, **given: Any) -> Any:
    attrs = {
        key: indices.int_attribute(value, key) if op.attr_kinds[key] == "int" else value
        for key, value in given.items()
    }
    classes = to_tensor(true_classes, dtypes.int64)
    results: Any = run_seeded(op, seed, classes, unique=as_flag(unique, "unique"), **attrs)
    return named_results(op)(*results)


def _sampler(
    op_name: str, draw: Callable[[Array, int], Array], probability: Callable[[Array, int], Any]
) -> Callable[..., Any]:
    op = sampler_op(op_name, lambda n: Law(lambda x: draw(x, n), lambda x: probability(x, n), n))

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
        sizes = {"num_true": num_true, "num_sampled": num_sampled, "range_max": range_max}
        return run_sampler(op, true_classes, unique, seed, **sizes)

    return sample


uniform_candidate_sampler = _sampler(
    "UniformCandidateSampler", _uniform, lambda x, classes: np.full(x.shape, 1 / classes)
)
log_uniform_candidate_sampler = _sampler(
    "LogUniformCandidateSampler",
    _log_uniform,
    lambda x, classes: np.log1p(1 / (x + 1.0)) / math.log1p(classes),
)


def _all_shapes(true_classes: Any, **attrs: Any) -> list[Shape]:
    return _shapes(true_classes, range_max=attrs["num_sampled"], **attrs)


def _all(true_classes: Array, **attrs: Any) -> list[Array]:
    _all_shapes(true_classes, **attrs)
    indices.check_room([count := attrs["num_sampled"]], 12)
    return [np.arange(count), np.ones(true_classes.shape, np.float32), np.ones(count, np.float32)]


AllCandidateSampler = _declare("AllCandidateSampler", _all, _all_shapes)


def all_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    seed: Any = None,
    name: str | None = None,
) -> Any:
    """Every class below `num_sampled`, once: for checking a sampled loss against the full one."""
    sizes = {"num_true": num_true, "num_sampled": num_sampled}
    return run_sampler(AllCandidateSampler, true_classes, unique, seed, **sizes)
