"""Reading the attributes of a graph's operations."""

import ctypes
from collections.abc import Sequence
from typing import Any

from keenflow.capi import host_tensors, native
from keenflow.capi.exports import Header
from keenflow.capi.graph_handles import fill, fill_handles
from keenflow.core import attributes, errors
from keenflow.core.tensor import wrap
from keenflow.formats import messages
from keenflow.formats.messages import Message
from keenflow.formats.tensors import TensorReader
from keenflow.saving.graphs.drafts import FIELDS, is_of_kind, kind_held

export = Header("tensorflow/c/c_api.h", __name__)

_INVALID, _NOT_FOUND = errors.InvalidArgumentError, errors.NotFoundError


def _getter(name: str, parameters: str) -> Any:
    return export(f"""void TF_OperationGetAttr{name}(TF_Operation* oper, const char* attr_name,
        {parameters}, TF_Status* status)""")


def _message(operation: Any, name: str, absent: type[errors.OpError] = _INVALID) -> Message:
    """TensorFlow's getters differ in the error for an attribute that is `absent`."""
    attrs = operation.graph.attrs(operation.name)
    if name not in attrs:
        raise absent(None, None, f"The operation {operation.name!r} has no attribute {name!r}")
    return attrs[name]


def _value(operation: Any, name: str, kind: str, absent: type[errors.OpError] = _INVALID) -> Any:
    message = _message(operation, name, absent)
    if not is_of_kind(message, kind):
        raise errors.invalid(f"The attribute {name!r} is {kind_held(message)}, not {kind}")
    member = attributes.member_kind(kind)
    return getattr(message if member == kind else message.list, FIELDS[member])


def _name_at(operation: Any, index: int) -> bytes | None:
    names = list(operation.graph.attrs(operation.name))
    return names[index].encode() if 0 <= index < len(names) else None


export("int TF_OperationGetNumAttrs(TF_Operation* oper)")(lambda x: len(x.graph.attrs(x.name)))


@export("int TF_OperationGetAttrNameLength(TF_Operation* oper, int i)", "-1")
def name_length(operation: Any, index: int) -> int:
    name = _name_at(operation, index)
    return -1 if name is None else len(name)


@export("void TF_OperationGetAttrName(TF_Operation* oper, int i, char* output, TF_Status* status)")
def get_name(operation: Any, index: int, address: int) -> None:
    """It writes no terminating zero."""
    name = _name_at(operation, index)
    if name is None:
        raise errors.OutOfRangeError(None, None, f"The operation has no attribute at {index}")
    _copy(address, name)


@export("""TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation* oper, const char* attr_name,
    TF_Status* status)""")
def metadata(operation: Any, name: str) -> tuple[bool, int, int, int]:
    """`total_size` counts the bytes of strings or the dimensions of shapes, and is else -1."""
    kind = kind_held(_message(operation, name))
    if kind is None:
        declared = getattr(operation.graph.op_def(operation.type), "attr", ())
        kind = next((x.type for x in declared if x.name == name), None)
    if kind is None:
        raise errors.invalid(f"The attribute {name!r} is an empty list of no known kind")
    member, value = attributes.member_kind(kind), _value(operation, name, kind)
    is_list, size = member != kind, -1
    if member == "string":
        size = sum(map(len, value if is_list else [value]))
    elif member == "shape" and (is_list or not value.unknown_rank):
        size = sum(len(x.dim) for x in (value if is_list else [value]))
    return is_list, len(value) if is_list else -1, list(FIELDS).index(member), size


def _declare_numbers(suffix: str, type: str) -> None:
    kind = suffix.lower()

    @_getter(suffix, f"{type}* value")
    def get_one(operation: Any, name: str, pointer: Any) -> None:
        pointer[0] = _value(operation, name, kind, _NOT_FOUND)

    @_getter(f"{suffix}List", f"optional {type}* values, int max_values")
    def get_list(operation: Any, name: str, pointer: Any, room: int) -> None:
        fill(pointer, _value(operation, name, f"list({kind})"), room)


_declare_numbers("Int", "int64_t")
_declare_numbers("Float", "float")
_declare_numbers("Bool", "unsigned char")
_declare_numbers("Type", "TF_DataType")


def _copy(address: int | None, data: bytes) -> None:
    if data and not address:
        raise errors.invalid("The memory for the result is null")
    ctypes.memmove(address or 0, data, len(data))


