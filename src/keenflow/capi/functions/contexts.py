"""Contexts, their options, their devices and their functions."""

import contextlib
import os
from dataclasses import dataclass
from typing import Any

from keenflow import runtime
from keenflow.capi import native
from keenflow.capi.exports import Header
from keenflow.core import errors
from keenflow.core.device_spec import HOST
from keenflow.runtime import Context, Device, PlacementPolicy
from keenflow.runtime.placement_log import PlacementLog

export = Header("tensorflow/c/eager/c_api.h", __name__)
experimental = Header("tensorflow/c/eager/c_api_experimental.h", __name__)
in_c_api = Header("tensorflow/c/c_api.h", __name__)
in_experimental = Header("tensorflow/c/c_api_experimental.h", __name__)

_POLICY = "TFE_ContextDevicePlacementPolicy"


@dataclass
class Options:
    config: bytes = b""
    asynchronous: bool = False
    policy: int = PlacementPolicy.SILENT


def _part(context: Context, kind: Any) -> Any:
    """What C has switched on for a context."""
    if kind not in context._resources:
        context._resources.setdefault(kind, kind(context))
    return context._resources[kind]


# Options

export("TFE_ContextOptions* TFE_NewContextOptions(void)")(Options)
export.deleter("TFE_DeleteContextOptions", "TFE_ContextOptions")


@export("""void TFE_ContextOptionsSetConfig(TFE_ContextOptions* options,
    const void proto[proto_len], size_t proto_len, TF_Status* status)""")
def set_config(options: Options, config: bytes) -> None:
    from keenflow.formats import messages  # Protobuf is slow to load.

    messages.parse("ConfigProto", config)
    options.config = config


@export("void TFE_ContextOptionsSetAsync(TFE_ContextOptions* options, unsigned char enable)")
def set_async(options: Options, enable: int) -> None:
    options.asynchronous = bool(enable)


@export(f"""void TFE_ContextOptionsSetDevicePlacementPolicy(TFE_ContextOptions* options,
    {_POLICY} policy)""")
def set_policy(options: Options, policy: int) -> None:
    options.policy = policy


@experimental("void TFE_ContextOptionsSetTfrt(TFE_ContextOptions* options, bool use_tfrt)")
def set_tfrt(options: Options, enable: int) -> None:
    """There is one runtime, so this changes nothing."""


# Contexts


@export("TFE_Context* TFE_NewContext(const TFE_ContextOptions* options, TF_Status* status)")
def new_context(options: Options) -> Context:
    settings: Any = {"asynchronous": options.asynchronous, "policy": options.policy}
    if options.config:
        return runtime.context_from_config(options.config, **settings)
    return Context(**settings)


@export("void TFE_DeleteContext(optional TFE_Context* context)")
def delete_context(context: Context | None) -> None:
    """Waits for queued ops, and deletes the custom devices. Handles on CPUs stay valid."""
    if context is not None:
        native.taken(id(context))
        with contextlib.suppress(errors.OpError):
            context.close()
        for kind in (runtime.RunMetadataRecorder, PlacementLog):
            if kind in context._resources:
                context._resources.pop(kind).stop()


@export("void TFE_ContextClearCaches(TFE_Context* context)")
def clear_caches(context: Context) -> None:
    """Waits for this thread's queued ops. Compiled code is freed with its function."""
    context.executor._settle()


@experimental("uint64_t TFE_GetContextId(TFE_Context* context)")
def context_id(context: Context) -> Any:
    return context._resources.setdefault(context_id, int.from_bytes(os.urandom(8)) or 1)


@experimental("void TFE_HostAddressSpace(TFE_Context* context, TF_Buffer* buffer)")
def host_address_space(context: Context, buffer: native.Buffer) -> None:
    buffer.fill(HOST._replace(device_type=None, device_index=None).to_string().encode())


export(f"""void TFE_ContextSetThreadLocalDevicePlacementPolicy(TFE_Context* context,
    {_POLICY} policy)""")(Context.set_thread_policy)
export(f"{_POLICY} TFE_ContextGetDevicePlacementPolicy(TFE_Context* context)")(lambda x: x.policy)
export("void TFE_ContextStartStep(TFE_Context* context)")(Context.start_step)
export("void TFE_ContextEndStep(TFE_Context* context)")(Context.end_step)
experimental("void TFE_ContextAsyncWait(TFE_Context* context, TF_Status* status)")(
    Context.async_wait
)


