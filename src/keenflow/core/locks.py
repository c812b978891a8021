"""Locks that a forked child can take, even if another thread held them when it was forked."""

import os
import threading
import weakref
from typing import Any

_locks: "weakref.WeakSet[Any]" = weakref.WeakSet()


def new_lock() -> "threading.RLock":
    """For work that publishes its result in one last step, so that a child may just redo it."""
    lock = threading.RLock()
    _locks.add(lock)
    return lock


def _free_orphans() -> None:
    for lock in _locks:
        if not lock._is_owned():
            lock._at_fork_reinit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_orphans)
