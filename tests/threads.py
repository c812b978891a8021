"""Runs work on threads that take turns very often, so that a race shows."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor


def together(*jobs):
    """Starts the jobs at once, and gives their results."""
    start = threading.Barrier(len(jobs))

    def run(job):
        start.wait()
        return job()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(len(jobs)) as pool:
            return list(pool.map(run, jobs))
    finally:
        sys.setswitchinterval(interval)
