"""Tells a profiler of the work inside a function call, which observers of ops cannot see."""

import time
from collections.abc import Callable, Mapping
from typing import Any

# Each takes a kind, a name, the start and the end from `time.perf_counter_ns`, and details.
listeners: list[Callable[[str, str, int, int, Mapping[str, Any]], None]] = []


def report(kind: str, name: str, started_ns: int, **details: Any) -> None:
    """Reports work of this thread that has just ended."""
    ended_ns = time.perf_counter_ns()
    for listener in listeners.copy():
        listener(kind, name, started_ns, ended_ns, details)
