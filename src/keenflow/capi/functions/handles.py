"""Tensor handles. A handle is an eager tensor."""

import math
from typing import Any

from keenflow import runtime
from keenflow.capi import host_tensors, native
from keenflow.capi.exports import Header
from keenflow.capi.functions.custom_devices import Payload
from keenflow.capi.functions.tensors import DEALLOCATOR, bound
from keenflow.capi.host_tensors import HostTensor
from keenflow.core import dtypes, errors
from keenflow.core.device_spec import HOST_NAME
from keenflow.core.device_tensors import CustomTensor, DeviceTensor
from keenflow.core.tensor import Tensor
from keenflow.runtime import Context, DeviceSpec

export = Header("tensorflow/c/eager/c_api.h", __name__)
experimental = Header("tensorflow/c/eager/c_api_experimental.h", __name__)
in_experimental = Header("tensorflow/c/c_api_experimental.h", __name__)

_ASKED = "(TFE_TensorHandle* handle, TF_Status* status)"

export.deleter("TFE_DeleteTensorHandle", "TFE_TensorHandle")
export.deleter("TFE_DeleteTensorDebugInfo", "TFE_TensorDebugInfo")

# Making handles

export("TFE_TensorHandle* TFE_NewTensorHandle(const TF_Tensor* tensor, TF_Status* status)")(
    HostTensor.as_tensor
)
export(f"TFE_TensorHandle* TFE_TensorHandleCopySharingTensor{_ASKED}")(lambda handle: handle)
export(f"TF_Tensor* TFE_TensorHandleResolve{_ASKED}")(host_tensors.resolved)


@experimental("""TFE_TensorHandle* TFE_NewTensorHandleFromTensor(TFE_Context* context,
    TF_Tensor* tensor, TF_Status* status)""")
def from_tensor(context: Context, tensor: HostTensor) -> Tensor:
    return tensor.as_tensor()


@experimental("""TF_Tensor* TFE_AllocateHostTensor(TFE_Context* context, TF_DataType dtype,
    const int64_t dims[num_dims], int num_dims, TF_Status* status)""")
def allocate_host_tensor(context: Context, type: int, dims: Any) -> HostTensor:
    """Unlike one from `TF_AllocateTensor`, it frees the strings that it is given."""
    return host_tensors.for_elements(type, dims)


@in_experimental("""TFE_TensorHandle* TFE_NewTensorHandleFromScalar(TF_DataType data_type,
    void data[len], size_t len, TF_Status* status)""")
def from_scalar(type: int, data: bytes) -> Tensor:
    tensor = host_tensors.allocated(type, (), len(data))
    tensor.memory[...] = memoryview(data)
    return tensor.as_tensor()


@experimental(f"""TFE_TensorHandle* TFE_NewTensorHandleFromDeviceMemory(TFE_Context* context,
    const char* device_name, TF_DataType dtype, optional const int64_t dims[num_dims],
    int num_dims, optional void* data, size_t len, {DEALLOCATOR}, TF_Status* status)""")
def from_device_memory(
    context: Context, device: str, type: int, dims: Any, data: Any, size: int, *deallocator: Any
) -> Tensor:
    """Takes over `data`, even on failure, and does not copy it."""
    release = bound(deallocator[0], data, size, deallocator[1])
    with context:
        return runtime.adopt_memory(data or 0, size, dims, type, release, device)


@export("""TFE_TensorHandle* TFE_TensorHandleCopyToDevice(TFE_TensorHandle* handle,
    TFE_Context* context, const char* device_name, TF_Status* status)""")
def copy_to_device(handle: Tensor, context: Context, device: str) -> Tensor:
    with context:
        copy = context.copy(handle, device)
    # Only one tensor can lend its memory to C, so a second on the same device would have its own.
    is_same = getattr(copy, "_device", None) is getattr(handle, "_device", None)
    return handle if is_same else copy


@experimental("""TFE_TensorHandle* TFE_CreatePackedTensorHandle(TFE_Context* context,
    TFE_TensorHandle** handles, int* num_handles, TF_Status* status)""")