def _switch(name: str) -> Any:
    return experimental(f"""void TFE_ContextSet{name}(TFE_Context* context, unsigned char enable,
        TF_Status* status)""")


@_switch("SoftDevicePlacement")
def set_soft_placement(context: Context, enable: int) -> None:
    context.soft_placement = bool(enable)


@_switch("LogDevicePlacement")
def set_log_placement(context: Context, enable: int) -> None:
    log = _part(context, PlacementLog)
    (log.start if enable else log.stop)()


@_switch("RunEagerOpAsFunction")
@_switch("JitCompileRewrite")
def set_compilation(context: Context, enable: int) -> None:
    """keenflow decides for itself what to compile, so this changes nothing."""


@in_experimental("void TFE_AbortCollectiveOps(TFE_Context* context, TF_Status* reason)")
def abort_collectives(context: Context, reason: int) -> None:
    error = native.error_in(reason)
    if error is None:
        raise errors.invalid("The reason to abort collectives must be an error, not OK")
    runtime.abort_collectives(context, error)


# Devices


@experimental("""void TFE_SetLogicalCpuDevices(TFE_Context* context, int num_cpus,
    optional const char* prefix, TF_Status* status)""")
def set_logical_cpus(context: Context, count: int, prefix: str | None) -> None:
    if prefix and not runtime.DeviceSpec.from_string(prefix).matches(HOST):
        raise errors.UnimplementedError(None, None, f"Local CPUs cannot be named under {prefix}")
    context._devices.set_cpu_count(count)


export("TF_DeviceList* TFE_ContextListDevices(TFE_Context* context, TF_Status* status)")(
    Context.devices
)
in_c_api.deleter("TF_DeleteDeviceList", "TF_DeviceList")
in_c_api("int TF_DeviceListCount(const TF_DeviceList* list)")(len)


def _device_field(returns: str, name: str, field: str, failure: str = "0") -> None:
    @in_c_api(
        f"{returns} TF_DeviceList{name}(const TF_DeviceList* list, int index, TF_Status* status)",
        failure,
    )
    def read(devices: list[Device], index: int) -> Any:
        if not 0 <= index < len(devices):
            raise errors.invalid(f"A list of {len(devices)} devices has no index {index}")
        value = getattr(devices[index], field)
        return native.kept_forever(value) if isinstance(value, str) else value


_device_field("const char*", "Name", "name")
_device_field("const char*", "Type", "device_type")
_device_field("int64_t", "MemoryBytes", "memory_bytes", "-1")
_device_field("uint64_t", "Incarnation", "incarnation")


# Functions


@export("""void TFE_ContextAddFunctionDef(TFE_Context* context,
    const char serialized_function_def[size], size_t size, TF_Status* status)""")
def add_function_def(context: Context, function_def: bytes) -> None:
    context.add_function(runtime.Function.parse(function_def))


@experimental("""void TFE_ContextGetFunctionDef(TFE_Context* context, const char* function_name,
    TF_Buffer* buffer, TF_Status* status)""")
def get_function_def(context: Context, name: str, buffer: native.Buffer) -> None:
    buffer.fill(context.get_function(name).serialize())


export("void TFE_ContextRemoveFunction(TFE_Context* context, const char* name, TF_Status* status)")(
    Context.remove_function
)
export("unsigned char TFE_ContextHasFunction(TFE_Context* context, const char* name)")(
    Context.has_function
)


# Run metadata


@export("void TFE_ContextEnableRunMetadata(TFE_Context* context)")
@experimental("void TFE_ContextEnableGraphCollection(TFE_Context* context)")
def enable_run_metadata(context: Context) -> None:
    _part(context, runtime.RunMetadataRecorder).start()


@export("void TFE_ContextDisableRunMetadata(TFE_Context* context)")
@experimental("void TFE_ContextDisableGraphCollection(TFE_Context* context)")
def disable_run_metadata(context: Context) -> None:
    _part(context, runtime.RunMetadataRecorder).stop()


@export("""void TFE_ContextExportRunMetadata(TFE_Context* context, TF_Buffer* buffer,
    TF_Status* status)""")
def export_run_metadata(context: Context, buffer: native.Buffer) -> None:
    buffer.fill(_part(context, runtime.RunMetadataRecorder).export().SerializeToString())
