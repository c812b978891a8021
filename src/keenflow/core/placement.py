"""Chooses the device of an eager op or function call, and sends it there."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeGuard

from keenflow.core import dtypes, errors, function_placement
from keenflow.core.cancellation import CancellationManager
from keenflow.core.contexts import Context, default_context
from keenflow.core.cpu_path import is_direct, is_simple, run_simple
from keenflow.core.custom_devices import CustomDevice
from keenflow.core.device_spec import ANYWHERE, DeviceSpec
from keenflow.core.device_tensors import CustomTensor, DeviceTensor, outside_scopes
from keenflow.core.devices import CpuDevice, Device, Kernel, checked_spec
from keenflow.core.dtypes import DType
from keenflow.core.effects import Effect
from keenflow.core.executors import Executor
from keenflow.core.kernels import name_op
from keenflow.core.launch import check_policy, launch, off_custom_devices
from keenflow.core.state import local
from keenflow.core.tensor import EagerTensor, Tensor, is_literal

if TYPE_CHECKING:
    from keenflow.core.op import Op


_PURE, _DEFAULT = Effect.NONE, default_context()
# `isinstance` without the cost of asking an abstract class.
_is_custom: Callable[[object], TypeGuard[CustomDevice]]
_is_custom = type.__instancecheck__.__get__(CustomDevice)
_is_physical: Callable[[object], TypeGuard[Device]]
_is_physical = type.__instancecheck__.__get__(Device)


class OpCall:
    """An op or a function call on its way to a device. A custom device is handed one."""

    __slots__ = (
        "_attrs",
        "_dtypes",
        "_op",
        "_outputs",
        "_request",
        "cancellation",
        "context",
        "inputs",
    )

    def __init__(
        self,
        context: Context,
        request: DeviceSpec,
        op: "Op",
        inputs: Sequence[Any],
        attrs: Mapping[str, Any],
        cancellation: CancellationManager | None,
    ) -> None:
        kinds = []
        for tensor in inputs:
            if not isinstance(tensor, EagerTensor):
                raise TypeError(
                    f"{tensor!r} is out of scope and cannot be an input of {op.name}: it belongs "
                    "to a traced function. Return it from that function, or keep it in a variable."
                )
            kinds.append(tensor._dtype)
        self.context = context
        self.inputs = inputs
        self.cancellation = cancellation
        self._request = request
        self._op = op
        self._attrs = attrs
        self._dtypes = tuple(kinds)
        self._outputs: tuple[DType, ...] | None = None

    @property
    def name(self) -> str:
        return self._op.name

    @property
    def attrs(self) -> dict[str, Any]:
        """All the attributes, with the defaults and those that the inputs imply."""
        return self._op.all_attrs(self._dtypes, self._attrs)

    @property
    def device(self) -> str:
        """The device that was asked for. It is empty if none was."""
        return self._request.to_string()

    @property
    def is_placed(self) -> bool:
        """Whether a device was asked for."""
        return self._request != ANYWHERE

    @property
    def output_dtypes(self) -> tuple[DType, ...]:
        if self._outputs is None:
            try:
                self._outputs = self._op.output_dtypes(self._dtypes, self._attrs)
            except errors.OpError as error:
                raise name_op(error, self._op) from None
        return self._outputs

    @property
    def is_function(self) -> bool:
        return self._op.body is not None

    @property
    def may_block(self) -> bool:
        """Whether it may wait for an op on another device, as a collective does."""
        effects = self._op.effects
        return effects is not _PURE and Effect.WAIT in effects

    def is_constant(self, position: int) -> bool:
        """Whether an input is a Python or NumPy value that was given in place of a tensor."""
        return is_literal(self.inputs[position])

    def elements_in_memory(self, tensors: Sequence[Any]) -> int:
        """How many elements the tensors that are ready on a CPU hold. It never waits."""
        count = 0
        for tensor in tensors:
            if type(tensor) is EagerTensor:
                count += tensor._value.size
            elif type(tensor) is DeviceTensor and tensor._device.is_host:
                count += getattr(tensor._stored, "size", 0)
        return count

    def replay(
        self,
        device: str,
        inputs: Sequence[Tensor] | None = None,
        *,
        executor: Executor | None = None,
        cancellation: CancellationManager | None = None,
    ) -> Sequence[Tensor]:
        """Runs the same op on another device. What is not given stays as it was."""
        inputs = self.inputs if inputs is None else inputs
        cancellation = cancellation or self.cancellation
        call = OpCall(
            self.context, checked_spec(device), self._op, inputs, self._attrs, cancellation
        )
        return _place(call, executor)

    def replay_each(
        self, devices: Sequence[str], inputs: Sequence[Sequence[Tensor]]
    ) -> list[Sequence[Tensor]]:
        """`replay` on each device in turn, with its own list of inputs, but faster."""
        op, find = self._op, self.context._devices.find_named
        is_short = self.cancellation is None and is_simple(self.context, op)
        results: list[Sequence[Tensor]] = []
        for device in devices:
            own = inputs[len(results)]
            outputs = is_short and run_simple(find(device), op, own, self._attrs)
            results.append(outputs or self.replay(device, own))
        return results


def execute(op: "Op", inputs: Sequence[Tensor], attrs: Mapping[str, Any]) -> Sequence[Tensor]:
    """Runs an op eagerly, under all of the thread's modes, unseen by tapes."""
    state = local.state
    context = state.eager or _DEFAULT
    device = context._devices.find(state.device)
    outputs: Sequence[Tensor] | None = None
    if type(device) is CpuDevice:
        if state.cancellation is None and is_simple(context, op):
            outputs = run_simple(device, op, inputs, attrs)
    elif _is_physical(device) and state.cancellation is None and is_direct(context):
        outputs = device._shortcut(op, inputs, attrs)
    if outputs is not None:
        return outputs
    call = OpCall(context, state.device, op, inputs, attrs, state.cancellation)
    if _is_custom(device) and op.holds is None:
        return _run_custom(call, device, None)
    return _place(call)


