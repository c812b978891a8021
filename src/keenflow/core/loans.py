"""Host memory that code outside keenflow can reach: exported, imported or adopted."""

import math
from typing import Any

import numpy as np

from keenflow.core.tensor import Array

# An empty array may come with a null address, which NumPy does not take.
_NOWHERE = np.empty(1, np.complex128)


class Loan:
    """The base of every array on a stretch of such memory. It keeps `owner` alive."""

    def __init__(self, address: int, size: int, owner: Any, read_only: bool = False) -> None:
        self.owner = owner
        # True if a write might crash, as it does on a file that is mapped for reading.
        self.read_only = read_only
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size,),
            "data": (address or _NOWHERE.ctypes.data, False),
        }

    def array(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        size = math.prod(shape) * dtype.itemsize
        return np.asarray(self)[:size].view(dtype).reshape(shape)


def borrow(array: Array, read_only: bool = False) -> Array:
    """A row-major array's memory, marked as a loan."""
    return Loan(array.ctypes.data, array.nbytes, array, read_only).array(array.shape, array.dtype)


def loan_of(array: Any) -> Loan | None:
    while array is not None and type(array) is not Loan:
        array = getattr(array, "base", None)
    return array


def unlent(array: Array) -> Array:
    """The array, or a copy if an outsider can write to it."""
    return array if loan_of(array) is None else array.copy()
