"""Custom devices whose hooks are C functions."""

import ctypes
import weakref
from collections.abc import Sequence
from typing import Any

from keenflow.capi import host_tensors, native, operations
from keenflow.capi.exports import Header
from keenflow.core import errors
from keenflow.core.devices import checked_spec
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Tensor
from keenflow.runtime import Context, CustomDevice, OpCall

export = Header("tensorflow/c/eager/c_api_experimental.h", __name__)

_VERSION = 4


def _hook(hooks: Any, name: str, owner: str) -> Any:
    hook = getattr(hooks, name)
    if not hook:
        raise errors.UnimplementedError(None, None, f"{owner} has no {name} function")
    return hook


def _check_version(hooks: Any) -> None:
    # A C program that leaves the field out gets 0.
    if hooks.version not in (0, _VERSION):
        raise errors.invalid(f"Custom devices are of version {_VERSION}, not {hooks.version}")


class Payload:
    """A device's own data for a tensor. It is given back when the last handle goes."""

    def __init__(self, data: int | None, methods: Any) -> None:
        self.data, self.methods = data, methods
        if methods.deallocator:
            weakref.finalize(self, methods.deallocator, data).atexit = False

    def ask(self, name: str, *arguments: int) -> Any:
        hook = _hook(self.methods, name, "The custom tensor")
        return native.checked(lambda status: hook(self.data, *arguments, status))


class _Device(CustomDevice):
    def __init__(self, context: Context, hooks: Any, info: int | None) -> None:
        self._context, self._hooks, self._info = weakref.ref(context), hooks, info
        self._is_closed = False

    def _hook(self, name: str) -> Any:
        # A handle can outlive its context, and `delete_device` has freed what the hooks use.
        if self._is_closed:
            raise errors.FailedPreconditionError(None, None, f"{self.name} has been deleted")
        return _hook(self._hooks, name, self.name)

    def _tensor_from(self, name: str, *arguments: Any) -> Tensor:
        hook, context = self._hook(name), id(self._context())
        made = native.checked(lambda x: hook(context, *arguments, x, self._info), native.taken)
        if not made:
            raise errors.InternalError(None, None, f"{name} of {self.name} returned null")
        tensor: Tensor = native.taken(made)
        return tensor

    def execute(self, call: OpCall) -> Sequence[Tensor]:
        hook, op = self._hook("execute"), operations.of_call(call)
        count = ctypes.c_int(len(call.output_dtypes))
        outputs = native.new_words([None] * count.value)
        # After a failure, the outputs are not ours: the hook may have deleted them.
        native.checked(lambda status: hook(id(op), count, outputs, status, self._info))
        return list(map(native.taken, outputs[: count.value]))

    def copy_on(self, tensor: Tensor) -> Tensor:
        return self._tensor_from("copy_tensor_to_device", id(tensor))

    def copy_off(self, tensor: Tensor, device: str) -> Tensor:
        return self._tensor_from("copy_tensor_from_device", id(tensor), native.encoded(device))

    def pack(self, tensors: Sequence[Tensor]) -> Tensor:
        return self._tensor_from("pack", native.new_words(map(id, tensors)), len(tensors))

    def pins(self, call: OpCall) -> bool:
        if not self._hooks.shall_pin_to_this_device:
            return True
        hook, op = self._hook("shall_pin_to_this_device"), operations.of_call(call)
        return bool(native.checked(lambda status: hook(id(op), status)))

    def shape(self, payload: Payload) -> Shape:
        rank = payload.ask("num_dims")
        sizes = [payload.ask("dim", axis) for axis in range(rank)]
        return None if rank < 0 else tuple(None if size < 0 else size for size in sizes)

    def summary(self, tensor: Tensor) -> str:
        payload = self.unwrap(tensor)
        buffer = payload.ask("summarize") if payload.methods.summarize else None
        if not buffer:
            return super().summary(tensor)
        text = native.decoded(native.Buffer(buffer).read())
        native.library("TF_DeleteBuffer")(buffer)
        return text

    def close(self) -> None:
        self._is_closed = True
        if self._hooks.delete_device:
            self._hooks.delete_device(self._info)


@export("""void TFE_RegisterCustomDevice(TFE_Context* context, TFE_CustomDevice device,
    const char* device_name, optional void* device_info, TF_Status* status)""")
def register(context: Context, hooks: Any, name: str, info: int | None) -> None:
    """The context owns `device_info`, even if this fails."""
    _check_version(hooks)
    context.register_custom_device(_Device(context, hooks, info), name)


def _named(context: Context, name: str) -> Any:
    spec = checked_spec(name)
    device = context._devices.find(spec)
    return device if device and device.name == spec.to_string() else None


@export("bool TFE_IsCustomDevice(TFE_Context* context, const char* device_name)")
def is_custom(context: Context, name: str) -> bool:
    try:
        return isinstance(_named(context, name), CustomDevice)
    except errors.InvalidArgumentError:
        return False


@export("""TFE_TensorHandle* TFE_NewCustomDeviceTensorHandle(TFE_Context* context,
    const char* device_name, TF_DataType dtype, optional void* data,
    TFE_CustomDeviceTensorHandle methods, TF_Status* status)""")
def new_handle(context: Context, name: str, type: int, data: int | None, methods: Any) -> Tensor:
    """The handle owns `data`, even if this fails."""
    _check_version(methods)
    payload, device = Payload(data, methods), _named(context, name)
    if not isinstance(device, _Device):
        raise errors.invalid(f"{name} is not a custom device that was registered from C")
    return device.wrap(payload, host_tensors.dtype_of(type))
