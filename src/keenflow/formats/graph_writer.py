"""Writes a graph as a FunctionDef or a GraphDef.

A graph's effects happen in the order of its nodes. In a message only edges give an order, so each
node with an effect gets a control input from the one before it.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from keenflow.core import dtypes, errors, schema
from keenflow.core.dtypes import DType
from keenflow.core.effects import Effect
from keenflow.core.op import REGISTRY
from keenflow.core.tensor import Array
from keenflow.formats import messages
from keenflow.formats.attr_values import attr_map, attr_value
from keenflow.formats.messages import Message
from keenflow.formats.nodes import GRADIENT_NOTE
from keenflow.formats.tensors import shape_proto, tensor_proto
from keenflow.graph.ir import Graph, Node, Value

# TensorFlow 2.22's version of the GraphDef format.
PRODUCER = 2474

# Where keenflow's op takes a dtype `T` for which TensorFlow has another op.
OTHER_NAMES = {("AddV2", dtypes.string): "Add"}

# Marks a gradient that was not written, which keeps a reader from taking the plain one.
UNSAVED_GRADIENT = b"CustomGradient"

# Spells a reference from a node's name, the output argument's name, the place in that argument,
# and the place among all the node's outputs.
_Spelling = Callable[[str, str, int, int], str]


def function_def(graph: Graph, literals: Sequence[Array] = ()) -> Message:
    """`literals` are the values of the graph's last inputs, which become constants."""
    for node in graph.nodes:
        check_listed(graph.name, node)
    return _function_def(graph, literals)


def check_listed(function_name: str, node: Node) -> None:
    if REGISTRY.get(node.op.name) is not node.op:
        cause = "is not a listed op"
        if node.op.expand is not None:
            cause = "holds functions, which only `tf.saved_model.save` writes"
        message = f"{function_name} cannot be serialized: {node.op.name} {cause}"
        raise errors.UnimplementedError(None, None, message)


def _function_def(graph: Graph, literals: Sequence[Array]) -> Message:
    writer = FunctionWriter(graph.name, held_dtypes(graph))
    for value in graph.inputs[: len(graph.inputs) - len(literals)]:
        writer.add_parameter(value)
    writer.add_body(graph, literals)
    return writer.finish(graph.outputs)


def graph_def(graph: Graph, literals: Sequence[Array] = ()) -> Message:
    """The graph between `_Arg` and `_Retval` nodes, as TensorFlow shows a function's body."""
    proto = messages.GraphDef(versions={"producer": PRODUCER})
    writer = Writer(proto.node, spell_in_graph)

    def add_end(op: str, name: str, place: int, value: Value, inputs: list[str]) -> str:
        attrs = attr_map({"T": "type", "index": "int"}, {"T": value.dtype, "index": place})
        return str(proto.node.add(name=writer.unique(name), op=op, input=inputs, attr=attrs).name)

    for place, value in enumerate(graph.inputs[: len(graph.inputs) - len(literals)]):
        writer.references[value] = add_end("_Arg", f"input_{place}", place, value, [])
    writer.add_body(graph, literals)
    for place, value in enumerate(graph.outputs):
        add_end("_Retval", f"output_{place}", place, value, [writer.references[value]])
    return proto


def name_by_content(graph: Graph, literals: Sequence[Array] = ()) -> str:
    """A name that no op has and that no different function gets, in this process or another."""
    import hashlib  # Not needed at start-up.

    content = messages.serialize(_function_def(graph, literals))
    return f"__inference_{plain_name(graph.name)}_{hashlib.sha256(content).hexdigest()[:16]}"


def spell_in_graph(node: str, argument: str, member: int, output: int) -> str:
    return f"{node}:{output}" if output else node


def plain_name(name: str) -> str:
    """A name in the characters that TensorFlow allows everywhere."""
    return re.sub(r"[^A-Za-z0-9_]", "", name).strip("_") or "unnamed"


