"""The short path of an op that is placed on a logical CPU. It must agree with `placement`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from numpy import asarray

from keenflow.core import dtypes
from keenflow.core.contexts import Context, PlacementPolicy
from keenflow.core.device_spec import DeviceSpec
from keenflow.core.device_tensors import DeviceTensor, Pending
from keenflow.core.devices import CpuDevice
from keenflow.core.effects import Effect
from keenflow.core.kernels import QUIET
from keenflow.core.state import local, observers
from keenflow.core.tensor import EagerTensor, Tensor

if TYPE_CHECKING:
    from keenflow.core.op import Op

_PURE, _SILENT = Effect.NONE, PlacementPolicy.SILENT


def run_on_cpu(
    context: Context, request: DeviceSpec, op: "Op", inputs: Sequence[Any], attrs: Mapping[str, Any]
) -> list[Tensor] | None:
    """Runs a pure op whose inputs are ready in memory. None leaves it, and any error, to others."""
    devices, thread = context._devices, context._thread
    device = devices.find(request)
    if (
        type(device) is not CpuDevice
        or op.effects is not _PURE
        or not op.single_output
        or observers
        or local.state.lanes is not None
        or (thread.executor or context._executor)._is_async
        or thread.policy is not None
        or context._policy is not _SILENT
        or devices.is_closed
    ):
        return None
    arrays, kinds = [], []
    for tensor in inputs:
        if type(tensor) is EagerTensor:
            array = tensor._value
        elif type(tensor) is DeviceTensor and tensor._device.is_host:
            array = tensor._stored
        else:
            return None
        if type(array) is Pending or tensor._dtype is dtypes.resource:
            return None
        arrays.append(array)
        kinds.append(tensor._dtype)
    try:
        (dtype,) = op.output_dtypes(tuple(kinds), attrs)
        result = asarray(QUIET.copy().run(op.kernel, *arrays, **attrs), dtype._numpy)
    except Exception:
        return None
    if device is not devices.host:
        return [DeviceTensor(device, result, dtype)]
    output = EagerTensor()
    output._value, output._dtype, output._node = result, dtype, None
    return [output]
