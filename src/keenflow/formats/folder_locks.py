"""Keeps the saves and the loads of one model's folder apart, in all threads and processes."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

_held: set[tuple[int, str]] = set()


@contextmanager
def turn_at(folder: Any, alone: bool) -> Iterator[bool]:
    """Gives False, and does not wait, in a signal's handler that has interrupted such a turn."""
    key = threading.get_ident(), os.path.realpath(os.fsdecode(folder))
    if key in _held:
        yield False
        return
    with ExitStack() as stack:
        stack.callback(_held.discard, key)
        _held.add(key)
        # NFS locks no folders, and the caller has better words for one that cannot be opened.
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
            # A child that is forked meanwhile would otherwise keep the lock.
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
        yield True
