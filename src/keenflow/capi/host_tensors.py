"""`TF_Tensor`: memory that C reads and writes, which a tensor shares unless it has strings."""

import ctypes
import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.capi import native
from keenflow.core import dtypes, errors, lending, loans
from keenflow.core.device_tensors import CustomTensor, DeviceTensor
from keenflow.core.dtypes import DType
from keenflow.core.tensor import Array, EagerTensor, Tensor, wrap

ALIGNMENT = 64
STRING_BYTES = 24
# The 8-bit floats and the types narrower than a byte, of which keenflow has none.
_ONE_BYTE = range(24, 34)
_STRING = dtypes.string.as_datatype_enum
_SMALL, _LARGE, _OFFSET, _VIEW = range(4)
_BYTE = np.dtype(np.uint8)


@functools.cache
def dtype_of(number: int) -> DType:
    if number in _ONE_BYTE:
        raise errors.UnimplementedError(None, None, f"The dtype numbered {number} is not built")
    try:
        return dtypes.as_dtype(number)
    except TypeError:
        raise errors.invalid(f"{number} is not the number of a dtype") from None


@functools.cache
def element_size(number: int) -> int:
    """0 for a dtype whose elements are not plain memory."""
    return 1 if number in _ONE_BYTE else dtype_of(number).size


def checked_dims(dims: Sequence[int] | None) -> tuple[int, ...]:
    if dims is None or (dims and min(dims) < 0):
        raise errors.invalid(f"A tensor needs a known shape, not {dims}")
    return tuple(dims)


class HostTensor:
    """`memory` is an array of bytes. A resource or a variant has none, and is kept as `opaque`."""

    def __init__(
        self, type: int, dims: Sequence[int] | None, memory: Array, address: int | None = None
    ) -> None:
        self.type = type
        self.dims = checked_dims(dims)
        self.memory = memory
        self.address: int = memory.ctypes.data if address is None else address
        self.is_owner = False
        self.opaque: Tensor | None = None

    @property
    def count(self) -> int:
        return math.prod(self.dims)

    def check_size(self) -> None:
        needed = self.count * (STRING_BYTES if self.type == _STRING else element_size(self.type))
        if self.memory.size < needed:
            raise errors.invalid(
                f"A tensor of shape {list(self.dims)} needs {needed} bytes, not {self.memory.size}"
            )

    def as_tensor(self) -> Tensor:
        if self.opaque is not None:
            return self.opaque
        dtype = dtype_of(self.type)
        self.check_size()
        if dtype is dtypes.string:
            return wrap(self._strings().reshape(self.dims), dtype)
        lending.check_dtype(dtype)
        return wrap(np.ndarray(self.dims, dtype._numpy, self.memory), dtype)

    def _strings(self) -> Array:
        """See `native/tstring.c` for the layout."""
        strings = np.empty(self.count, object)
        words = np.ndarray((self.count, 3), np.uint64, self.memory)
        for place, (head, second, third) in enumerate(words.tolist()):
            here = self.address + place * STRING_BYTES
            address, size = {
                _SMALL: (here + 1, head & 0xFF),
                _LARGE: (third, head),
                _OFFSET: (here + (head >> 32), head & 0xFFFFFFFF),
                _VIEW: (second, head),
            }[head & 3]
            strings[place] = native.bytes_at(address, size >> 2)
        return strings


def allocated(type: int, dims: Sequence[int] | None, size: int) -> HostTensor:
    try:
        block = np.empty(size + ALIGNMENT, _BYTE)
    except (MemoryError, ValueError, OverflowError):
        raise errors.ResourceExhaustedError(None, None, f"Cannot allocate {size} bytes") from None
    if not element_size(type):
        block.fill(0)  # Empty strings.
    address = ctypes.addressof(ctypes.c_char.from_buffer(block.data))  # Faster than `.ctypes`.
    address += -address % ALIGNMENT
    tensor = HostTensor(type, dims, np.asarray(loans.Loan(address, size, block)), address)
    tensor.is_owner = True
    tensor.check_size()
    return tensor


def for_elements(type: int, dims: Sequence[int] | None) -> HostTensor:
    """Room for every element. Strings that are put there are freed with it."""
    size = math.prod(checked_dims(dims)) * (element_size(type) or STRING_BYTES)
    result = allocated(type, dims, size)
    if type == _STRING:
        loan: Any = result.memory.base
        weakref.finalize(loan, _free_strings, _string_places(result), loan.owner).atexit = False
    return result


def adopted(
    type: int, dims: Sequence[int] | None, address: int, size: int, release: Callable[[], object]
) -> HostTensor:
    """`release` runs once: before this raises, or when the memory has no user left."""
    loan = loans.Loan(address, size if address else 0, None)
    finalizer = weakref.finalize(loan, release)
    finalizer.atexit = False
    try:
        tensor = HostTensor(type, dims, np.asarray(loan), address)
        tensor.check_size()
        if address % ALIGNMENT and element_size(type):
            # As TensorFlow does. A program may count on it, and free the memory at once.
            copy = allocated(type, dims, size)
            copy.memory[...] = tensor.memory
            finalizer()
            return copy
    except BaseException:
        finalizer()
        raise
    return tensor


def resolved(tensor: Any) -> HostTensor:
    """It waits for a queued op, and copies from a device that is not the host."""
    dtype, type = tensor._dtype, tensor._dtype.as_datatype_enum
    is_remote = isinstance(tensor, DeviceTensor) and not tensor._device.is_host
    if is_remote or isinstance(tensor, CustomTensor):
        tensor = wrap(tensor._value, dtype)
    if dtype in dtypes.OPAQUE:
        result = HostTensor(type, tensor._value.shape, np.empty(0, _BYTE))
        result.opaque = tensor
        return result
    if dtype is dtypes.string:
        return _with_strings(tensor)
    array = lending.lend(tensor)
    return HostTensor(type, array.shape, array.reshape(-1).view(_BYTE))


def _with_strings(tensor: EagerTensor) -> HostTensor:
    strings = tensor._value
    result = for_elements(_STRING, strings.shape)
    for place, string in zip(_string_places(result), strings.flat, strict=True):
        native.library("TF_StringCopy")(place, string, len(string))
    return result


def _string_places(tensor: HostTensor) -> range:
    return range(tensor.address, tensor.address + tensor.memory.size, STRING_BYTES)


def _free_strings(places: range, block: Array) -> None:
    """`block` keeps the places valid."""
    for place in places:
        native.library("TF_StringDealloc")(place)
