"""The ops on a variable that holds Philox's state: the counter's two halves, then the key."""

import math
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, NotLowered, Term
from keenflow.core.op import Effect, Op, Operand, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array
from keenflow.ops import indices, resource
from keenflow.ops.philox import BLOCKS_PER_ELEMENT, Philox
from keenflow.ops.random_ops import requested_sizes
from keenflow.ops.sampling import distributions, rejection
from keenflow.ops.sampling.keys import check_philox, require_philox, words_of

STATE_SIZE = 3


def _advance(handle: Array, alg: Array, blocks: int) -> Array:
    """Moves the counter on in one atomic step, and returns the state as it was."""
    require_philox(alg)
    storage = resource.storage_of(handle, np.dtype(np.int64))
    with storage.lock:
        state = storage.own()
        if state.ndim != 1 or state.size < STATE_SIZE:
            raise invalid(f"Philox's state has 3 elements, not shape {shapes.show(state.shape)}")
        before, words = state[:STATE_SIZE].copy(), state.view(np.uint64)
        counter = (int(words[1]) << 64 | int(words[0])) + blocks
        words[1], words[0] = divmod(counter % 2**128, 2**64)
    return before


def _skip_shape(handle: Any, alg: Any, delta: Any) -> Shape:
    indices.require_scalar(alg.shape, "alg")
    indices.require_scalar(delta.shape, "delta")
    return (STATE_SIZE,)


def _read_and_skip(handle: Array, alg: Array, delta: Array) -> Array:
    _skip_shape(handle, alg, delta)
    return _advance(handle, alg, int(delta) * BLOCKS_PER_ELEMENT % 2**64)


def _lower_read_and_skip(m: Builder, handle: Term, alg: Term, delta: Term) -> Term:
    before = m.read(handle)
    if before.dtype is not dtypes.int64 or before.shape != (STATE_SIZE,):
        raise NotLowered
    check_philox(m, alg)
    start, sequence, key = words_of(m, before, STATE_SIZE)
    moved = start + delta * BLOCKS_PER_ELEMENT
    words = moved, sequence + m.cast(moved < start, dtypes.uint64), key
    m.write(handle, m.cast(m.concat([m.reshape(word, [1]) for word in words], 0), dtypes.int64))
    return before


RngReadAndSkip = Op(
    "RngReadAndSkip",
    "resource: resource, alg: int32, delta: uint64",
    "value: int64",
    effects=Effect.READ | Effect.WRITE,
    kernel=_read_and_skip,
    shape=_skip_shape,
    lower=_lower_read_and_skip,
    gradient=not_differentiable,
)


def _binomial(
    handle: Array, alg: Array, shape: Array, counts: Array, probs: Array, dtype: dtypes.DType
) -> Array:
    sizes = requested_sizes(shape)
    batches = math.prod(distributions.check_ending(tuple(sizes), (counts, probs)) or ())
    # How far TensorFlow moves the counter, which is not how much it reads.
    blocks = 50 * BLOCKS_PER_ELEMENT * (math.prod(sizes) + 3 * batches)
    start, sequence, key = _advance(handle, alg, blocks).view(np.uint64).tolist()
    source = Philox(key, sequence, start)
    return distributions.drawn(rejection.binomial, source, shape, counts, probs, dtype=dtype)


def _binomial_shape(handle: Operand, alg: Operand, *operands: Operand, **attrs: Any) -> Shape:
    indices.require_scalar(alg.shape, "algorithm")
    return distributions.ends_with(*operands)


StatefulRandomBinomial = Op(
    "StatefulRandomBinomial",
    "resource: resource, algorithm: int64, shape: S, counts: T, probs: T",
    "output: dtype",
    effects=Effect.READ | Effect.WRITE,
    kernel=_binomial,
    shape=_binomial_shape,
    gradient=not_differentiable,
    **distributions.BINOMIAL,
)
