"""A node that a program is describing, and the checks that it passes to join its graph."""

import re
from collections.abc import Sequence

from keenflow.core import errors
from keenflow.core.errors import invalid
from keenflow.formats import messages
from keenflow.formats.messages import Message
from keenflow.formats.nodes import Node, Reference
from keenflow.formats.outlines import public_attrs, within
from keenflow.formats.reading import find_op
from keenflow.saving.graphs import op_defs
from keenflow.saving.graphs.typed_graph import TypedGraph

NODE_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_./>-]*")
# The field of an AttrValue that holds each kind.
FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}
FIELDS |= {kind: kind for kind in ("type", "shape", "tensor", "placeholder", "func")}
_KINDS = {field: kind for kind, field in FIELDS.items()}


def kind_held(value: Message) -> str | None:
    """As in `"int"` or `"list(type)"`. An empty list has no kind of its own."""
    field = value.WhichOneof("value")
    if field not in ("list", None):
        return _KINDS[field]
    return next((f"list({_KINDS[x.name]})" for x, _ in value.list.ListFields()), None)


def is_of_kind(value: Message, kind: str) -> bool:
    held = kind_held(value)
    return held == kind or (held is None and kind.startswith("list("))


def type_name(number: int) -> str:
    return messages.ENUMS["DataType"].get(number, str(number))


class Draft:
    """`inputs` has a tensor or a list for each argument. `failure` waits for `finish`."""

    def __init__(self, graph: TypedGraph, op: str, name: str) -> None:
        self.graph, self.op, self.name = graph, op, name
        self.inputs: list[Reference | list[Reference]] = []
        self.after: list[str] = []
        self.attrs: dict[str, Message] = {}
        self.device = ""
        self.failure: errors.OpError | None = None

    def finish(self) -> None:
        graph = self.graph
        with graph.lock:
            try:
                node = self._checked()
            except errors.OpError as error:
                raise within(error, "", self) from None
            graph._nodes.add(node)
            try:
                if node.op == "Const" or find_op(node.op):
                    graph._describer.check(node.name)
            finally:
                graph._nodes.remove_last()
            graph.add_nodes([node])

    def _checked(self) -> Node:
        if self.failure is not None:
            raise self.failure
        if self.name in self.graph._nodes:
            raise invalid("The graph has a node of that name")
        if not NODE_NAME.fullmatch(self.name):
            raise invalid("That is not a valid name for a node")
        op_def = self.graph.op_def(self.op)
        if op_def is None:
            raise invalid("There is no such op or function")
        if len(self.inputs) != len(op_def.input_arg):
            raise invalid(f"It takes {len(op_def.input_arg)} inputs, not {len(self.inputs)}")
        attrs, flat = dict(self.attrs), []
        for arg, given in zip(op_def.input_arg, self.inputs, strict=True):
            is_list = bool(arg.number_attr or arg.type_list_attr)
            if is_list != isinstance(given, list):
                raise invalid(f"The input {arg.name!r} is {'a list' if is_list else 'one tensor'}")
            members = given if isinstance(given, list) else [given]
            _take_input(arg, list(map(self.graph.output_type, members)), attrs)
            flat += members
        attrs = op_defs.defaults(op_def) | attrs
        _check_attrs(op_def, attrs)
        for arg in op_def.output_arg:
            if 0 in op_defs.member_types(arg, attrs):
                raise invalid(f"The output {arg.name!r} has no dtype")
        after = list(dict.fromkeys(self.after))
        return Node(self.name, self.op, flat, after, attrs, self.device, self.graph.origin)


def _take_input(arg: Message, types: Sequence[int], attrs: dict[str, Message]) -> None:
    """Adds the attributes that the tensors imply, and checks them against those that are set."""
    plain = list(map(op_defs.plain_type, types))
    if arg.type_list_attr:
        attrs.setdefault(arg.type_list_attr, messages.AttrValue(list={"type": plain}))
    if arg.number_attr:
        attrs.setdefault(arg.number_attr, messages.AttrValue(i=len(types)))
    if arg.type_attr and types:
        attrs.setdefault(arg.type_attr, messages.AttrValue(type=plain[0]))
    wanted = op_defs.member_types(arg, attrs)
    if wanted != (list(types) if arg.is_ref else plain):
        given, needed = [", ".join(map(type_name, x)) for x in (types, wanted)]
        raise invalid(f"The input {arg.name!r} is [{given:.200}], but must be [{needed:.200}]")


def _check_attrs(op_def: Message, attrs: dict[str, Message]) -> None:
    declared = {x.name: x for x in op_def.attr}
    for name in public_attrs(attrs):
        if name not in declared:
            raise invalid(f"There is no attribute {name!r}")
    for name, attr in declared.items():
        if name not in attrs:
            raise invalid(f"The attribute {name!r} is missing")
        value = attrs[name]
        if not is_of_kind(value, attr.type):
            held = kind_held(value) or "an empty list"
            raise invalid(f"The attribute {name!r} is of kind {attr.type}, not {held}")
        allowed = attr.allowed_values.list.type
        for type in [value.type] if attr.type == "type" else value.list.type:
            if allowed and type not in allowed:
                raise invalid(f"The attribute {name!r} cannot be {type_name(type)}")
