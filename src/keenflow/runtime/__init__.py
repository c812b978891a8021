"""The runtime under `tf.*`: contexts, ops by name, executors and devices. See docs/runtime.md."""

from keenflow.autodiff.checker import numerical_gradient
from keenflow.autodiff.registry import ForwardOp, GradientRegistry
from keenflow.autodiff.unified import Tape
from keenflow.core.cancellation import CancellationManager
from keenflow.core.contexts import (
    Context,
    PlacementPolicy,
    current_context,
    default_context,
    device_scope,
    running,
)
from keenflow.core.custom_devices import CustomDevice
from keenflow.core.device_spec import DeviceSpec
from keenflow.core.devices import CpuDevice, Device, Kernel
from keenflow.core.executors import Executor
from keenflow.core.operation import AttrType, Operation
from keenflow.core.placement import OpCall
from keenflow.ops.collective_meetings import abort_collectives
from keenflow.runtime import monitoring
from keenflow.runtime.functions import Function
from keenflow.runtime.memory import (
    DebugInfo,
    adopt_array,
    adopt_memory,
    allocate_host_array,
    data_pointer,
    debug_info,
    memory_size,
)
from keenflow.runtime.run_metadata import RunMetadataRecorder
from keenflow.runtime.serialization import context_from_config, serialize_attrs, set_serialized_attr
from keenflow.runtime.tracing import (
    StableHloFunction,
    TracingContext,
    default_tracer,
    set_default_tracer,
)
from keenflow.runtime.user_ops import register_op, unregister_op

__all__ = [
    "AttrType",
    "CancellationManager",
    "Context",
    "CpuDevice",
    "CustomDevice",
    "DebugInfo",
    "Device",
    "DeviceSpec",
    "Executor",
    "ForwardOp",
    "Function",
    "GradientRegistry",
    "Kernel",
    "OpCall",
    "Operation",
    "PlacementPolicy",
    "RunMetadataRecorder",
    "StableHloFunction",
    "Tape",
    "TracingContext",
    "abort_collectives",
    "adopt_array",
    "adopt_memory",
    "allocate_host_array",
    "context_from_config",
    "current_context",
    "data_pointer",
    "debug_info",
    "default_context",
    "default_tracer",
    "device_scope",
    "memory_size",
    "monitoring",
    "numerical_gradient",
    "register_op",
    "running",
    "serialize_attrs",
    "set_default_tracer",
    "set_serialized_attr",
    "unregister_op",
]