def pack(context: Context, address: int, count: Any) -> Tensor:
    """Handles on a custom device go to its `pack`. Any others must be those of variables."""
    from keenflow.devices.remote import packed

    handles = list(map(native.borrowed, native.words(address, max(count[0], 0))))
    if any(handle is None for handle in handles):
        raise errors.invalid("One of the handles to pack is null")
    custom = next((x.device for x in handles if isinstance(x, CustomTensor)), None)
    with context:
        return context.pack(handles, custom or packed.installed(context))


# What a handle tells


def _sizes(handle: Any) -> tuple[int, ...]:
    shape = handle._shape
    if shape is None:
        message = f"The rank of this tensor on {handle.device} is not known"
        raise errors.UnimplementedError(None, None, message)
    return tuple(-1 if size is None else size for size in shape)


@export("TF_DataType TFE_TensorHandleDataType(TFE_TensorHandle* handle)")
def data_type(handle: Tensor) -> int:
    return handle._dtype.as_datatype_enum


@export(f"int TFE_TensorHandleNumDims{_ASKED}", "-1")
def rank(handle: Tensor) -> int:
    return len(_sizes(handle))


@export(f"int64_t TFE_TensorHandleNumElements{_ASKED}", "-1")
def element_count(handle: Tensor) -> int:
    """-1 if a size is not known, as on a parallel device whose components differ."""
    sizes = _sizes(handle)
    return -1 if -1 in sizes else math.prod(sizes)


@export(
    "int64_t TFE_TensorHandleDim(TFE_TensorHandle* handle, int dim_index, TF_Status* status)", "-1"
)
def dim(handle: Tensor, index: int) -> int:
    return _size_at(_sizes(handle), index)


def _size_at(sizes: tuple[int, ...], index: int) -> int:
    if not 0 <= index < len(sizes):
        raise errors.invalid(f"A tensor of rank {len(sizes)} has no dimension {index}")
    return sizes[index]


@export(f"const char* TFE_TensorHandleDeviceName{_ASKED}")
def device_name(handle: Tensor) -> bytes:
    return native.kept_forever(handle.device)


@export(f"const char* TFE_TensorHandleBackingDeviceName{_ASKED}")
def backing_device_name(handle: Any) -> bytes:
    """A local resource is backed by CPU:0, whatever device it belongs to."""
    is_local = isinstance(handle, DeviceTensor) and handle._device.is_host
    is_on_host = is_local and handle._dtype is dtypes.resource
    return native.kept_forever(HOST_NAME if is_on_host else handle.backing_device)


@experimental(f"const char* TFE_TensorHandleDeviceType{_ASKED}")
def device_type(handle: Tensor) -> bytes:
    return native.kept_forever(DeviceSpec.from_string(handle.device).device_type)


@experimental(f"int TFE_TensorHandleDeviceID{_ASKED}", "-1")
def device_id(handle: Tensor) -> int | None:
    return DeviceSpec.from_string(handle.device).device_index


@experimental(f"void TFE_TensorHandleGetStatus{_ASKED}")
def get_status(handle: Tensor) -> Any:
    """Waits for the op that makes the handle, and gives its error."""
    return handle._buffer if isinstance(handle, DeviceTensor) else None


@experimental(f"void* TFE_TensorHandleDevicePointer{_ASKED}")
def device_pointer(handle: Tensor) -> int | None:
    """The elements of a tensor on a CPU, or the `data` of TFE_NewCustomDeviceTensorHandle."""
    if isinstance(handle, CustomTensor) and isinstance(handle._payload, Payload):
        return handle._payload.data
    return runtime.data_pointer(handle)


experimental(f"size_t TFE_TensorHandleDeviceMemorySize{_ASKED}")(runtime.memory_size)

# No device pads or reorders, so the debug info is the shape.
export(f"TFE_TensorDebugInfo* TFE_TensorHandleTensorDebugInfo{_ASKED}")(_sizes)
export("int TFE_TensorDebugInfoOnDeviceNumDims(TFE_TensorDebugInfo* info)", "-1")(len)
export("int64_t TFE_TensorDebugInfoOnDeviceDim(TFE_TensorDebugInfo* info, int dim_index)", "-1")(
    _size_at
)
