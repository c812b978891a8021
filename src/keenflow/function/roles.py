"""The part that a thread plays in a distribution strategy. A trace serves only its own role.

The same Python code reads other variables in each replica, and outside them all.
"""

import threading
from typing import Any


class _Thread(threading.local):
    role: Any = None


thread = _Thread()

# Until some thread has had a role, the short path of a call does not ask for one.
in_use = False
