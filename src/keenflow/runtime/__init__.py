"""The runtime under `tf.*`: contexts, ops by name, executors and devices. See docs/runtime.md."""

from keenflow.core.cancellation import CancellationManager
from keenflow.core.contexts import (
    Context,
    PlacementPolicy,
    current_context,
    default_context,
    running,
)
from keenflow.core.custom_devices import CustomDevice
from keenflow.core.device_spec import DeviceSpec
from keenflow.core.devices import CpuDevice, Device, Kernel
from keenflow.core.executors import Executor
from keenflow.core.operation import AttrType, Operation
from keenflow.core.placement import OpCall
from keenflow.runtime.functions import Function

__all__ = [
    "AttrType",
    "CancellationManager",
    "Context",
    "CpuDevice",
    "CustomDevice",
    "Device",
    "DeviceSpec",
    "Executor",
    "Function",
    "Kernel",
    "OpCall",
    "Operation",
    "PlacementPolicy",
    "current_context",
    "default_context",
    "running",
]
