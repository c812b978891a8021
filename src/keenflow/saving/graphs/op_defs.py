"""The OpDef of each op that a node may name, and the dtypes that it gives a node's arguments."""

import functools
from collections.abc import Mapping
from typing import Any

from keenflow.core import dtypes
from keenflow.core.attributes import PRIVATE, REQUIRED
from keenflow.core.errors import invalid
from keenflow.core.op import Op, all_ops
from keenflow.core.schema import Arg
from keenflow.formats import messages
from keenflow.formats.attr_values import attr_value
from keenflow.formats.limits import MOST_IN_LIST
from keenflow.formats.messages import Message
from keenflow.formats.reading import RENAMED, find_op
from keenflow.formats.reading.sites import makes_resource
from keenflow.saving.graphs.node_signatures import SIGNATURES, parse_signature


def find_op_def(name: str) -> Message | None:
    """The message is shared, and must not be changed."""
    if name in SIGNATURES:
        return parse_signature(name)
    op = find_op(name, in_model=True)
    return None if op is None else _of_op(name, op)


def all_op_defs() -> list[Message]:
    names = {*all_ops(), *SIGNATURES, *RENAMED}
    return [find_op_def(name) for name in sorted(names) if name[0] != "_"]


@functools.cache
def _of_op(name: str, op: Op) -> Message:
    op_def = messages.OpDef(name=name, is_stateful=bool(op.effects) or makes_resource(op))
    op_def.input_arg.extend(map(_arg_def, op.inputs))
    op_def.output_arg.extend(map(_arg_def, op.outputs))
    for attr, kind in op.attr_kinds.items():
        if kind == PRIVATE:
            continue
        declared = op_def.attr.add(name=attr, type=kind)
        if op.attrs.get(attr, REQUIRED) is not REQUIRED:
            declared.default_value.CopyFrom(attr_value(attr, kind, op.attrs[attr]))
        if attr in op.types:
            allowed = sorted(dtype.as_datatype_enum for dtype in op.types[attr])
            declared.allowed_values.list.type.extend(allowed)
    return op_def


def _arg_def(arg: Arg) -> Message:
    if arg.is_mixed:
        return messages.ArgDef(name=arg.name, type_list_attr=arg.type)
    if isinstance(arg.type, dtypes.DType):
        return messages.ArgDef(
            name=arg.name, type=arg.type.as_datatype_enum, number_attr=arg.length
        )
    return messages.ArgDef(name=arg.name, type_attr=arg.type, number_attr=arg.length)


def defaults(op_def: Message) -> dict[str, Message]:
    return {x.name: x.default_value for x in op_def.attr if x.HasField("default_value")}


def member_types(arg: Message, attrs: Mapping[str, Message]) -> list[int]:
    """The number of the dtype of each tensor of an argument."""

    def attr(name: str) -> Any:
        if name not in attrs:
            raise invalid(f"The attribute {name!r} is missing")
        return attrs[name]

    if arg.type_list_attr:
        return list(attr(arg.type_list_attr).list.type)
    count = attr(arg.number_attr).i if arg.number_attr else 1
    if not 0 <= count <= MOST_IN_LIST:
        raise invalid(f"{arg.number_attr!r} is {count}, not from 0 to {MOST_IN_LIST}")
    type = attr(arg.type_attr).type if arg.type_attr else arg.type
    return [plain_type(type) + messages.REFERENCE * arg.is_ref] * count


def plain_type(number: int) -> int:
    """For the dtype of a reference to a variable, that of its value."""
    return number - messages.REFERENCE * (number > messages.REFERENCE)
