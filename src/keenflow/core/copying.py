"""Puts a tensor on a device: an explicit copy, or a constant made in a device scope."""

from typing import Any

from keenflow.core import dispatch, dtypes, errors
from keenflow.core.contexts import Context
from keenflow.core.convert import to_tensor
from keenflow.core.custom_devices import CustomDevice
from keenflow.core.device_tensors import on_device, outside_scopes
from keenflow.core.devices import Device
from keenflow.core.launch import buffer_on, off_custom_devices
from keenflow.core.op import Op
from keenflow.core.state import local
from keenflow.core.tensor import EagerTensor, Tensor


def _unchanged(name: str) -> Op:
    return Op(
        name,
        "input: T",
        "output: T",
        types={"T": dtypes.ANY},
        kernel=lambda x: x,
        shape=lambda x: x.shape,
        lower=lambda m, x: x,
        gradient=lambda forward, upstream, needs: [upstream],
        listed=False,
    )


_COPY = _unchanged("_Copy")
_EAGER_CONST = _unchanged("_EagerConst")


def copy_to(context: Context, value: Any, device: Device | CustomDevice) -> Tensor:
    tensor = to_tensor(value)
    if not isinstance(tensor, EagerTensor):
        raise errors.invalid(f"Cannot copy the traced {tensor!r}. Use tf.device and tf.identity.")
    copy: Tensor
    if tensor.device == device.name and getattr(tensor, "_device", device) is device:
        copy = tensor._alias(None)
    elif isinstance(device, CustomDevice):
        with context._scope(), outside_scopes():
            made = device.copy_on(tensor)
        if not isinstance(made, EagerTensor) or made._dtype is not tensor._dtype:
            message = f"copy_on of {device.name} must return a tensor of {tensor._dtype.name}"
            raise errors.InternalError(None, None, message)
        copy = made._alias(None)
    elif tensor._dtype is dtypes.resource:
        raise errors.invalid(f"A resource stays on {tensor.device}: it cannot be copied")
    else:
        buffer = buffer_on(device, off_custom_devices(tensor, device))
        copy = on_device(device, buffer, tensor._dtype)
    watcher = local.state.watcher
    if watcher is not None and tensor._node is not None:
        watcher.record(_COPY, (tensor,), {}, (copy,))
    return copy


def place_constant(tensor: Tensor) -> Tensor:
    """What the user gets for a new literal: a tensor on the device of the scope."""
    state = local.state
    if state.context is not None:
        return tensor
    if state.means_host() and (state.eager is None or not any(state.device)):
        tensor._literal = False  # type: ignore[attr-defined]
        return tensor
    return dispatch.execute(_EAGER_CONST, (tensor,), {})[0]
