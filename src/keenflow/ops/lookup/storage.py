"""The resource behind a lookup table."""

import threading
from itertools import repeat
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.dtypes import DType
from keenflow.core.errors import FailedPreconditionError, UnimplementedError, invalid
from keenflow.core.shapes import show
from keenflow.core.tensor import Array


def _same(a: Any, b: Any) -> bool:
    """NaN is a value like any other here."""
    return bool(a == b or (a != a and b != b))


def _same_entries(a: dict[Any, Any], b: dict[Any, Any]) -> bool:
    return a == b or (a.keys() == b.keys() and all(_same(x, b[key]) for key, x in a.items()))


class Table:
    """A mapping of scalars. Unless it is mutable, it is filled once."""

    shape = None

    def __init__(self, key_dtype: DType, value_dtype: DType, is_mutable: bool) -> None:
        self.kind = key_dtype, value_dtype, is_mutable
        self._key_dtype, self._value_dtype, self._is_mutable = self.kind
        self._entries: dict[Any, Any] | None = {} if is_mutable else None
        # Reentrant, for a signal's handler that saves the table.
        self._lock = threading.RLock()

    def check_dtypes(self, *given: Any) -> None:
        """`given` are the dtypes of keys, and perhaps of values."""
        for role, own, dtype in zip(("keys", "values"), self.kind[:2], given, strict=False):
            if dtypes.as_dtype(dtype) is not own:
                raise invalid(
                    f"The table's {role} are {own.name}, not {dtypes.as_dtype(dtype).name}"
                )

    def _filled(self) -> dict[Any, Any]:
        if self._entries is None:
            raise FailedPreconditionError(None, None, "The table is not initialized")
        return self._entries

    def _changeable(self) -> dict[Any, Any]:
        if not self._is_mutable:
            raise UnimplementedError(None, None, "A static table cannot be changed")
        return self._filled()

    def _pairs(self, keys: Array, values: Array) -> tuple[list[Any], list[Any]]:
        self.check_dtypes(keys.dtype, values.dtype)
        if keys.shape != values.shape:
            raise invalid(f"The keys {show(keys.shape)} and values {show(values.shape)} differ")
        return keys.ravel().tolist(), values.ravel().tolist()

    def size(self) -> int:
        return len(self._entries or ())

    def find(self, keys: Array, default: Array) -> Array:
        self.check_dtypes(keys.dtype, default.dtype)
        if default.ndim and not (self._is_mutable and default.shape == keys.shape):
            raise invalid(f"A default of shape {show(default.shape)} does not fit the keys")
        defaults = default.ravel().tolist() if default.ndim else repeat(default.item())
        with self._lock:
            found = map(self._filled().get, keys.ravel().tolist(), defaults)
            return np.fromiter(found, default.dtype, keys.size).reshape(keys.shape)

    def insert(self, keys: Array, values: Array) -> None:
        pairs = zip(*self._pairs(keys, values), strict=True)
        with self._lock:
            self._changeable().update(pairs)

    def remove(self, keys: Array) -> None:
        self.check_dtypes(keys.dtype)
        with self._lock:
            entries = self._changeable()
            for key in keys.ravel().tolist():
                entries.pop(key, None)

    def load(self, keys: Array, values: Array) -> None:
        """Replaces the entries. A static table takes the same ones again, but no others."""
        listed_keys, listed_values = self._pairs(keys, values)
        entries = dict(zip(listed_keys, listed_values, strict=True))
        if not self._is_mutable and len(entries) < keys.size:
            for key, value in zip(listed_keys, listed_values, strict=True):
                if not _same(entries[key], value):
                    message = f"The key {key!r:.80} has two values: {value} and {entries[key]}"
                    raise FailedPreconditionError(None, None, message)
        with self._lock:
            old = self._entries
            if not (self._is_mutable or old is None or _same_entries(old, entries)):
                message = "The table is already initialized, with other entries"
                raise FailedPreconditionError(None, None, message)
            self._entries = entries

    def export(self) -> list[Array]:
        with self._lock:
            entries = self._filled()
            return [
                np.fromiter(entries, self._key_dtype._numpy),
                np.fromiter(entries.values(), self._value_dtype._numpy),
            ]

    def close(self) -> bool:
        with self._lock:
            entries, self._entries = self._entries, None
        return entries is not None
