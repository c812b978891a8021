"""Building and running eager ops."""

from collections.abc import Sequence
from typing import Any

from keenflow.capi import native
from keenflow.capi.attr_setters import SETTERS, Setter
from keenflow.capi.exports import Header
from keenflow.capi.operations import COperation
from keenflow.core import errors
from keenflow.core.tensor import Tensor
from keenflow.runtime import Context

export = Header("tensorflow/c/eager/c_api.h", __name__)
experimental = Header("tensorflow/c/eager/c_api_experimental.h", __name__)

# In the order of TF_AttrType.
ATTR_KINDS = ("string", "int", "float", "bool", "type", "shape", "tensor", "placeholder", "func")
_WITH_STATUS = ("Shape", "ShapeList", "Tensor")

export("TFE_Op* TFE_NewOp(TFE_Context* context, const char* name, TF_Status* status)")(COperation)
export.deleter("TFE_DeleteOp", "TFE_Op")
export("void TFE_OpAddInput(TFE_Op* op, TFE_TensorHandle* input, TF_Status* status)")(
    COperation.add_input
)
export("""void TFE_OpAddInputList(TFE_Op* op, TFE_TensorHandle* inputs[num_inputs], int num_inputs,
    TF_Status* status)""")(COperation.add_input_list)
export("""void TFE_Execute(TFE_Op* op, result TFE_TensorHandle* retvals[*num_retvals],
    int* num_retvals, TF_Status* status)""")(COperation.run)
experimental("""void TFE_OpSetCancellationManager(TFE_Op* op,
    optional TFE_CancellationManager* manager, TF_Status* status)""")(COperation.set_cancellation)


@experimental("""void TFE_OpReset(TFE_Op* op, const char* name, optional const char* device_name,
    TF_Status* status)""")
def reset(op: COperation, name: str, device: str | None) -> None:
    op.reset(name, device or "")


@export("void TFE_OpSetDevice(TFE_Op* op, optional const char* device_name, TF_Status* status)")
def set_device(op: COperation, device: str | None) -> None:
    op.set_device(device or "")


@export("const char* TFE_OpGetDevice(const TFE_Op* op, TF_Status* status)")
def get_device(op: COperation) -> bytes:
    return native.kept(op, op.device)


@export("const char* TFE_OpGetName(const TFE_Op* op, TF_Status* status)")
def get_name(op: COperation) -> bytes:
    return native.kept(op, op.name)


@export("borrowed TFE_Context* TFE_OpGetContext(const TFE_Op* op, TF_Status* status)")
def get_context(op: COperation) -> Any:
    return op.context


@export("int TFE_OpGetFlatInputCount(const TFE_Op* op, TF_Status* status)", "-1")
def input_count(op: COperation) -> int:
    return len(op._inputs)


@export("""borrowed TFE_TensorHandle* TFE_OpGetFlatInput(const TFE_Op* op, int index,
    TF_Status* status)""")
def get_input(op: COperation, index: int) -> Tensor:
    """The op keeps the handle."""
    if not 0 <= index < len(op._inputs):
        raise errors.invalid(f"An op with {len(op._inputs)} inputs has no input {index}")
    return op._inputs[index]


export("int TFE_OpGetInputLength(TFE_Op* op, const char* name, TF_Status* status)", "-1")(
    COperation.input_length
)
export("int TFE_OpGetOutputLength(TFE_Op* op, const char* name, TF_Status* status)", "-1")(
    COperation.output_length
)

# Attributes


@export("""TF_AttrType TFE_OpGetAttrType(TFE_Op* op, const char* attr_name, unsigned char* is_list,
    TF_Status* status)""")
def attr_type(op: COperation, name: str, is_list: Any) -> int:
    kind, is_list[0] = op.attr_type(name)
    if kind not in ATTR_KINDS:
        raise errors.invalid(f"The attribute {name!r} of {op.name} is keenflow's own")
    return ATTR_KINDS.index(kind)


@export("""TF_AttrType TFE_OpNameGetAttrType(TFE_Context* context, const char* name,
    const char* attr_name, unsigned char* is_list, TF_Status* status)""")
def attr_type_by_name(context: Context, op_name: str, name: str, is_list: Any) -> int:
    return attr_type(COperation(context, op_name), name, is_list)


def _declare(suffix: str, setter: Setter) -> None:
    has_status = suffix in _WITH_STATUS
    parameters = setter.parameters + ", TF_Status* status" * has_status
    # TensorFlow's header has this one list with no `const` on its members.
    parameters = parameters.replace("int64_t* const", "int64_t*")

    @export(f"void TFE_OpSetAttr{suffix}(TFE_Op* op, const char* attr_name, {parameters})")
    def set_attr(op: COperation, name: str, *arguments: Any) -> None:
        try:
            op.set_of_kind(name, setter.kind, setter.read(*arguments))
        except errors.OpError as error:
            if has_status:
                raise
            op.failure = op.failure or errors.again(error)


def _named_function(name: bytes) -> Any:
    from keenflow.formats import messages  # Protobuf is slow to load.

    return messages.NameAttrList(name=native.decoded(name))


def _functions(ops: Sequence[COperation]) -> list[Any]:
    return [op.as_message() for op in ops]


_OF_FUNCTIONS = {
    "Function": Setter("func", "const TFE_Op* value", COperation.as_message),
    "FunctionName": Setter("func", "const char data[length], size_t length", _named_function),
    "FunctionList": Setter("list(func)", "const TFE_Op* value[count], int count", _functions),
}
for _suffix, _setter in (SETTERS | _OF_FUNCTIONS).items():
    _declare(_suffix, _setter)

experimental("""void TFE_OpSetAttrValueProto(const TFE_Op* op, const char* attr_name,
    const void proto[proto_len], size_t proto_len, TF_Status* status)""")(COperation.set_serialized)


@experimental("borrowed const TFE_OpAttrs* TFE_OpGetAttrs(const TFE_Op* op)")
def get_attrs(op: COperation) -> COperation:
    """They are valid while the op is."""
    return op


@experimental("void TFE_OpAddAttrs(TFE_Op* op, const TFE_OpAttrs* attrs)")
def add_attrs(op: COperation, other: COperation) -> None:
    """An attribute that is set already keeps its value."""
    try:
        op.fill_gaps_from(other)
    except errors.OpError as error:
        op.failure = op.failure or errors.again(error)


@experimental("""void TFE_OpAttrsSerialize(const TFE_OpAttrs* attrs, TF_Buffer* buffer,
    TF_Status* status)""")
def serialize_attrs(op: COperation, buffer: native.Buffer) -> None:
    """A NameAttrList, with the defaults."""
    buffer.fill(op.as_message().SerializeToString(deterministic=True))