class Writer:
    """Appends NodeDefs to a repeated field."""

    def __init__(self, nodes: Message, spell: _Spelling) -> None:
        self.references: dict[Value, str] = {}
        # The end of each chain of effects. Under None is that of all the ops that cannot block.
        self.last_effects: dict[Hashable, str] = {}
        self._nodes = nodes
        self._spell = spell
        self._uses: Counter[str] = Counter()

    def unique(self, name: str) -> str:
        found = name
        while self._uses[found]:
            found = f"{name}_{self._uses[name]}"
            self._uses[name] += 1
        self._uses[found] += 1
        return found

    def add_body(self, graph: Graph, literals: Sequence[Array]) -> None:
        bound = zip(graph.inputs[len(graph.inputs) - len(literals) :], literals, strict=True)
        for value, array in [*bound, *graph.constants.items()]:
            self.add_constant(value, array)
        self.add_nodes(graph)

    def add_constant(self, value: Value, array: Array) -> None:
        proto = self._nodes.add(name=self.unique("Const"), op="Const")
        proto.attr["dtype"].type = value.dtype.as_datatype_enum
        proto.attr["value"].tensor.CopyFrom(tensor_proto(array, value.dtype))
        self.references[value] = self._spell(proto.name, "output", 0, 0)

    def add_nodes(self, graph: Graph) -> None:
        custom = {value for kept in graph.overrides.values() for value in kept.outputs}
        for node in graph.nodes:
            device = graph.devices.get(node)
            proto = self.add_node(node, "" if device is None else device.to_string())
            if not custom.isdisjoint(node.outputs):
                proto.attr[GRADIENT_NOTE].s = UNSAVED_GRADIENT

    def add_node(self, node: Node, device: str = "") -> Message:
        op, attrs = node.op, _all_attrs(node)
        name = self.unique(plain_name(op.name))
        proto = self._nodes.add(
            name=name,
            op=OTHER_NAMES.get((op.name, attrs.get("T")), op.name),  # type: ignore[arg-type]
            input=[self.references[x] for x in node.inputs] + self.order(node, name, device),
            device=device,
            attr=attr_map(op.attr_kinds, attrs),
        )
        ports = [
            (x.name, i) for x in op.outputs for i in range(len(schema.member_dtypes(x, attrs)))
        ]
        for place, (value, port) in enumerate(zip(node.outputs, ports, strict=True)):
            self.references[value] = self._spell(name, *port, place)
        return proto

    def order(self, node: Node, name: str, device: str) -> list[str]:
        """The control inputs. No op waits for one that may itself be waiting for another device."""
        if not node.op.effects:
            return []
        chain = device if Effect.WAIT in node.op.effects else None
        before = [self.last_effects.get(key) for key in dict.fromkeys([None, chain])]
        self.last_effects[chain] = name
        return [f"^{earlier}" for earlier in before if earlier]


class FunctionWriter(Writer):
    """`held` has the dtypes of the variables whose handles are parameters."""

    def __init__(self, name: str, held: Mapping[Value, DType]) -> None:
        self.function = messages.FunctionDef(signature={"name": name})
        self.held = held
        super().__init__(self.function.node_def, lambda node, arg, at, _: f"{node}:{arg}:{at}")

    def add_parameter(self, value: Value) -> None:
        args = self.function.signature.input_arg
        place = len(args)
        name = self.references[value] = self.unique(f"input_{place}")
        arg = args.add(name=name, type=value.dtype.as_datatype_enum)
        if value in self.held:
            dtype = self.held[value].as_datatype_enum
            arg.handle_data.add(dtype=dtype, shape=shape_proto(value.held))
        elif value.dtype is not dtypes.resource and value.shape is not None:
            known = attr_value("_output_shapes", "list(shape)", [value.shape])
            self.function.arg_attr[place].attr["_output_shapes"].CopyFrom(known)

    def finish(self, outputs: Sequence[Value]) -> Message:
        function, signature = self.function, self.function.signature
        for place, value in enumerate(outputs):
            signature.output_arg.add(name=f"output_{place}", type=value.dtype.as_datatype_enum)
            function.ret[f"output_{place}"] = self.references[value]
        for name in self.last_effects.values():
            signature.is_stateful = True
            signature.control_output.append(name)
            function.control_ret[name] = name
        return function


def _all_attrs(node: Node) -> dict[str, Any]:
    return node.op.all_attrs([value.dtype for value in node.inputs], node.attrs)


def held_dtypes(graph: Graph) -> Mapping[Value, DType]:
    """The dtype of each variable, where an op on its handle states one."""
    return {
        node.inputs[0]: dtype
        for node in graph.nodes
        if node.inputs and node.inputs[0].dtype is dtypes.resource
        if node.inputs[0].held is not None
        if (dtype := _all_attrs(node).get("dtype")) is not None
    }
