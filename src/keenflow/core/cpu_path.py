"""The short path of an op that is placed on a logical CPU. It must agree with `placement`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from numpy import asarray, ndarray

from keenflow.core import dtypes
from keenflow.core.contexts import Context, PlacementPolicy
from keenflow.core.device_spec import HOST_NAME
from keenflow.core.device_tensors import DeviceTensor
from keenflow.core.devices import CpuDevice
from keenflow.core.effects import Effect
from keenflow.core.kernels import QUIET
from keenflow.core.state import local, observers
from keenflow.core.tensor import EagerTensor, Tensor

if TYPE_CHECKING:
    from keenflow.core.op import Op

_PURE, _SILENT, _RESOURCE = Effect.NONE, PlacementPolicy.SILENT, dtypes.resource


def is_simple(context: Context, op: "Op") -> bool:
    """Whether the op is pure, and nothing but its device sets it apart from one on CPU:0."""
    return op.effects is _PURE and op.single_output and is_direct(context)


def is_direct(context: Context) -> bool:
    """Whether this thread's ops in the context run at once, unobserved, on inputs from anywhere."""
    thread = context._thread
    return (
        not observers
        and local.state.lanes is None
        and not (thread.executor or context._executor)._is_async
        and thread.policy is None
        and context._policy is _SILENT
        and not context._devices.is_closed
    )


def run_simple(
    device: Any, op: "Op", inputs: Sequence[Any], attrs: Mapping[str, Any]
) -> list[Tensor] | None:
    """Runs an op that `is_simple` on a CPU, if its inputs are ready in memory.

    None leaves it, and any error, to the general path.
    """
    if type(device) is not CpuDevice:
        return None
    arrays, kinds = [], []
    for tensor in inputs:
        if type(tensor) is EagerTensor:
            arrays.append(tensor._value)
        elif (
            type(tensor) is DeviceTensor
            and tensor._device.is_host
            and type(tensor._stored) is ndarray
        ):
            arrays.append(tensor._stored)
        else:
            return None
        if tensor._dtype is _RESOURCE:
            return None
        kinds.append(tensor._dtype)
    try:
        (dtype,) = op.output_dtypes(tuple(kinds), attrs)
        run = QUIET.copy().run
        result = run(op.kernel, *arrays, **attrs) if attrs else run(op.kernel, *arrays)
        if type(result) is not ndarray or result.dtype is not dtype._numpy:
            result = asarray(result, dtype._numpy)
    except Exception:
        return None
    if device.name != HOST_NAME:
        return [DeviceTensor(device, result, dtype)]
    output = EagerTensor()
    output._value, output._dtype, output._node = result, dtype, None
    return [output]
