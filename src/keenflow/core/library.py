"""The functions that a context knows by name."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from keenflow.core import errors
from keenflow.core.locks import new_lock
from keenflow.core.tensor import Array, Tensor

if TYPE_CHECKING:
    from keenflow.core.op import Op


class Definition(Protocol):
    """A function. Two are equal if they have the same name and body."""

    @property
    def name(self) -> str: ...

    @property
    def _op(self) -> "Op": ...

    def __call__(self, *inputs: Any) -> Sequence[Tensor]: ...

    def _run_on_host(self, context: Any, arrays: Sequence[Array]) -> list[Array] | None:
        """Runs it on CPU:0, on inputs of the right dtypes, or gives None if it needs placement."""


class Library:
    """Counts the additions of each function, which stays until it is removed as often."""

    def __init__(self) -> None:
        self._entries: dict[str, list[Definition]] = {}
        self._lock = new_lock()

    def add(self, function: Definition) -> None:
        with self._lock:
            added = self._entries.setdefault(function.name, [])
            if added and added[0] != function:
                raise errors.invalid(f"A different function named {function.name!r} is registered")
            added.append(function)

    def remove(self, name: str) -> None:
        with self._lock:
            if name not in self._entries:
                raise errors.invalid(f"Cannot remove the function {name!r}: it is not registered")
            self._entries[name].pop()
            if not self._entries[name]:
                del self._entries[name]

    def find(self, name: str) -> Definition | None:
        with self._lock:
            return self._entries[name][0] if name in self._entries else None

    def names(self) -> list[str]:
        with self._lock:
            return sorted(self._entries)
