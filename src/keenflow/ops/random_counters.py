"""The counters of the random ops, as variables that native code reads and moves on itself.

Each has as much of a `Storage` as a native call uses. Its array is a `Place`: the key, the
sequence and the start.
"""

import math
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from keenflow.core import dtypes
from keenflow.core.lowering import Builder, NotLowered
from keenflow.core.resources import Storage, make_handle
from keenflow.core.shapes import Size
from keenflow.core.tensor import Array
from keenflow.ops import random_streams
from keenflow.ops.philox import BLOCKS_PER_ELEMENT, Place
from keenflow.ops.random_streams import Stream

_SHAPE = (3,)


class _Counter(Storage):
    """That of a seeded node, on whichever device is running."""

    __slots__ = ("_handle", "_seeds", "_stream")

    is_kept = True

    def __init__(self, stream: Stream, seed: int, seed2: int) -> None:
        super().__init__(dtypes.uint64, _SHAPE)
        self._stream, self._seeds = stream, (seed, seed2)
        # Held weakly, since the collector cannot find a cycle through an array.
        self._handle: Callable[[], Array | None] = lambda: None

    def own(self) -> Array:
        return self._stream.state(*self._seeds)

    def handle(self) -> Array:
        with self.lock:
            if (handle := self._handle()) is None:
                handle = make_handle(self)._value
                self._handle = weakref.ref(handle)
        return handle


class _Unseeded:
    """Every call gets a new key, so calls share nothing, and it is its own idle lock."""

    rank = -1
    is_kept = False

    def __init__(self) -> None:
        self.lock = self

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass

    def own(self) -> Array:
        state: Array = random_streams.entropy().bit_generator.random_raw(_SHAPE[0])
        return state


_UNSEEDED = make_handle(_Unseeded())._value


def handle_of(attrs: Mapping[str, Any]) -> Array | None:
    """The counter of a node with these attributes. None if it has no stream of its own."""
    if "stream" not in attrs:
        return None
    stream, seed, seed2 = attrs["stream"], attrs["seed"], attrs["seed2"]
    if not (seed or seed2):
        return _UNSEEDED
    if stream is None:
        return None
    handle: Array = stream.as_variable(lambda: _Counter(stream, seed, seed2)).handle()
    return handle


def without_seeds(attrs: Mapping[str, Any]) -> Mapping[str, Any]:
    """The attributes, with only as much of the seeds and the stream as compiled code depends on."""
    if "stream" not in attrs:
        return attrs
    is_seeded, is_shared = bool(attrs["seed"] or attrs["seed2"]), attrs["stream"] is None
    return {**attrs, "seed": is_seeded, "seed2": None, "stream": is_shared}


def reserve(m: Builder, sizes: Sequence[Size], attrs: Mapping[str, Any]) -> Place:
    """The lowering of `random_streams.reserve`."""
    if (array := handle_of(attrs)) is None:
        raise NotLowered
    handle = m.own_variable(array, dtypes.uint64, _SHAPE)
    state = m.read(handle)
    blocks = m.cast(m.literal(math.prod(sizes), dtypes.int64), dtypes.uint64) * BLOCKS_PER_ELEMENT
    m.write(handle, state + m.literal([0, 0, 1], dtypes.uint64) * blocks)
    key, sequence, start = (m.reshape(m.slice(state, [at], [1], [1]), ()) for at in range(3))
    return Place(key, sequence, start, is_ordered=array is not _UNSEEDED)
