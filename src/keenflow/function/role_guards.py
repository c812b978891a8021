"""The short path of a call in a program with strategies: tied to a role, and on any logical CPUs.

Logical CPUs share their memory, so a function over several of them is one program. Its guard has
only to take arrays out of their tensors, and to label the results with their devices.
"""

from collections.abc import Collection, Sequence
from typing import Any

from keenflow.core import dtypes, errors
from keenflow.core.contexts import default_context
from keenflow.core.device_spec import HOST, DeviceSpec
from keenflow.core.device_tensors import DeviceTensor
from keenflow.core.devices import Device
from keenflow.core.effects import Effect
from keenflow.core.shapes import Shape
from keenflow.core.tensor import EagerTensor
from keenflow.function import roles
from keenflow.function.calls import GraphFunction
from keenflow.function.concrete import ConcreteFunction
from keenflow.function.guards import Guard, GuardWriter, UnusualCallError, make_guard
from keenflow.function.layout import Layout, Referent, TensorSlot
from keenflow.ops.variable import Variable


def make_role_guard(
    trace: ConcreteFunction,
    args: tuple[Any, ...],
    kwargs: Any,
    taken: Collection[tuple[Shape, ...]],
) -> Guard | None:
    if not trace._deserves_guard():
        return None
    homes = _output_devices(trace._function)
    if homes is None:
        return None
    call_type = trace._call_type
    writer = _RoleWriter(call_type.shapes, homes)
    return make_guard(
        trace._signature, args, kwargs, call_type, trace._function, trace._results, taken, writer
    )


def _output_devices(function: GraphFunction) -> list[Device] | None:
    """Where a call leaves each result; or None unless it is one program that CPU:0 runs."""
    devices = default_context()._devices
    body: Any = function.as_op[0].body
    if Effect.WAIT in body.effects or Effect.LOCAL in body.placed_effects:
        return None
    handles = [x for x in function.captures if x._dtype is dtypes.resource]
    # The first variable decides where the ops run that ask for no device.
    if not all(map(_is_on_cpu, function.captures)) or any(map(_is_placed, handles[:1])):
        return None

    def find(request: DeviceSpec) -> Any:
        return devices.get(HOST.make_merged_spec(request), soft=False)

    try:
        if all(isinstance(x, Device) and x.is_host for x in map(find, body.requests)):
            return list(map(find, body.output_requests))
    except errors.InvalidArgumentError:
        pass  # The device is absent, and what that means can change from call to call.
    return None


def _is_placed(tensor: Any) -> bool:
    return type(tensor) is DeviceTensor


def _is_on_cpu(tensor: Any) -> bool:
    return type(tensor) is EagerTensor or (_is_placed(tensor) and tensor._device.is_host)


class _RoleWriter(GuardWriter):
    def __init__(self, wanted: Sequence[Shape], homes: Sequence[Device]) -> None:
        super().__init__(wanted)
        self._homes = homes
        devices = default_context()._devices
        self.miss_if(
            f"{self.constant(roles.thread)}.role is not {self.constant(roles.thread.role)}",
            f"{self.constant(devices)}._devices is not {self.constant(devices._devices)}",
        )

    def check(self, layout: Layout, name: str, value: Any) -> None:
        if isinstance(value, Variable) and isinstance(layout, Referent):
            self.miss_if(
                f"type({name}) is not {self.constant(layout.kind)}",
                f"{name}._trace_key is not {self.constant(layout.reference)}()",
            )
        elif isinstance(layout, TensorSlot) and _is_placed(value):
            self._check_placed(layout, name, value)
        else:
            super().check(layout, name, value)

    def _check_placed(self, layout: TensorSlot, name: str, value: DeviceTensor) -> None:
        if not value._device.is_host or layout.dtype is dtypes.resource:
            raise UnusualCallError
        self.miss_if(
            f"type({name}) is not {self.constant(DeviceTensor)}",
            f"{name}._device is not {self.constant(value._device)}",
            f"{name}._dtype is not {self.constant(layout.dtype)}",
        )
        self._take_array(self._let(f"{name}._buffer"))

    def _build(self, results: Any, tensors: Sequence[str]) -> str:
        if type(results) is not int or self._homes[results].spec == HOST:
            return super()._build(results, tensors)
        tensor, home = tensors[results], self.constant(self._homes[results])
        return f"{self.constant(DeviceTensor)}({home}, {tensor}._value, {tensor}._dtype)"
