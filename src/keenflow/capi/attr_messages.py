"""AttrValue messages of every kind, those that only the nodes of graphs have among them."""

from typing import Any

from keenflow.core import attributes
from keenflow.formats import attr_values, messages
from keenflow.formats.messages import Message
from keenflow.formats.tensors import tensor_proto

_WRITERS = {"tensor": lambda x: tensor_proto(x._value, x._dtype), "func": lambda x: x}


def attr_message(name: str, kind: str, value: Any) -> Message:
    """A tensor is an eager one, and a function a NameAttrList."""
    member = attributes.member_kind(kind)
    if member not in _WRITERS:
        return attr_values.attr_value(name, kind, value)
    if member == kind:
        return messages.AttrValue(**{kind: _WRITERS[kind](value)})
    return messages.AttrValue(list={member: list(map(_WRITERS[member], value))})
