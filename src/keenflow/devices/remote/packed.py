"""Packed handles: one tensor that stands for a variable on each of several devices."""

import contextlib
from collections.abc import Sequence
from typing import Any

from keenflow.core import dtypes, errors, function_placement
from keenflow.core.contexts import Context
from keenflow.core.custom_devices import CustomDevice
from keenflow.core.device_spec import HOST
from keenflow.core.device_tensors import CustomTensor
from keenflow.core.devices import Device, Kernel
from keenflow.core.launch import off_custom_devices
from keenflow.core.placement import OpCall
from keenflow.core.shapes import Shape
from keenflow.core.state import local
from keenflow.core.tensor import Tensor
from keenflow.ops.variable import Variable

NAME = HOST._replace(device_type="COMPOSITE").to_string()


class CompositeDevice(CustomDevice):
    """An op on a packed handle uses the member that is on the op's own device."""

    def pack(self, tensors: Sequence[Any]) -> Tensor:
        handles: list[Any] = [x.handle if isinstance(x, Variable) else x for x in tensors]
        for handle in handles:
            if getattr(handle, "dtype", None) is not dtypes.resource or self.holds(handle):
                raise errors.invalid(f"Only variables' handles are packed, not {handle!r:.200}")
        members = {handle.device: handle for handle in handles}
        if not members or len(members) != len(handles):
            places = [handle.device for handle in handles]
            raise errors.invalid(f"Packing takes one handle from each device, but got {places}")
        held = {handle._held for handle in handles}
        return CustomTensor(self, members, dtypes.resource, held.pop() if len(held) == 1 else None)

    def execute(self, call: OpCall) -> Sequence[Tensor]:
        context, body = call.context, call._op.body
        device = context._devices.get(call._request, context.soft_placement)
        if not isinstance(device, Device):
            raise errors.invalid(f"{call.name} cannot run on {self.name}: it only holds handles")
        if body is None or not body.requests:
            inputs = [self._member(x, device) if self.holds(x) else x for x in call.inputs]
            return call.replay(device.name, inputs)
        # Each of the function's ops comes back here, with the device that it asks for.
        kernel = Kernel(
            call._op, {}, call._dtypes, call.output_dtypes, context, device, call.cancellation
        )
        inputs = [x if self.holds(x) else off_custom_devices(x, device) for x in call.inputs]
        lanes = local.state.lanes
        executor = context.executor if lanes is None else lanes(device.name)
        return function_placement.call_function(kernel, body, inputs, executor)

    def copy_on(self, tensor: Tensor) -> Tensor:
        raise errors.invalid(f"Cannot copy a tensor onto {self.name}: pack handles instead")

    def copy_off(self, tensor: Tensor, device: str) -> Tensor:
        raise errors.invalid(f"A packed handle stays on {self.name}: it cannot be read or copied")

    def shape(self, payload: Any) -> Shape:
        return ()

    def summary(self, tensor: Tensor) -> str:
        return f"<handles on {', '.join(self.unwrap(tensor))}>"

    def _member(self, packed: Tensor, device: Device) -> Any:
        members = self.unwrap(packed)
        if device.name not in members:
            raise errors.invalid(
                f"The packed handle has no member on {device.name}, only on {', '.join(members)}"
            )
        return members[device.name]


def installed(context: Context) -> str:
    """The name of the context's device for packed handles, which it gets if it has none."""
    with contextlib.suppress(errors.AlreadyExistsError):
        context.register_custom_device(CompositeDevice(), NAME)
    return NAME
