"""Cancels ops that wait or have not started."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from keenflow.core import errors
from keenflow.core.locks import new_lock
from keenflow.core.state import changed


class CancellationManager:
    """A one-way switch, with callbacks through which a blocked kernel learns that it was thrown."""

    def __init__(self) -> None:
        self._lock = new_lock()
        self._cancelled = False
        self._callbacks: dict[Callable[[], object], None] = {}

    @property
    def is_cancelled(self) -> bool:
        return self._cancelled

    def register(self, callback: Callable[[], object]) -> bool:
        """Has `cancel` call `callback`. False, and no call, if that has happened already."""
        with self._lock:
            if not self._cancelled:
                self._callbacks[callback] = None
            return not self._cancelled

    def deregister(self, callback: Callable[[], object]) -> bool:
        """Withdraws a callback. False if it is too late for that."""
        with self._lock:
            self._callbacks.pop(callback, None)
            return not self._cancelled

    def cancel(self) -> None:
        """Calls each registered callback once, even if one of them raises."""
        with self._lock:
            self._cancelled = True
            callbacks, self._callbacks = self._callbacks, {}
        failures = []
        for callback in callbacks:
            try:
                callback()
            except Exception as failure:
                failures.append(failure)
        if failures:
            raise failures[0]

    def check(self) -> None:
        """Raises `CancelledError` if `cancel` has been called."""
        if self._cancelled:
            raise errors.CancelledError(None, None, "The operation was cancelled")

    @contextmanager
    def scope(self) -> Iterator["CancellationManager"]:
        """Puts the ops and functions that this thread starts inside under this manager."""
        with changed(cancellation=self):
            yield self

    @contextmanager
    def on_cancel(self, callback: Callable[[], object]) -> Iterator[None]:
        """Registers `callback` for the block, and calls it at once if it is too late."""
        if not self.register(callback):
            callback()
        try:
            yield
        finally:
            self.deregister(callback)
