"""Repeats a whole tensor along its axes."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.composite_tensors import overloaded
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Forward, Op, Operand
from keenflow.core.shapes import Shape, Size, show
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import (
    batching,
    broadcasting,
    cast,
    indices,
    joining,
    measures,
    movement,
    ranges,
    reduce,
)
from keenflow.ops.indices import Gradients

__all__ = ["tile"]

# Up to here, one assignment that broadcasts is quicker than `np.tile`.
_SMALL = 1024
_MOST_AXES = 32


def _tiled(shape: Sequence[Size], counts: Sequence[Size]) -> tuple[Size, ...]:
    if len(counts) != len(shape) or any(count is not None and count < 0 for count in counts):
        raise invalid(
            f"multiples must have a count >= 0 for each axis of {show(shape)}: {show(counts)}"
        )
    return tuple(map(_times, shape, counts))


def _times(size: Size, count: Size) -> Size:
    if size is None or count is None:
        return 0 if 0 in (size, count) else None
    return size * count


def _interleaved(counts: Sequence[Size], shape: Sequence[Size]) -> list[Size]:
    """The result's shape with each axis cut in two: which copy, then where in that copy."""
    return [size for pair in zip(counts, shape, strict=True) for size in pair]


def _tile(x: Array, multiples: Array) -> Array:
    if multiples.ndim != 1:
        raise ValueError
    shape, once, copies = _layout(x.shape, tuple(multiples.tolist()))
    if shape == x.shape:
        return x
    indices.check_room(shape, x.itemsize)
    if 0 in shape:
        return np.empty(shape, x.dtype)
    if math.prod(shape) > _SMALL or len(copies) > _MOST_AXES:
        return np.tile(x, multiples.tolist())
    result = np.empty(copies, x.dtype)
    result[...] = x.reshape(once)
    return result.reshape(shape)


@functools.lru_cache(indices.KEPT)
def _layout(shape: tuple[int, ...], counts: tuple[int, ...]) -> tuple[Any, ...]:
    """The result's shape, then the input's and the result's with each axis cut in two."""
    once = _interleaved([1] * len(shape), shape)
    return _tiled(shape, counts), once, _interleaved(counts, shape)


def _tile_shape(x: Operand, multiples: Operand) -> Shape:
    counts = indices.vector(multiples, "multiples")
    if counts is None:
        return None if x.shape is None else (None,) * len(x.shape)
    return _tiled((None,) * len(counts) if x.shape is None else x.shape, counts)


def _lower_tile(m: Builder, x: Term, multiples: Term) -> Term:
    counts = m.ints(multiples)
    once = m.reshape(x, _interleaved([1] * len(counts), x.shape))
    return m.reshape(m.broadcast(once, _interleaved(counts, x.shape)), _tiled(x.shape, counts))


def _tile_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    multiples = forward.inputs[1]
    counts, shape = indices.known(multiples), broadcasting.input_shape(forward, 0)
    if counts is not None and type(shape) is tuple:
        copies = movement.reshape(upstream, _interleaved(counts, shape))
    else:
        sizes = cast.cast(indices.as_tensor(shape), multiples._dtype)
        pairs = joining.stack([multiples, sizes], axis=1)
        copies = movement.reshape(upstream, movement.reshape(pairs, (-1,)))
    if copies._shape is None:
        return [reduce.reduce_sum(copies, ranges.range(0, measures.rank(copies), 2)), None]
    return [reduce.reduce_sum(copies, tuple(range(0, len(copies._shape), 2))), None]


Tile = Op(
    "Tile",
    "input: T, multiples: Tmultiples",
    "output: T",
    types={"T": dtypes.PLAIN, "Tmultiples": dtypes.INDICES},
    kernel=_tile,
    shape=_tile_shape,
    lower=_lower_tile,
    saves="multiples",
    gradient=_tile_gradient,
    batch=batching.mapped(prepend={"multiples": 1}),
)


@overloaded
def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    """`input` repeated `multiples[i]` times along axis `i`."""
    return Tile(to_tensor(input), indices.as_tensor(multiples))
