"""What an engine makes of a workload."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Case:
    run: Callable[[], Any]
    """Do the work once. Returns a tensor, or a list or tuple of them."""
    parameters: Callable[[], list[np.ndarray]] = list
    """The current values of whatever `run` trains."""
    wait: Callable[[Any], Any] = lambda result: result
    """Block until the call that gave `result`, and every call before it, has finished."""
