"""Runs a function on physical devices: compiled whole where one device can, else op by op."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from keenflow.core import dtypes, errors
from keenflow.core.cancellation import CancellationManager
from keenflow.core.contexts import PlacementPolicy, default_context
from keenflow.core.custom_devices import CustomDevice
from keenflow.core.device_spec import DeviceSpec
from keenflow.core.device_tensors import DeviceTensor, on_device
from keenflow.core.devices import Device, Kernel
from keenflow.core.effects import Effect
from keenflow.core.executors import Executor
from keenflow.core.launch import launch
from keenflow.core.state import changed
from keenflow.core.tensor import EagerTensor, Tensor

if TYPE_CHECKING:
    from keenflow.core.op import Body


def call_function(
    kernel: Kernel, body: "Body", inputs: Sequence[EagerTensor], executor: Executor
) -> Sequence[Tensor]:
    """`kernel.device` is for the ops that ask for no other."""
    device, host = kernel.device, kernel.context._devices.host
    used = {device, *[_resolve(kernel, request) for request in body.requests]}
    for tensor in inputs:
        if tensor._dtype is dtypes.resource:
            used.add(getattr(tensor, "_device", host))
    # Logical CPUs share their memory, so one program can do the work of several.
    is_whole = len(used) == 1 or (
        all(isinstance(x, Device) and x.is_host for x in used)
        and not body.placed_effects & (Effect.LOCAL | Effect.WAIT)
    )
    if is_whole:
        if kernel.op not in device._compiled:
            device._compiled[kernel.op] = device.compile(kernel)
        run = device._compiled[kernel.op]
        if run is not None:
            homes = [_resolve(kernel, request) for request in body.output_requests]
            return launch(kernel, run, inputs, homes, executor)  # type: ignore[arg-type]
    with kernel.context.executor_scope(executor), in_call(kernel):
        if Effect.WAIT in body.placed_effects:
            executor.wait()
            outputs = _replay_side_by_side(kernel, body, inputs)
        else:
            outputs = [output._alias(None) for output in body.replay(inputs)]
        if len(used) > 1:
            for part in _working_behind(used):
                executor.submit(part.wait)
        return outputs


def _working_behind(used: Collection[Device | CustomDevice]) -> list[Device]:
    """The devices whose part of a call may still fail, which must fail the call."""
    return [x for x in used if isinstance(x, Device) and not x.is_host]


def _resolve(kernel: Kernel, request: DeviceSpec) -> Device | CustomDevice:
    if not any(request):
        return kernel.device
    context = kernel.context
    return context._devices.get(
        kernel.device.spec.make_merged_spec(request), context.soft_placement
    )


def in_call(kernel: Kernel) -> ExitStack:
    """The modes of a function's ops. Inputs move between its devices under any policy."""
    context = kernel.context
    stack = ExitStack()
    stack.enter_context(context.policy_scope(PlacementPolicy.SILENT))
    modes = changed(
        eager=None if context is default_context() else context,
        watcher=None,
        device=kernel.device.spec,
        on_host=False,
        cancellation=kernel.cancellation,
    )
    stack.enter_context(modes)
    return stack


def _replay_side_by_side(
    kernel: Kernel, body: "Body", inputs: Sequence[EagerTensor]
) -> list[Tensor]:
    """Gives each device a thread, since one device's op may wait for a later op of another's."""
    manager = CancellationManager()
    lanes: dict[str, Executor] = {}

    def lane(name: str) -> Executor:
        if name not in lanes:
            lanes[name] = Executor(asynchronous=True)
            lanes[name]._on_error = manager.cancel
        return lanes[name]

    failures: list[errors.OpError | None] = []
    with ExitStack() as stack:
        if kernel.cancellation is not None:
            stack.enter_context(kernel.cancellation.on_cancel(manager.cancel))
        # Whatever ends the call early, Ctrl-C included, frees the ops that still wait.
        stack.callback(manager.cancel)
        try:
            with changed(lanes=lane, cancellation=manager):
                outputs = body.replay(inputs)
        except errors.OpError as error:
            failures.append(error)
            manager.cancel()
        failures += [executor._take_error() for executor in lanes.values()]
    causes = sorted(filter(None, failures), key=lambda x: isinstance(x, errors.CancelledError))
    if causes:
        raise errors.again(causes[0])
    return [
        on_device(x._device, x._buffer, x._dtype) if type(x) is DeviceTensor else x._alias(None)
        for x in outputs
    ]
