"""The limit on the threads that one op or compiled call may use."""

import operator
import os

_limit = 0
_is_fixed = False


def checked(count: int) -> int:
    if operator.index(count) < 0:
        raise ValueError(f"A number of threads cannot be negative, but is {count}.")
    return count


def set_intra_op_parallelism_threads(num_threads: int) -> None:
    """0 means one for each core. It holds for compiled code and for NumPy's BLAS."""
    global _limit
    if checked(num_threads) == _limit:
        return
    if _is_fixed:
        raise RuntimeError("Intra op parallelism cannot be modified once code has been compiled.")
    import threadpoolctl  # Not needed at start-up.

    _limit = num_threads
    threadpoolctl.threadpool_limits(num_threads or cores())


def get_intra_op_parallelism_threads() -> int:
    return _limit


def cores() -> int:
    """Those that this process may use."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return count or 1


def fixed_count() -> int:
    """The number to compile for, which can then no longer change."""
    global _is_fixed
    _is_fixed = True
    return min(_limit or cores(), cores())
