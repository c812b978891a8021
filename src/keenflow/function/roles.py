"""The part that a thread plays in a distribution strategy. A trace serves only its own role.

The same Python code reads other variables in each replica, and outside them all.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _Thread(threading.local):
    role: Any = None


thread = _Thread()

# Until some thread has had a role, the short path of a call does not ask for one.
in_use = False


@contextmanager
def switch_role(role: Any) -> Iterator[None]:
    previous = thread.role
    try:
        thread.role = role
        yield
    finally:
        thread.role = previous
