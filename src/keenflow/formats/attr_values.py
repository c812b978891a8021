"""The attributes of ops, to and from AttrValue messages. See `core.attributes` for the kinds."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from keenflow.core import attributes, errors
from keenflow.core.attributes import PRIVATE
from keenflow.formats import messages
from keenflow.formats.messages import Message
from keenflow.formats.tensors import read_dtype, read_shape, shape_proto


class _Codec(NamedTuple):
    field: str
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


_CODECS = {
    "bool": _Codec("b", bool, bool),
    "int": _Codec("i", int, int),
    "float": _Codec("f", float, float),
    "string": _Codec("s", lambda text: text.encode(errors="surrogateescape"), bytes),
    "type": _Codec("type", lambda dtype: dtype.as_datatype_enum, read_dtype),
    "shape": _Codec("shape", shape_proto, read_shape),
}


def attr_value(name: str, kind: str, value: Any) -> Message:
    codec, is_list = _codec(name, kind)
    value = attributes.normalize(name, kind, value)
    try:
        if is_list:
            members = messages.ListValue(**{codec.field: list(map(codec.write, value))})
            return messages.AttrValue(list=members)
        return messages.AttrValue(**{codec.field: codec.write(value)})
    except ValueError as failure:
        raise errors.invalid(f"The attribute {name!r} cannot be written: {failure}") from None


def attr_map(kinds: Mapping[str, str], attrs: Mapping[str, Any]) -> dict[str, Message]:
    """The messages of all the attributes but keenflow's private ones."""
    return {k: attr_value(k, kinds[k], x) for k, x in attrs.items() if kinds[k] != PRIVATE}


def read_attr(name: str, kind: str, proto: Message) -> Any:
    """The value as kernels take it. It must be of that kind."""
    codec, is_list = _codec(name, kind)
    held = proto.WhichOneof("value")
    # Old files write an empty list as no value at all.
    if is_list and held in ("list", None):
        held = next((x.name for x, _ in proto.list.ListFields() if x.name != codec.field), None)
        if held is None:
            members = list(map(codec.read, getattr(proto.list, codec.field)))
            return attributes.normalize(name, kind, members)
    elif not is_list and held == codec.field:
        return attributes.normalize(name, kind, codec.read(getattr(proto, held)))
    raise errors.invalid(f"The attribute {name!r} is of kind {kind}, but holds the field {held}")


def attr_as_python(proto: Message) -> Any:
    """As `Operation.get_attr` gives it: a shape, a tensor or a function stays a message."""
    held = proto.WhichOneof("value")
    if held in ("list", None):
        members = [(field.name, x) for field, xs in proto.list.ListFields() for x in xs]
        return [read_dtype(x) if kind == "type" else x for kind, x in members]
    return read_dtype(proto.type) if held == "type" else getattr(proto, held)


def parse_attr(name: str, kind: str, data: bytes) -> Any:
    return read_attr(name, kind, messages.parse("AttrValue", data))


def name_attr_list(name: str, kinds: Mapping[str, str], attrs: Mapping[str, Any]) -> bytes:
    return messages.serialize(messages.NameAttrList(name=name, attr=attr_map(kinds, attrs)))


def _codec(name: str, kind: str) -> tuple[_Codec, bool]:
    member = attributes.member_kind(kind)
    if member not in _CODECS:
        raise errors.invalid(f"The attribute {name!r}, of kind {kind}, has no serialized form")
    return _CODECS[member], member != kind
