"""DLPack capsules, versioned and legacy.

NumPy makes and consumes them, so every deleter is C code that any thread may call, even during
exit. It lacks bfloat16, so elements pass through it as bits and the type is set in the struct.
"""

import ctypes
import math
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors, lending, loans
from keenflow.core.contexts import current_context
from keenflow.core.device_tensors import DeviceTensor
from keenflow.core.devices import Device
from keenflow.core.dtypes import DType
from keenflow.core.locks import new_lock
from keenflow.core.shapes import MAX_RANK
from keenflow.core.tensor import Array, EagerTensor, wrap

_CPU, CUDA = (1, 0), 2
# Ordinary memory, and memory that CUDA or ROCm has pinned.
_HOST_DEVICE_TYPES = (1, 3, 11)
_VERSION = (1, 0)
_READ_ONLY, _IS_COPIED = 1, 2
_CODE_OF_KIND = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_BFLOAT_CODE = 4
_LEGACY, _VERSIONED = b"dltensor", b"dltensor_versioned"

_consuming = new_lock()


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


# Prototypes of their own, since those on `ctypes.pythonapi` are shared with other libraries.
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _code_of(dtype: DType) -> int:
    return _BFLOAT_CODE if dtype is dtypes.bfloat16 else _CODE_OF_KIND[dtype._kind]


def _carrier_of(dtype: DType) -> DType:
    return dtypes.uint16 if dtype is dtypes.bfloat16 else dtype


_DTYPES = {
    (_code_of(dtype), 8 * _carrier_of(dtype).size): dtype
    for dtype in dtypes.NUMBERS | {dtypes.bool}
}


def _open(capsule: Any) -> tuple[_Tensor, _Versioned | None]:
    """The structs in a capsule. They are valid while it lives and is not consumed."""
    name = _name_of(capsule)
    if name == _LEGACY:
        return _Tensor.from_address(_pointer_of(capsule, name)), None
    if name != _VERSIONED:
        raise errors.invalid(
            f"A DLPack capsule is named 'dltensor' or 'dltensor_versioned', not {name!r}. "
            "A capsule can be consumed only once."
        )
    managed = _Versioned.from_address(_pointer_of(capsule, name))
    if managed.major != _VERSION[0]:
        raise errors.invalid(f"DLPack {managed.major}.{managed.minor} is not supported, only 1.x")
    return managed.tensor, managed


