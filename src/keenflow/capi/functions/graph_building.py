"""Describing new operations. What is wrong with one is reported when it is finished."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from keenflow.capi import native
from keenflow.capi.attr_messages import attr_message
from keenflow.capi.attr_setters import SETTERS, Setter
from keenflow.capi.exports import Header
from keenflow.capi.graph_handles import counted, name_in, reference_in, references_in
from keenflow.core import errors
from keenflow.formats import messages
from keenflow.formats.tensors import read_shape
from keenflow.saving.graphs.drafts import Draft
from keenflow.saving.graphs.elements import Operation
from keenflow.saving.graphs.merging import COLOCATED, LOCATION

export = Header("tensorflow/c/c_api.h", __name__)

_DRAFT = "TF_OperationDescription* desc"

for _name in ("TF_NewOperation", "TF_NewOperationLocked"):
    export(f"""TF_OperationDescription* {_name}(TF_Graph* graph, const char* op_type,
        const char* oper_name)""")(Draft)


@export(f"borrowed TF_Operation* TF_FinishOperation({_DRAFT}, TF_Status* status)")
@export(f"borrowed TF_Operation* TF_FinishOperationLocked({_DRAFT}, TF_Status* status)")
def finish(draft: Draft) -> Operation:
    """Deletes the description, even on failure."""
    native.taken(id(draft))
    draft.finish()
    return draft.graph.get_operation_by_name(draft.name)


@contextlib.contextmanager
def _deferred(draft: Draft) -> Iterator[None]:
    try:
        yield
    except errors.OpError as error:
        draft.failure = draft.failure or errors.invalid(error.message)


@export(f"void TF_SetDevice({_DRAFT}, const char* device)")
def set_device(draft: Draft, device: str) -> None:
    """The node keeps it. A session runs every node on the first CPU."""
    draft.device = device


@export(f"void TF_AddInput({_DRAFT}, TF_Output input)")
def add_input(draft: Draft, output: Any) -> None:
    with _deferred(draft):
        draft.inputs.append(reference_in(draft.graph, output))


@export(f"void TF_AddInputList({_DRAFT}, const TF_Output inputs[num_inputs], int num_inputs)")
def add_input_list(draft: Draft, outputs: Any) -> None:
    with _deferred(draft):
        draft.inputs.append(references_in(draft.graph, outputs, "inputs"))


@export(f"void TF_AddControlInput({_DRAFT}, TF_Operation* input)")
def add_control_input(draft: Draft, operation: Operation) -> None:
    with _deferred(draft):
        draft.after.append(name_in(draft.graph, operation))


@export(f"void TF_ColocateWith({_DRAFT}, TF_Operation* op)")
def colocate_with(draft: Draft, operation: Operation) -> None:
    with _deferred(draft):
        group = LOCATION + name_in(draft.graph, operation).encode()
        earlier = draft.attrs[COLOCATED].list.s if COLOCATED in draft.attrs else ()
        draft.attrs[COLOCATED] = messages.AttrValue(list={"s": sorted({*earlier, group})})


# Attributes


def _shape(data: bytes) -> Any:
    return read_shape(messages.parse("TensorShapeProto", data))


def _shapes(addresses: Sequence[int | None], lengths: Sequence[int]) -> list[Any]:
    return list(map(_shape, SETTERS["StringList"].read(addresses, lengths)))


_WITH_STATUS = {
    "Tensor": SETTERS["Tensor"],
    "TensorList": Setter(
        "list(tensor)",
        "TF_Tensor* const values[num_values], int num_values",
        lambda tensors: [x.as_tensor() for x in counted(tensors, "tensors")],
    ),
    "TensorShapeProto": Setter("shape", "const void proto[proto_len], size_t proto_len", _shape),
    "TensorShapeProtoList": Setter("list(shape)", SETTERS["StringList"].parameters, _shapes),
}
_FUNCTION_NAME = Setter(
    "func",
    "const char value[length], size_t length",
    lambda name: messages.NameAttrList(name=name.decode(errors="replace")),
)


def _declare(suffix: str, setter: Setter) -> None:
    has_status = suffix in _WITH_STATUS
    parameters = setter.parameters + ", TF_Status* status" * has_status

    @export(f"void TF_SetAttr{suffix}({_DRAFT}, const char* attr_name, {parameters})")
    def set_attr(draft: Draft, name: str, *arguments: Any) -> None:
        with contextlib.nullcontext() if has_status else _deferred(draft):
            draft.attrs[name] = attr_message(name, setter.kind, setter.read(*arguments))


for _suffix, _setter in (SETTERS | _WITH_STATUS | {"FuncName": _FUNCTION_NAME}).items():
    _declare(_suffix, _setter)


@export(f"""void TF_SetAttrValueProto({_DRAFT}, const char* attr_name,
    const void proto[proto_len], size_t proto_len, TF_Status* status)""")
def set_serialized(draft: Draft, name: str, data: bytes) -> None:
    draft.attrs[name] = messages.parse("AttrValue", data)
