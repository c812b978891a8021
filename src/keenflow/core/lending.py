"""Gives a tensor's memory to code outside keenflow.

Tensors share arrays with each other, with variables and with caches, and an outsider may write to
what it is given. So memory is lent only if a single tensor uses it.
"""

import sys
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors
from keenflow.core.device_tensors import CustomTensor, DeviceTensor
from keenflow.core.loans import borrow, loan_of
from keenflow.core.locks import new_lock
from keenflow.core.resources import aligned_empty
from keenflow.core.tensor import Array, EagerTensor, is_literal, wrap

_lock = new_lock()


class SharingError(errors.InvalidArgumentError, BufferError):
    """TensorFlow's error, and also the one that DLPack's consumers expect."""


def refusal(message: str) -> SharingError:
    return SharingError(None, None, message)


def check_on_host(tensor: Any) -> None:
    if not isinstance(tensor, EagerTensor):
        raise refusal(f"Only an eager tensor has memory to share, not a {type(tensor).__name__}")
    if isinstance(tensor, CustomTensor) or (
        isinstance(tensor, DeviceTensor) and not tensor._device.is_host
    ):
        raise refusal(f"A tensor on {tensor.device} is not in host memory. Copy it to a local CPU.")


def check_dtype(dtype: dtypes.DType) -> None:
    if not dtype.size:
        raise refusal(f"The elements of a {dtype.name} tensor are not plain memory")


def lend(tensor: Any, *, may_copy: bool = True, warns_of_read_only: bool = False) -> Array:
    """The tensor's row-major memory. If need be, it first moves to memory of its own, for good."""
    check_on_host(tensor)
    check_dtype(tensor._dtype)
    tensor._value  # noqa: B018 (waits for a queued op, outside the lock)
    with _lock:
        is_alone = _is_alone(tensor)
        array: Array = tensor._value
        loan = loan_of(array)
        fits = array.flags.c_contiguous and array.flags.aligned
        if fits and loan is not None and (warns_of_read_only or not loan.read_only):
            return array
        if not (fits and is_alone):
            if array.size and not may_copy:
                raise refusal(
                    "The tensor cannot be shared without a copy: it is not row-major, is "
                    "read-only, or has its memory in common with another tensor, a variable or a "
                    "constant"
                )
            array = private_copy(array)
        array = borrow(array)
        if isinstance(tensor, DeviceTensor):
            tensor._stored = array
        elif not is_literal(tensor):  # A literal's very object may be in a cache.
            tensor._value = array
        return array


def private_copy(array: Array) -> Array:
    copy = allocate(array.shape, array.dtype)
    copy[...] = array
    return copy


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    try:
        return aligned_empty(shape, dtype)
    except (MemoryError, ValueError, OverflowError):
        message = f"Cannot allocate {dtype.name} elements of shape {list(shape)}"
        raise errors.ResourceExhaustedError(None, None, message) from None


def _is_alone(tensor: EagerTensor) -> bool:
    # Counts differ between Python versions, so they are compared with those of a new tensor.
    return _reference_counts(tensor) == _reference_counts(wrap(np.empty(()), dtypes.float64))


def _reference_counts(tensor: EagerTensor) -> set[int]:
    """Those of the tensor's array and of the arrays that it is a view of; 0 for another owner."""
    counts = set()
    link: Any = tensor._value
    while type(link) is np.ndarray:
        counts.add(sys.getrefcount(link))
        link = link.base
    return counts if link is None else {0}
