"""The storage of a variable, and the copy-on-write rule that makes every read a snapshot."""

import itertools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors, shapes
from keenflow.core.dtypes import DType
from keenflow.core.loans import unlent
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, EagerTensor, wrap

_ALIGNMENT = 64
_ranks = itertools.count()
_live: "set[weakref.ref[Storage]]" = set()


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """An array that starts on a cache line, so that no vector load straddles two."""
    if dtype.hasobject:
        return np.empty(shape, dtype)
    size = shapes.element_count(shape) * dtype.itemsize
    raw = np.empty(size + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % _ALIGNMENT)


class Storage:
    """A variable's current array.

    `shared` is set once anyone else may hold that array; it is then never written again.
    `version` counts the writes. `lock` guards all three. Whoever needs several locks takes them
    in the order of `rank`. It is reentrant, since a signal's handler may run while it is held.
    """

    __slots__ = (
        "__weakref__",
        "aligned",
        "dtype",
        "lock",
        "rank",
        "shape",
        "shared",
        "value",
        "version",
    )

    def __init__(self, dtype: DType, shape: Shape) -> None:
        self.dtype = dtype
        self.shape = shape
        self.value: Array | None = None
        self.shared = self.aligned = False
        self.version = 0
        self.lock: Any = threading.RLock()
        self.rank = next(_ranks)
        _live.add(weakref.ref(self, _live.discard))

    def peek(self) -> Any:
        """The array or None, for its shape and dtype only: it may be on another device."""
        return self.value

    def current(self) -> Array:
        """The array, without a claim on it: only its shape is safe to use outside the lock."""
        value = self.value
        if value is None:
            raise errors.FailedPreconditionError(
                None,
                None,
                "The variable has no value: it was never assigned, was destroyed, or was being "
                "written when this process was forked",
            )
        return value

    def current_shape(self) -> tuple[int, ...]:
        held = self.peek()
        return (self.current() if held is None else held).shape

    def read(self) -> Array:
        if self.lock._is_owned():
            # The write that was interrupted goes on afterwards, in place.
            return self.current().copy()
        with self.lock:
            self.shared = True
            value = self.value
        return self.current() if value is None else value

    def assign(self, value: Array) -> None:
        """Takes a tensor's array, without a copy unless an outsider can write to it."""
        if self.lock._is_owned():
            raise _interrupted()
        if value.base is not None:
            value = unlent(value)
        with self.lock:
            self.value = value
            self.shared = True
            self.version += 1

    def update(self, combine: Callable[..., Any], operand: Array) -> None:
        """Sets the value to the ufunc `combine(value, operand)` as one atomic step."""
        if self.lock._is_owned():
            raise _interrupted()
        with self.lock:
            old = self.current()
            if old.shape != operand.shape:
                raise errors.invalid(
                    f"Cannot update a variable of shape {shapes.show(old.shape)} with a tensor "
                    f"of shape {shapes.show(operand.shape)}: the shapes must be equal"
                )
            new = np.empty(old.shape, old.dtype) if self.shared else old
            combine(old, operand, new)
            self.value = new
            self.aligned = self.aligned and not self.shared
            self.shared = False
            self.version += 1

    def close(self) -> bool:
        """Drops the value. False if there was none."""
        with self.lock:
            value, self.value = self.value, None
            self.version += 1
        return value is not None

    def own(self) -> Array:
        """An aligned array to overwrite in place. The caller holds the lock until it is done."""
        value = self.current()
        if self.shared or not self.aligned:
            copy = aligned_empty(value.shape, value.dtype)
            copy[...] = value
            self.value = value = copy
            self.shared, self.aligned = False, True
        self.version += 1
        return value


def _interrupted() -> errors.OpError:
    message = "A signal's handler cannot assign to a variable whose update it has interrupted"
    return errors.FailedPreconditionError(None, None, message)


def _after_fork() -> None:
    """A lock that is held belongs to a thread that is gone, and its write may be half done."""
    for reference in _live.copy():
        storage = reference()
        if storage is None:
            continue
        if storage.lock.acquire(blocking=False):
            storage.lock.release()
        else:
            storage.lock._at_fork_reinit()
            if not storage.shared:
                storage.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def make_handle(resource: Any) -> EagerTensor:
    """A scalar tensor that refers to a resource. Kernels get it back with `handle.item()`.

    A resource has a `shape`, which is None unless it is a variable, and a `close` like `Storage`'s.
    """
    holder = np.empty((), object)
    holder[()] = resource
    return wrap(holder, dtypes.resource)
