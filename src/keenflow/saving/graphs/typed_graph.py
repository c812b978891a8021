"""A graph that answers for each node as its OpDef does, and that grows by checked nodes."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from keenflow.core import errors, shapes
from keenflow.core.errors import invalid
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Tensor
from keenflow.formats import messages
from keenflow.formats.graph_reader import PLACEHOLDERS, node_def, stated_outputs
from keenflow.formats.graph_writer import PRODUCER
from keenflow.formats.limits import MOST_IN_LIST
from keenflow.formats.messages import Message
from keenflow.formats.nodes import FLAT, Node, Reference
from keenflow.formats.origins import ModelOrigin
from keenflow.formats.reading.sites import attr_of
from keenflow.saving.graphs import op_defs
from keenflow.saving.graphs.graph import Graph
from keenflow.saving.graphs.libraries import FunctionLibrary


class Port(NamedTuple):
    """One tensor of a node's argument. `type` is a dtype's number, perhaps that of a reference."""

    argument: str
    member: int
    type: int


class TypedGraph(Graph):
    """`names` has the nodes in the order of their addition. Hold `lock` to change the graph."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.trusts_files = False
        self.clear()

    def clear(self) -> None:
        super().__init__()
        self.names: list[str] = []
        self.library = FunctionLibrary()
        self.origin = self.library.own_origin()
        self.producer = PRODUCER
        self._stated_op_defs: dict[str, Message] = {}
        self._attrs: dict[str, dict[str, Message]] = {}
        self._outputs: dict[str, list[Port]] = {}
        self._shapes: dict[Reference, Shape] = {}

    # Growth

    def add_origin(self, origin: ModelOrigin) -> None:
        self.library.add(origin.library, origin)
        self.producer = min(self.producer, origin.producer) if self.names else origin.producer
        self._stated_op_defs |= {x.name: x for x in origin._op_defs}

    def add_nodes(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self._nodes.add(node)
            self.names.append(node.name)

    def _import(
        self, graph_def: Message, origin: ModelOrigin, scope: str, mapped: Mapping[str, Tensor]
    ) -> str:
        self.add_origin(origin)
        prefix = super()._import(graph_def, origin, scope, mapped)
        self.names = list(self._nodes)
        return prefix

    def as_message(self) -> Message:
        with self.lock:
            return messages.GraphDef(
                node=map(self.node_def, self.names),
                library=self.library.to_message(),
                versions={"producer": self.producer},
            )

    # One node

    def node_def(self, name: str) -> Message:
        return node_def(self._nodes[name]._replace(attr=self.attrs(name)))

    def op_def(self, op: str) -> Message | None:
        """A SavedModel states the OpDefs of its ops, of those that keenflow lacks too."""
        if op in self.library.functions:
            return self.library.functions[op].signature
        return self._stated_op_defs.get(op) or op_defs.find_op_def(op)

    def attrs(self, name: str) -> dict[str, Message]:
        """With the defaults, and the dtypes that a file has left for the inputs to tell."""
        # A stack, since a chain of such nodes may be longer than Python's.
        waiting = {name: None}
        while name not in self._attrs:
            source = self._complete_attrs(next(reversed(waiting)))
            if source is None:
                waiting.popitem()
            elif source in waiting:
                raise invalid(f"The dtype of the node {source!r} depends on itself")
            else:
                waiting[source] = None
        return self._attrs[name]

    def _complete_attrs(self, name: str) -> str | None:
        """Notes the node's attributes, or names a node whose own are needed first."""
        node = self._nodes[name]
        op_def = self.op_def(node.op) or messages.OpDef()
        attrs = op_defs.defaults(op_def) | dict(node.attr)
        place = 0
        for arg in op_def.input_arg:
            if arg.type_attr and arg.type_attr not in attrs and place < len(node.inputs):
                given = node.inputs[place]
                if given.source not in self._attrs:
                    return given.source
                type = op_defs.plain_type(self.output_type(given))
                attrs[arg.type_attr] = messages.AttrValue(type=type)
            place += len(op_defs.member_types(arg, attrs))
        self._attrs[name] = dict(sorted(attrs.items()))
        return None

    def outputs(self, name: str) -> list[Port]:
        if name not in self._outputs:
            node = self._nodes[name]
            if (op_def := self.op_def(node.op)) is not None:
                ports = self._ports(name, op_def.output_arg)
            else:
                # The op is absent, so only its attributes and its users tell of its outputs.
                types = [dtype.as_datatype_enum for dtype, _ in stated_outputs(node)]
                with self.lock:
                    last = self._nodes.last_used(name)
                if last >= MOST_IN_LIST:
                    raise invalid(f"The node {name!r} would have over {MOST_IN_LIST} outputs")
                types += types[-1:] * (last + 1 - len(types))
                ports = [Port("output", place, type) for place, type in enumerate(types)]
            self._outputs[name] = ports
        return self._outputs[name]

    def inputs(self, name: str) -> list[Port]:
        node = self._nodes[name]
        if (op_def := self.op_def(node.op)) is not None:
            return self._ports(name, op_def.input_arg)
        return [Port("input", place, self.output_type(x)) for place, x in enumerate(node.inputs)]

    def _ports(self, name: str, args: Sequence[Message]) -> list[Port]:
        attrs = self.attrs(name)
        return [
            Port(arg.name, place, type)
            for arg in args
            for place, type in enumerate(op_defs.member_types(arg, attrs))
        ]

    def users(self, used: Reference | str) -> list[tuple[str, int]]:
        with self.lock:
            return self._nodes.users(used)

    # One tensor

    def output(self, name: str, index: int) -> Reference:
        count = len(self.outputs(name))
        if not 0 <= index < count:
            message = f"The node {name!r} has {count} outputs, so none at {index}"
            raise errors.OutOfRangeError(None, None, message)
        return Reference(name, FLAT, index)

    def port(self, tensor: Reference) -> Port:
        index = tensor.member or 0
        self.output(tensor.source, index)
        return self.outputs(tensor.source)[index]

    def output_type(self, tensor: Reference) -> int:
        return self.port(tensor).type

    def shape(self, tensor: Reference) -> Shape:
        if tensor in self._shapes:
            return self._shapes[tensor]
        node, index = self._nodes[tensor.source], tensor.member or 0
        stated = attr_of(node.attr, "_output_shapes", "list(shape)", ())
        noted: Shape = stated[index] if index < len(stated) else None
        if noted is not None and node.op not in PLACEHOLDERS:
            return noted
        with self.lock:
            values = self._values_of(node.name)
        found = values[index].shape if index < len(values) else None
        return shapes.merge(found, noted) if shapes.compatible(found, noted) else found

    def refine(self, tensor: Reference, shape: Shape) -> None:
        with self.lock:
            known = self.shape(tensor)
            if not shapes.compatible(known, shape):
                raise invalid(
                    f"{tensor.source}:{tensor.member} has the shape {shapes.show(known)}, "
                    f"which cannot be {shapes.show(shape)}"
                )
            if (merged := shapes.merge(known, shape)) != known:
                self._shapes[tensor] = merged
                self._describer.refine(tensor.source, tensor.member or 0, merged)
