"""Where a SavedModel is while its files take their places one by one.

A save commits by naming a subfolder that holds the whole new model. It then links each file into
the model's folder, and drops the subfolder. So if that is there, it is what counts.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

NAME = ".committed"


@contextmanager
def turn_at(folder: str, alone: bool) -> Iterator[None]:
    """Waits until no other thread or process is putting files in place."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # NFS locks no folders.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield
    finally:
        # A child that was forked meanwhile would otherwise keep the lock.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def is_pending(folder: str) -> bool:
    path = os.path.join(folder, NAME)
    return os.path.isdir(path) and not os.path.islink(path)


def whole_model(folder: str) -> str:
    """The folder to read: the subfolder if a save was killed after its commit."""
    if is_pending(folder):
        with turn_at(folder, alone=False):
            if is_pending(folder):
                return os.path.join(folder, NAME)
    return folder
