"""Handles to and from DLPack's unversioned struct."""

import ctypes
from typing import Any

from keenflow.capi.exports import Header
from keenflow.core import dlpack
from keenflow.core.tensor import Tensor
from keenflow.runtime import Context

export = Header("tensorflow/c/eager/dlpack.h", __name__)

_NAME, _USED = b"dltensor", b"used_dltensor"
_new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))
_rename = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_SetName", ctypes.pythonapi)
)
_allocate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("malloc", ctypes.CDLL(None)))


class _Managed(ctypes.Structure):
    _fields_ = (
        ("tensor", dlpack._Tensor),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.CFUNCTYPE(None, ctypes.c_void_p)),
    )


def _declare(returns: str, name: str, parameters: str, mangled: str) -> Any:
    symbol = f"_ZN10tensorflow{len(name)}{name}E{mangled}"
    return export(f"{returns} {name}({parameters})", symbol=symbol)


_OF_A_HANDLE = "TFE_TensorHandle* handle, TF_Status* status", "P16TFE_TensorHandleP10TSL_Status"


@_declare("void*", "TFE_HandleToDLPack", *_OF_A_HANDLE)
def to_dlpack(handle: Tensor) -> int:
    """A DLManagedTensor on the handle's memory, which lives until its deleter is called."""
    capsule = dlpack.to_dlpack(handle)
    address: int = dlpack._pointer_of(capsule, _NAME)
    _rename(capsule, _USED)
    return address


@_declare("void*", "TFE_GetDLDevice", *_OF_A_HANDLE)
def device_of(handle: Tensor) -> int:
    """A DLDevice, for the caller to free."""
    device = dlpack.device_of(handle)
    layout = ctypes.c_int32 * len(device)
    address: int = _allocate(ctypes.sizeof(layout))
    layout.from_address(address)[:] = list(device)
    return address


@_declare(
    "TFE_TensorHandle*",
    "TFE_HandleFromDLPack",
    "void* managed, TF_Status* status, TFE_Context* context",
    "PvP10TSL_StatusP11TFE_Context",
)
def from_dlpack(address: int, context: Context) -> Tensor:
    """The handle takes over the DLManagedTensor, unless this fails."""
    return dlpack.from_dlpack(_new_capsule(address, _NAME, None))


@_declare("void", "TFE_CallDLManagedTensorDeleter", "optional void* managed", "Pv")
def call_deleter(address: int | None) -> None:
    if address and (deleter := _Managed.from_address(address).deleter):
        deleter(address)
