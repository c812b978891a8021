"""Where a random op's bits come from: its pair of seeds, and how far its stream has got.

TensorFlow keeps a counter in each kernel. Eager calls share a kernel if their op, dtypes and seeds
are equal, each node of a trace has its own, and `set_seed` discards them all.
"""

import contextlib
import functools
import operator
import os
import weakref
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from keenflow.core import fastpath
from keenflow.core.contexts import running
from keenflow.core.locks import new_lock
from keenflow.core.op import Op
from keenflow.core.state import local
from keenflow.core.tensor import Array, Tensor
from keenflow.ops.philox import BLOCKS_PER_ELEMENT, Philox

__all__ = ["set_seed"]

_SEED_LIMIT = 2**31 - 1
_DEFAULT_GLOBAL_SEED = 87654321
_NO_LOCK = contextlib.nullcontext()


class Source(Protocol):
    """The bits of one draw."""

    def blocks(self, count: int) -> Array: ...
    def blocks_at(self, offsets: Array) -> Array: ...
    def skip(self, count: int) -> "Source": ...


class Stream:
    """The identity of one counter on each device. It is the attribute `stream` of a random op."""

    __slots__ = ("__weakref__", "epoch", "positions", "variable")

    def __init__(self) -> None:
        self.epoch = 0
        self.positions: dict[str, Any] = {}
        # It is made for compiled code that moves the counter. Its lock then guards the stream.
        self.variable: Any = None

    def state(self, seed: int, seed2: int) -> Array:
        """The key, the sequence and the start on the running device, to be changed in place."""
        self._follow_seed()
        device = running().device.name
        state: Array | None = self.positions.get(device)
        if state is None:
            state = self.positions[device] = np.array([seed % 2**64, seed2 % 2**64, 0], np.uint64)
        return state

    def kept_elsewhere(self, place: str, make: Callable[[], Any]) -> Any:
        """What stands for the counter that another process has, until the next `set_seed`."""
        with _lock:
            self._follow_seed()
            if place not in self.positions:
                self.positions[place] = make()
            return self.positions[place]

    def _follow_seed(self) -> None:
        if self.epoch != _seeds.epoch:
            self.epoch, self.positions = _seeds.epoch, {}

    def as_variable(self, make: Callable[[], Any]) -> Any:
        with _lock:
            self.variable = self.variable or make()
            return self.variable

    def fresh(self) -> "Stream":
        """The stream for a copy of this node in another trace."""
        return Stream()

    def __repr__(self) -> str:
        return "<stream>"


class _Unseeded:
    """No particular numbers are owed without a seed, so they come from a quicker generator."""

    def blocks(self, count: int) -> Array:
        words: Array = entropy().bit_generator.random_raw(2 * count).view(np.uint32)
        return words.reshape(count, 4)

    def blocks_at(self, offsets: Array) -> Array:
        return self.blocks(offsets.size)

    def skip(self, count: int) -> "Source":
        return self


@functools.cache
def entropy() -> Any:
    """The NumPy generator of this process, for draws without a seed."""
    return np.random.Generator(np.random.SFC64())


@dataclass
class _Trace:
    seed: int | None
    ops_without_seed: int = 0


class _Seeds:
    """What `set_seed` replaces."""

    def __init__(self, seed: int | None, epoch: int) -> None:
        self.seed = seed
        self.epoch = epoch
        self.streams: dict[Hashable, Stream] = {}
        self.unused: list[int] = []
        self._op_seeds: Any = None

    def next_op_seed(self) -> int:
        with _lock:
            if self.unused:
                return self.unused.pop(0)
            if self._op_seeds is None:
                import random  # Not needed at start-up.

                self._op_seeds = random.Random(self.seed)
            seed: int = self._op_seeds.randint(0, _SEED_LIMIT)
            return seed


_lock = new_lock()
_seeds = _Seeds(None, 0)
_traces: "weakref.WeakKeyDictionary[Any, _Trace]" = weakref.WeakKeyDictionary()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=entropy.cache_clear)


def _as_seed(seed: Any) -> int | None:
    if isinstance(seed, float) and seed.is_integer():
        return int(seed)
    try:
        return None if seed is None else operator.index(seed)
    except TypeError:
        raise TypeError(f"A seed must be an integer or None, not {seed!r}") from None


def set_seed(seed: Any) -> None:
    """Sets the global seed, and starts every stream again. Inside a trace, sets only its seed."""
    global _seeds
    seed = _as_seed(seed)
    context = local.state.context
    if context is not None:
        _trace_of(context).seed = seed
        return
    with _lock:
        _seeds = _Seeds(seed, _seeds.epoch + 1)


def epoch() -> int:
    """How often `set_seed` has been called."""
    return _seeds.epoch


def rewind(device: str, streams: Iterable[Stream]) -> None:
    """Starts these streams, and those that eager calls share, again on one device."""
    with _lock:
        for stream in [*streams, *_seeds.streams.values()]:
            stream.positions.pop(device, None)


def _trace_of(context: Any) -> _Trace:
    trace = _traces.get(context)
    if trace is None:
        outer = context._enclosing
        trace = _traces[context] = _Trace(_seeds.seed if outer is None else _trace_of(outer).seed)
    return trace


def _pair(global_seed: int | None, op_seed: int) -> dict[str, int]:
    first = (_DEFAULT_GLOBAL_SEED if global_seed is None else global_seed) % _SEED_LIMIT
    second = op_seed % _SEED_LIMIT
    # Two zeros mean that there is no seed.
    return {"seed": first, "seed2": second if first or second else _SEED_LIMIT}


_unseeded = functools.cache(fastpath.unary)


def run_seeded(op: Op, seed: Any, *inputs: Tensor, **attrs: Any) -> Tensor:
    """Runs a random op with the seeds that follow from the global seed and its own, `seed`."""
    seed = _as_seed(seed)
    context, seeds = local.state.context, _seeds
    if context is not None:
        trace = _trace_of(context)
        counted = seed is None and trace.seed is not None
        seed = trace.ops_without_seed if counted else seed
        pair = {} if seed is None else _pair(trace.seed, seed)
        result = op(*inputs, **attrs, **pair, stream=Stream())
        trace.ops_without_seed += counted
        return result
    if seed is not None:
        return op(*inputs, **attrs, **_pair(seeds.seed, seed))
    if seeds.seed is None:
        if len(inputs) == 1 and op.single_output:
            return _unseeded(op, **attrs)(inputs[0])
        return op(*inputs, **attrs)
    # Each such call has new seeds, so its stream is not kept: memory would grow without end.
    seed = seeds.next_op_seed()
    try:
        return op(*inputs, **attrs, **_pair(seeds.seed, seed), stream=Stream())
    except Exception:
        seeds.unused.append(seed)
        raise


def reserve(kernel: Hashable, seed: int, seed2: int, stream: Stream | None, count: int) -> Source:
    """The bits for `count` elements: from `stream`, or else from the one shared by `kernel`."""
    return reserve_blocks(kernel, seed, seed2, stream, count * BLOCKS_PER_ELEMENT)


def reserve_blocks(
    kernel: Hashable, seed: int, seed2: int, stream: Stream | None, blocks: int
) -> Source:
    if seed == 0 and seed2 == 0:
        return _Unseeded()
    with _lock:
        if stream is None:
            stream = _seeds.streams.setdefault((kernel, seed, seed2), Stream())
        with _NO_LOCK if stream.variable is None else stream.variable.lock:
            state = stream.state(seed, seed2)
            start = state.item(2)
            state[2] = (start + blocks) % 2**64
    return Philox(seed, seed2, start)
