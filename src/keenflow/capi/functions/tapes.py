"""Gradient tapes and registries, which TensorFlow's library does not export."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

from keenflow.capi import c_types, native, operations
from keenflow.capi.exports import Header
from keenflow.core import errors
from keenflow.core.convert import to_tensor
from keenflow.core.state import local
from keenflow.core.tensor import Tensor
from keenflow.ops.creation import ones_like
from keenflow.runtime import ForwardOp, GradientRegistry, Tape, device_scope

export = Header("keenflow/c_api.h", __name__)


@export("KF_GradientRegistry* KF_NewGradientRegistry(bool inherit)")
def new_registry(inherit: int) -> GradientRegistry:
    """With `inherit`, an op that is not registered keeps its usual gradient."""
    return GradientRegistry(inherit=bool(inherit))


export.deleter("KF_DeleteGradientRegistry", "KF_GradientRegistry")
export("""void KF_RegisterNotDifferentiable(KF_GradientRegistry* registry, const char* op_name,
    TF_Status* status)""")(GradientRegistry.register_not_differentiable)


@export("""void KF_RegisterGradient(KF_GradientRegistry* registry, const char* op_name,
    optional void (*gradient)(const KF_GradientCall* call, void* data, TF_Status* status),
    optional void* data, TF_Status* status)""")
def register_gradient(
    registry: GradientRegistry, name: str, gradient: Callable[..., None] | None, data: int | None
) -> None:
    """`data` is passed on to `gradient`. A gradient that reaches a null one is an error."""

    def factory(op: ForwardOp) -> Any:
        return gradient and (lambda *upstream: _call(gradient, data, op, upstream))

    registry.register(name, factory)


def _call(
    gradient: Callable[..., None], data: int | None, op: ForwardOp, upstream: Sequence[Any]
) -> list[Any]:
    attrs = operations.described(None, op._op, op.inputs, op.attrs)
    inputs, outputs, _, results = arrays = [
        native.new_words(None if x is None else id(x) for x in tensors)
        for tensors in (op.inputs, op.outputs, upstream, [None] * len(op.inputs))
    ]
    first, *others = map(ctypes.addressof, arrays)
    call = c_types.struct("KF_GradientCall")(id(attrs), len(inputs), first, len(outputs), *others)
    try:
        native.checked(lambda status: gradient(ctypes.addressof(call), data, status))
    finally:
        found = list(map(native.taken, results))
    return found


@export("KF_Tape* KF_NewTape(bool persistent, optional KF_GradientRegistry* registry)")
def new_tape(persistent: int, registry: GradientRegistry | None) -> Tape:
    """A tape gives one set of gradients, unless it is `persistent`."""
    return Tape(registry, persistent=bool(persistent))


@export("void KF_DeleteTape(optional KF_Tape* tape)")
def delete_tape(tape: Tape | None) -> None:
    if tape is not None:
        native.taken(id(tape))
        if _is_recording(tape):
            stop(tape)


def _is_recording(tape: Tape) -> bool:
    watcher: Any = local.state.watcher
    return watcher is not None and tape._recording in watcher.tapes


@export("void KF_TapeStart(KF_Tape* tape, TF_Status* status)")
def start(tape: Tape) -> None:
    """Records the ops of this thread, eager or traced, that depend on what is watched."""
    tape.__enter__()


@export("void KF_TapeStop(KF_Tape* tape, TF_Status* status)")
def stop(tape: Tape) -> None:
    if not _is_recording(tape):
        raise errors.FailedPreconditionError(None, None, "The tape is not recording on this thread")
    tape.__exit__(None, None, None)


@export("void KF_TapeWatch(KF_Tape* tape, TFE_TensorHandle* handle, TF_Status* status)")
@export("void KF_TapeWatchAbstract(KF_Tape* tape, TF_AbstractTensor* tensor, TF_Status* status)")
def watch(tape: Tape, tensor: Tensor) -> None:
    """A variable is watched by its resource handle."""
    tape.watch(tensor)


def _declare_gradient(name: str, context: str, tensor: str) -> Any:
    return export(f"""void {name}(KF_Tape* tape, {context}* context,
        optional const char* device_name, {tensor}* const targets[num_targets], int num_targets,
        optional {tensor}* const output_gradients[num_targets],
        {tensor}* const sources[num_sources], int num_sources,
        result {tensor}* gradients[num_sources], TF_Status* status)""")


@_declare_gradient("KF_TapeGradient", "TFE_Context", "TFE_TensorHandle")
@_declare_gradient("KF_TapeAbstractGradient", "TF_ExecutionContext", "TF_AbstractTensor")
def gradient(
    tape: Tape, context: Any, device: str | None, targets: Any, seeds: Any, sources: Any
) -> list[Tensor | None]:
    """Runs the gradients' ops on `device_name`, which may be null. A target with no output gradient
    starts from ones. A source that no target depends on gets null.
    """
    if targets is None or sources is None:
        raise errors.invalid("The numbers of targets and sources must not be negative")
    with context, device_scope(device or ""):
        if seeds is not None:
            seeds = [ones_like(y) if x is None else x for x, y in zip(seeds, targets, strict=True)]
        found = tape.gradient(targets, sources, seeds)
        return [None if x is None else to_tensor(x) for x in found]
