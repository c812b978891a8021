"""TensorFlow's rules for a Python argument that becomes a boolean or a float attribute."""

import ctypes
from typing import Any

import numpy as np


def as_flag(value: Any, argument: str) -> bool:
    """None stands for False. Nothing else that is merely true or false will do."""
    if value is not None and not isinstance(value, bool | np.bool_):
        raise TypeError(f"Expected a bool for the argument {argument!r}, not {value!r}.")
    return bool(value)


def as_single(value: float) -> float:
    """A float attribute has 32 bits, whatever the tensor has."""
    return ctypes.c_float(value).value