def _pack(pieces: Sequence[bytes], storage: int | None, size: int) -> list[int]:
    """Copies the pieces one after another, and returns their addresses."""
    if (needed := sum(map(len, pieces))) > max(size, 0):
        raise errors.invalid(f"The storage has {size} bytes, but {needed} are needed")
    _copy(storage, b"".join(pieces))
    addresses = [storage or 0]
    for piece in pieces:
        addresses.append(addresses[-1] + len(piece))
    return addresses[:-1]


@_getter("String", "optional void* value, size_t max_length")
def get_string(operation: Any, name: str, address: int | None, room: int) -> None:
    _copy(address, _value(operation, name, "string")[:room])


@_getter(
    "StringList",
    """optional void** values, optional size_t* lengths, int max_values, optional void* storage,
    size_t storage_size""",
)
def get_strings(
    operation: Any, name: str, starts: Any, lengths: Any, room: int, storage: Any, size: int
) -> None:
    """`values` gets pointers into `storage`."""
    strings = _value(operation, name, "list(string)")[: max(room, 0)]
    fill(starts, _pack(strings, storage, size), room)
    fill(lengths, list(map(len, strings)), room)


@_getter("Shape", "optional int64_t* value, int num_dims")
def get_shape(operation: Any, name: str, pointer: Any, room: int) -> None:
    fill(pointer, [x.size for x in _value(operation, name, "shape", _NOT_FOUND).dim], room)


@_getter(
    "ShapeList",
    """optional int64_t** dims, optional int* num_dims, int num_shapes, optional int64_t* storage,
    int storage_size""",
)
def get_shapes(
    operation: Any, name: str, starts: Any, ranks: Any, room: int, storage: Any, size: int
) -> None:
    """`dims` gets pointers into `storage`. An unknown rank is -1."""
    shapes = _value(operation, name, "list(shape)", _NOT_FOUND)[: max(room, 0)]
    pieces = [b"".join(bytes(ctypes.c_int64(x.size)) for x in shape.dim) for shape in shapes]
    fill(starts, _pack(pieces, ctypes.cast(storage, ctypes.c_void_p).value, 8 * size), room)
    fill(ranks, [-1 if shape.unknown_rank else len(shape.dim) for shape in shapes], room)


@_getter("TensorShapeProto", "TF_Buffer* value")
def get_shape_proto(operation: Any, name: str, buffer: native.Buffer) -> None:
    buffer.fill(messages.serialize(_value(operation, name, "shape")))


@_getter("TensorShapeProtoList", "optional TF_Buffer** values, int max_values")
def get_shape_protos(operation: Any, name: str, address: int | None, room: int) -> None:
    """`values` gets new buffers, which the caller deletes."""
    shapes = _value(operation, name, "list(shape)")[: max(room, 0)]
    fill(address, [None] * len(shapes), room)
    fill(address, [_new_buffer(messages.serialize(shape)) for shape in shapes], room)


def _new_buffer(data: bytes) -> int:
    """As `TF_NewBuffer` makes it: zeroed memory that `TF_DeleteBuffer` frees."""
    allocate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
    address: int = allocate(("calloc", ctypes.CDLL(None)))(3, ctypes.sizeof(ctypes.c_void_p))
    if not address:
        raise MemoryError
    native.Buffer(address).fill(data)
    return address


def _host_tensor(proto: Message) -> host_tensors.HostTensor:
    return host_tensors.resolved(wrap(*TensorReader().read(proto)))


@_getter("Tensor", "TF_Tensor** value")
def get_tensor(operation: Any, name: str, address: int) -> None:
    """`*value` is a new tensor, which the caller deletes."""
    fill(address, [None], 1)
    fill_handles(address, [_host_tensor(_value(operation, name, "tensor", _NOT_FOUND))], 1)


@_getter("TensorList", "optional TF_Tensor** values, int max_values")
def get_tensors(operation: Any, name: str, address: int | None, room: int) -> None:
    protos = _value(operation, name, "list(tensor)", _NOT_FOUND)
    fill_handles(address, list(map(_host_tensor, protos)), room)


@_getter("ValueProto", "TF_Buffer* output_attr_value")
def get_serialized(operation: Any, name: str, buffer: native.Buffer) -> None:
    buffer.fill(messages.serialize(_message(operation, name)))