def _row_major(shape: tuple[int, ...]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def device_of(tensor: Any) -> tuple[int, int]:
    if isinstance(tensor, DeviceTensor) and (place := tensor._device._dlpack_device):
        return place
    lending.check_on_host(tensor)
    return _CPU


def export(
    tensor: Any,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    if isinstance(tensor, DeviceTensor) and (place := tensor._device._dlpack_device):
        if dl_device is None or tuple(dl_device) == place:
            return tensor._device._lend(tensor, copy, stream=stream, max_version=max_version)
        if copy is False:
            raise lending.refusal(f"A tensor on {tensor.device} goes elsewhere only as a copy")
        tensor, stream, copy = wrap(tensor._value, tensor._dtype), None, True
    if stream is not None:
        raise RuntimeError(f"A tensor in host memory has no streams, but got stream={stream!r}")
    if dl_device is not None and tuple(dl_device) != _CPU:
        raise lending.refusal(f"Cannot export to the DLPack device {dl_device}, only to {_CPU}")
    if getattr(tensor, "_dtype", dtypes.bool).is_quantized:
        raise lending.refusal(f"DLPack has no type for {tensor._dtype.name}")
    is_versioned = max_version is not None and max_version[0] >= _VERSION[0]
    if copy:
        lending.check_on_host(tensor)
        lending.check_dtype(tensor._dtype)
        array = lending.private_copy(tensor._value)
    else:
        array = lending.lend(tensor, may_copy=copy is None, warns_of_read_only=is_versioned)
    carrier: Any = array.view(_carrier_of(tensor._dtype)._numpy)
    capsule = carrier.__dlpack__(max_version=_VERSION) if is_versioned else carrier.__dlpack__()
    struct, managed = _open(capsule)
    struct.code = _code_of(tensor._dtype)
    if struct.strides:
        # NumPy's are arbitrary for an empty array, and along an axis of size 1.
        for axis, stride in enumerate(_row_major(array.shape)):
            struct.strides[axis] = stride
    if managed is not None:
        managed.flags = _IS_COPIED if copy else _READ_ONLY
    return capsule


def to_dlpack(tf_tensor: Any) -> Any:
    """A capsule named `dltensor` on the memory of an eager tensor."""
    return export(tf_tensor)


def from_dlpack(dlcapsule: Any) -> EagerTensor:
    """A tensor on the memory of a capsule, or of an object that has `__dlpack__`."""
    if hasattr(dlcapsule, "__dlpack__"):
        dlcapsule = _capsule_of(dlcapsule)
    if type(dlcapsule).__name__ != "PyCapsule":
        raise TypeError(
            "from_dlpack takes a DLPack capsule or an object with __dlpack__, not a "
            f"{type(dlcapsule).__name__}"
        )
    with _consuming:
        struct, managed = _open(dlcapsule)
        read_only = managed is not None and bool(managed.flags & _READ_ONLY)
        dtype = _dtype_of(struct)
        _check_layout(struct)
        if struct.device_type not in _HOST_DEVICE_TYPES:
            shape = tuple(struct.shape[: struct.ndim]) if struct.ndim else ()
            return _owner(struct)._borrow(dlcapsule, shape, dtype)
        array = _consume(dlcapsule, struct, dtype)
    return wrap(loans.borrow(array.view(dtype._numpy), read_only), dtype)


def _capsule_of(producer: Any) -> Any:
    # PyTorch waits for its own stream only if it is told ours, the legacy default one.
    stream = {"stream": 1} if producer.__dlpack_device__()[0] == CUDA else {}
    try:
        return producer.__dlpack__(max_version=_VERSION, **stream)
    except TypeError:  # It is from before DLPack 1.0.
        return producer.__dlpack__(**stream)


def _dtype_of(struct: _Tensor) -> DType:
    dtype = _DTYPES.get((struct.code, struct.bits))
    if dtype is None or struct.lanes != 1:
        raise errors.invalid(
            f"No dtype has DLPack's type code {struct.code} with {struct.bits} bits and "
            f"{struct.lanes} lanes"
        )
    return dtype


def _owner(struct: _Tensor) -> Device:
    for device in current_context().devices():
        if device._dlpack_device == (struct.device_type, struct.device_id):
            return device
    raise errors.invalid(
        f"DLPack's device type {struct.device_type} is not host memory, and its number "
        f"{struct.device_id} is that of no visible GPU"
    )


def _check_layout(struct: _Tensor) -> None:
    if not 0 <= struct.ndim <= MAX_RANK:
        raise errors.invalid(f"A tensor's rank is from 0 to {MAX_RANK}, not {struct.ndim}")
    shape = tuple(struct.shape[: struct.ndim]) if struct.ndim else ()
    if min(shape, default=0) < 0:
        raise errors.invalid(f"The DLPack tensor has a negative size: {list(shape)}")
    if 0 in shape:
        return
    if not struct.data:
        raise errors.invalid("The DLPack tensor has elements, but its data pointer is null")
    if struct.strides:
        strides = struct.strides[: struct.ndim]
        for size, stride, compact in zip(shape, strides, _row_major(shape), strict=True):
            if size > 1 and stride != compact:
                raise errors.invalid(
                    f"The DLPack tensor of shape {list(shape)} has the strides {strides}, which "
                    "are not compact and row-major. Make it contiguous first."
                )


class _Offer:
    """Hands NumPy a capsule that exists already."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule


def _consume(capsule: Any, struct: _Tensor, dtype: DType) -> Array:
    offer: Any = _Offer(capsule)
    struct.code = _code_of(_carrier_of(dtype))
    try:
        array = np.from_dlpack(offer)
    except ValueError as failure:
        struct.code = _code_of(dtype)
        raise errors.invalid(f"Cannot import the DLPack tensor: {failure}") from None
    struct.code = _code_of(dtype)
    return array
