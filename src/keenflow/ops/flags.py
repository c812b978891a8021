"""TensorFlow's rule for a Python argument that becomes a boolean attribute."""

from typing import Any

import numpy as np


def as_flag(value: Any, argument: str) -> bool:
    """None stands for False. Nothing else that is merely true or false will do."""
    if value is not None and not isinstance(value, bool | np.bool_):
        raise TypeError(f"Expected a bool for the argument {argument!r}, not {value!r}.")
    return bool(value)
