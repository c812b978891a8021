"""Checks that the engines computed the same thing."""

from itertools import combinations

import numpy as np

from benchmarks.workloads import Training

VALUE_TOLERANCE = 1e-4
# Looser, because rounding can put a ReLU's input on either side of zero, and because a parameter's
# change is a small difference of float32 values.
TRAINING_TOLERANCE = 2e-3


class DisagreementError(Exception):
    """Two engines gave different results for the same work."""


def largest_difference(row, arrays_by_engine):
    """Return the largest relative difference between any two engines, or raise if it is too big."""
    tolerance = TRAINING_TOLERANCE if isinstance(row.workload, Training) else VALUE_TOLERANCE
    largest = 0.0
    for (first, ours), (second, theirs) in combinations(arrays_by_engine.items(), 2):
        subject = f"{row.key}: {first} and {second}"
        if _layout(ours) != _layout(theirs):
            raise DisagreementError(f"{subject} give {_layout(ours)} and {_layout(theirs)}")
        for name in ours:
            difference = _relative_difference(ours[name], theirs[name])
            if not difference <= tolerance:  # written so that NaN fails
                raise DisagreementError(
                    f"{subject} differ by {difference:.1e} in the {name}; {tolerance:g} is allowed"
                )
            largest = max(largest, difference)
    return largest


def _layout(arrays):
    return {name: (array.dtype.name, array.shape) for name, array in arrays.items()}


def _relative_difference(a, b):
    if a.dtype.kind != "f":
        return float(not np.array_equal(a, b))
    scale = max(np.linalg.norm(a), np.linalg.norm(b), np.finfo(np.float32).tiny)
    return float(np.linalg.norm(a - b) / scale)