def _place(call: OpCall, executor: Executor | None = None) -> Sequence[Tensor]:
    context = call.context
    if context._devices.is_closed:
        raise errors.FailedPreconditionError(None, None, f"The context of {call.name} is closed")
    device: Any = context._devices.find(call._request)
    if not _is_custom(device):
        device = _choose(call, device)
    if _is_custom(device):
        outputs = _run_custom(call, device, executor)
    else:
        outputs = _run_physical(call, device, executor)
    if call._op.holds is not None:
        for handle in outputs:
            if isinstance(handle, CustomTensor | DeviceTensor):
                handle._held = call._op.holds(**call._attrs)
    return outputs


def _choose(call: OpCall, requested: Device | None) -> Device | CustomDevice:
    """The custom device of an input; else the device of a resource; else the one asked for."""
    devices = call.context._devices
    custom = _custom_device_of(call)
    if custom is not None:
        return custom
    for tensor in call.inputs:
        if tensor._dtype is dtypes.resource and not (call.is_function and any(call._request)):
            return tensor._device if type(tensor) is DeviceTensor else devices.host
    try:
        return requested or devices.get(call._request, call.context.soft_placement)
    except errors.OpError as error:
        raise name_op(error, call._op) from None


def _custom_device_of(call: OpCall) -> CustomDevice | None:
    """The custom device that an op's inputs pull it to."""
    held = [tensor for tensor in call.inputs if type(tensor) is CustomTensor]
    if not held:
        return None
    device = held[0]._device
    for tensor in held:
        if tensor._device is not device:
            raise errors.invalid(
                f"The inputs of {call.name} are on two custom devices, {device.name} and "
                f"{tensor.device}. Place the op on one device, or copy the inputs to one."
            )
    if any(tensor._dtype is dtypes.resource for tensor in held):
        return device
    return device if call._request == ANYWHERE and device.pins(call) else None


def _run_custom(call: OpCall, device: CustomDevice, executor: Executor | None) -> Sequence[Tensor]:
    expected = call.output_dtypes
    with outside_scopes():
        if executor is None:
            outputs = device.execute(call)
        else:
            with call.context.executor_scope(executor):
                outputs = device.execute(call)
    aliases: list[Tensor] = []
    if isinstance(outputs, (list, tuple)) and len(outputs) == len(expected):
        for output in outputs:
            if getattr(output, "_dtype", None) is not expected[len(aliases)]:
                break
            # A tape marks the objects that it is given, and the device may have kept these.
            aliases.append(output._alias(None))
        else:
            return aliases
    names = [dtype.name for dtype in expected]
    message = f"{device.name} must return a list of tensors of {names}, not {outputs!r:.200}"
    raise name_op(errors.InternalError(None, None, message), call._op)


def _run_physical(call: OpCall, device: Device, executor: Executor | None) -> Sequence[Tensor]:
    op, context = call._op, call.context
    kernel = Kernel(
        op, call._attrs, call._dtypes, call.output_dtypes, context, device, call.cancellation
    )
    if op.body is None and not device.supports(kernel):
        device = _fallback(kernel)
        kernel = kernel._replace(device=device)
    inputs = [off_custom_devices(tensor, device) for tensor in call.inputs]
    lanes = local.state.lanes
    executor = executor or (context.executor if lanes is None else lanes(device.name))
    if op.body is None:
        check_policy(kernel, inputs)
        outputs = [device] * len(kernel.output_dtypes)
        return launch(kernel, device.execute, inputs, outputs, executor)
    return function_placement.call_function(kernel, op.body, inputs, executor)


def _fallback(kernel: Kernel) -> Device:
    cpu = kernel.device.spec._replace(device_type="CPU", device_index=0)
    device = kernel.context._devices.find(cpu) if kernel.context.soft_placement else None
    if not isinstance(device, Device):
        raise errors.NotFoundError(
            None, None, f"{kernel.device.name} has no kernel for the op {kernel.name}"
        )
    return device
