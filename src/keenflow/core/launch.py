"""Runs an op on a physical device: brings its inputs there, and runs or queues its kernel."""

import functools
import time
import warnings
from collections.abc import Sequence
from typing import Any

from keenflow.core import dtypes, errors
from keenflow.core.contexts import PlacementPolicy
from keenflow.core.device_tensors import CustomTensor, DeviceTensor, Pending, on_device
from keenflow.core.devices import Compiled, Device, Kernel
from keenflow.core.effects import Effect
from keenflow.core.executors import Executor
from keenflow.core.kernels import name_op
from keenflow.core.state import observers
from keenflow.core.tensor import EagerTensor, is_literal


def launch(
    kernel: Kernel,
    run: Compiled,
    inputs: Sequence[EagerTensor],
    output_devices: Sequence[Device],
    executor: Executor,
) -> list[EagerTensor]:
    """The outputs, which are pending if `executor` queues. No input is on a custom device."""
    if executor._queues():
        task = executor._submit(
            functools.partial(_run, kernel, run, inputs), Effect.WAIT in kernel.op.effects
        )
        pending = [Pending(task, place) for place in range(len(output_devices))]
        return list(map(DeviceTensor, output_devices, pending, kernel.output_dtypes))
    return list(map(on_device, output_devices, _run(kernel, run, inputs), kernel.output_dtypes))


def _run(kernel: Kernel, run: Compiled, inputs: Sequence[EagerTensor]) -> Sequence[Any]:
    if kernel.cancellation is not None and kernel.cancellation.is_cancelled:
        raise errors.CancelledError(None, None, f"{kernel.name} was cancelled before it started")
    buffers = [buffer_on(kernel.device, tensor) for tensor in inputs]
    started = time.perf_counter_ns() if observers else 0
    results = run(kernel, buffers)
    if started:
        ended = time.perf_counter_ns()
        for observer in observers.copy():
            observer.ran(kernel, started, ended)
    if len(results) != len(kernel.output_dtypes):
        wanted = len(kernel.output_dtypes)
        message = f"{kernel.device.name} gave {len(results)} outputs in place of {wanted}"
        raise name_op(errors.InternalError(None, None, message), kernel.op)
    return results


def buffer_on(device: Device, tensor: EagerTensor) -> Any:
    """The tensor's buffer on `device`, copied there if need be."""
    if type(tensor) is DeviceTensor:
        source = tensor._device
        if source is device or (source.is_host and device.is_host):
            return tensor._buffer
        _refuse_handle(tensor, device)
        return device.receive(source, tensor._buffer, tensor._dtype)
    if device.is_host:
        return tensor._value
    _refuse_handle(tensor, device)
    return device.from_host(tensor._value, tensor._dtype)


def _refuse_handle(tensor: EagerTensor, device: Device) -> None:
    if tensor._dtype is dtypes.resource:
        raise errors.invalid(f"A resource on {tensor.device} cannot be used on {device.name}")


def off_custom_devices(tensor: EagerTensor, device: Device) -> EagerTensor:
    """The tensor on some physical device, on its way to `device`."""
    while type(tensor) is CustomTensor:
        tensor = tensor._device._copy_off(tensor, device.name)
    return tensor


def check_policy(kernel: Kernel, inputs: Sequence[EagerTensor]) -> None:
    """Applies the placement policy to the inputs that are not on the op's device."""
    policy = kernel.context.policy
    if policy is PlacementPolicy.SILENT:
        return
    for position, tensor in enumerate(inputs):
        where = tensor.device
        if where == kernel.device.name or is_literal(tensor):
            continue
        if policy is PlacementPolicy.SILENT_FOR_INT32 and tensor._dtype is dtypes.int32:
            continue
        message = (
            f"Input #{position} of {kernel.name} was expected on {kernel.device.name}, but is "
            f"on {where}"
        )
        if policy is not PlacementPolicy.WARN:
            raise errors.invalid(f"{message}. Copy it there, or use the SILENT placement policy.")
        warnings.warn(f"{message}, so it is copied.", RuntimeWarning, stacklevel=2)
