"""The memory of tensors: making a tensor of memory that exists, and finding a tensor's own."""

import math
import operator
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from keenflow.core import dtypes, errors, lending, loans
from keenflow.core.contexts import current_context
from keenflow.core.device_tensors import on_device
from keenflow.core.devices import Device, checked_spec
from keenflow.core.dtypes import DType
from keenflow.core.shapes import MAX_RANK, Shape
from keenflow.core.tensor import Array, EagerTensor, wrap
from keenflow.core.tensor_shape import TensorShape

_ADDRESSES = int(np.iinfo(np.intp).max)


class DebugInfo(NamedTuple):
    """How a tensor lies on its device. No device pads or reorders, so `dims` is its shape."""

    dims: Shape
    dtype: DType
    device: str


def allocate_host_array(shape: Any, dtype: Any) -> Array:
    """Writable, uninitialised memory on a 64-byte boundary, to fill and pass to `adopt_array`."""
    sizes, dtype = _layout(shape, dtype)
    return lending.allocate(sizes, dtype._numpy)


def adopt_array(array: Array) -> EagerTensor:
    """A tensor on the memory of a row-major NumPy array, which must not be written to again."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"adopt_array takes a NumPy array, not a {type(array).__name__}")
    dtype = dtypes.as_dtype(array.dtype)
    lending.check_dtype(dtype)
    if not (array.flags.c_contiguous and array.dtype.isnative):
        raise errors.invalid("Only a row-major array in the machine's byte order can be adopted")
    return wrap(loans.borrow(array, read_only=not array.flags.writeable), dtype)


def adopt_memory(
    address: int,
    size: int,
    shape: Any,
    dtype: Any,
    deallocator: Callable[[], object],
    device: str = "",
) -> EagerTensor:
    """A tensor on `size` bytes of host memory.

    `deallocator` runs once: before this raises, or on whichever thread drops the last user of the
    memory. It does not run for memory that is still in use at exit.
    """
    if not callable(deallocator):
        raise TypeError(f"The deallocator must be callable, not {deallocator!r}")
    try:
        sizes, dtype = _layout(shape, dtype)
        address, size = operator.index(address), operator.index(size)
        needed = math.prod(sizes) * dtype.size
        if size < needed:
            raise errors.invalid(
                f"A {dtype.name} tensor of shape {list(sizes)} needs {needed} bytes, not {size}"
            )
        if not (1 if needed else 0) <= address <= _ADDRESSES - needed:
            raise errors.invalid(f"{address:#x} is not the address of {needed} bytes")
        home = _host_device(device)
        loan = loans.Loan(address, needed, None)
        tensor = on_device(home, loan.array(sizes, dtype._numpy), dtype)
    except BaseException:
        deallocator()
        raise
    weakref.finalize(loan, deallocator).atexit = False
    return tensor


def data_pointer(tensor: Any) -> int:
    """The address of a host tensor's row-major elements. It is valid while the tensor lives."""
    array = lending.lend(tensor)
    if array is not tensor._value:
        raise errors.invalid("A Python value that stands in for a tensor has no address")
    return array.ctypes.data


def memory_size(tensor: Any) -> int:
    """The bytes of the elements at `data_pointer`."""
    lending.check_on_host(tensor)
    lending.check_dtype(tensor._dtype)
    size: int = tensor._value.nbytes
    return size


def debug_info(tensor: Any) -> DebugInfo:
    if not isinstance(tensor, EagerTensor):
        raise errors.invalid(f"Only an eager tensor has debug info, not a {type(tensor).__name__}")
    return DebugInfo(tensor._shape, tensor._dtype, tensor.backing_device)


def _layout(shape: Any, dtype: Any) -> tuple[tuple[int, ...], DType]:
    dtype = dtypes.as_dtype(dtype)
    lending.check_dtype(dtype)
    try:
        known = TensorShape(shape)
    except ValueError as failure:
        raise errors.invalid(str(failure)) from None
    if not known.is_fully_defined() or len(known) > MAX_RANK:
        raise errors.invalid(f"Memory needs a known shape of rank {MAX_RANK} at most, not {known}")
    sizes: list[Any] = known.as_list()
    return tuple(sizes), dtype


def _host_device(name: str) -> Device:
    devices = current_context()._devices
    device = devices.get(checked_spec(name), soft=False) if name else devices.host
    if not (isinstance(device, Device) and device.is_host):
        raise errors.invalid(f"{device.name} does not keep its tensors in host memory")
    return device
