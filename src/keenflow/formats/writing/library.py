"""Writes graphs, with their branches, loops and custom gradients, as a library of FunctionDefs.

The forms are those that TensorFlow's gradients expect. No op asks for a device. A variable that a
loop or a branch only reads goes in as its value: TensorFlow loses a handle's dtype on its way
through, and then cannot differentiate nested control flow.
"""

import copy
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.dtypes import DType
from keenflow.core.op import Op
from keenflow.core.tensor import Array
from keenflow.formats import messages
from keenflow.formats.attr_values import attr_value
from keenflow.formats.graph_writer import (
    UNSAVED_GRADIENT,
    FunctionWriter,
    check_listed,
    plain_name,
)
from keenflow.formats.messages import Message
from keenflow.formats.nodes import GRADIENT_NOTE
from keenflow.function.control.regions import Subgraph
from keenflow.graph.inference import infer
from keenflow.graph.ir import Graph, Node, Value
from keenflow.ops.arithmetic import AddV2
from keenflow.ops.cast import Cast
from keenflow.ops.movement import Identity, Reshape
from keenflow.ops.piecewise import Maximum, Minimum
from keenflow.ops.resource import ReadVariableOp

# Takes a writer and one of its graph's overrides. Gives the name under which it has registered the
# gradient, or None if it cannot be saved.
SaveGradient = Callable[["LibraryFunction", Any], str | None]


class Library:
    def __init__(self) -> None:
        self.proto = messages.FunctionDefLibrary()
        self._count = 0

    def new_name(self, name: str) -> str:
        self._count += 1
        return f"__inference_{plain_name(name)}_{self._count}"

    def add(
        self,
        graph: Graph,
        literals: Sequence[Array],
        held: Mapping[Value, DType],
        save_gradient: SaveGradient | None = None,
    ) -> str:
        """The function's name. `literals` are the values of the graph's last inputs."""
        writer = LibraryFunction(self, graph, held, save_gradient)
        writer.begin(graph.inputs[: len(graph.inputs) - len(literals)], literals)
        return writer.end(writer.distinct(graph.outputs))


class LibraryFunction(FunctionWriter):
    def __init__(
        self,
        library: Library,
        graph: Graph,
        held: Mapping[Value, DType],
        save_gradient: SaveGradient | None = None,
    ) -> None:
        self.name = library.new_name(graph.name)
        super().__init__(self.name, held)
        self.graph = graph
        self._library = library
        self._save_gradient = save_gradient
        # For each handle that is passed as its variable's value, that value.
        self._values: dict[Value, Value] = {}
        # The names by which TensorFlow's graph of this function knows the values.
        self.tensor_names: dict[Value, str] = {}

    def begin(self, parameters: Sequence[Value], literals: Sequence[Array]) -> None:
        for value in parameters:
            self.add_parameter(value)
            self.tensor_names[value] = f"{self.references[value]}:0"
        self.add_body(self.graph, literals)

    def end(self, outputs: Sequence[Value]) -> str:
        self._library.proto.function.append(self.finish(outputs))
        return self.name

    def distinct(self, values: Sequence[Value]) -> list[Value]:
        """Gradients tell outputs apart by their tensors."""
        return [x if x.dtype is dtypes.resource else self._emit(Identity, x) for x in values]

    def add_constant(self, value: Value, array: Array) -> None:
        super().add_constant(value, array)
        self.tensor_names[value] = f"{self.function.node_def[-1].name}:0"

    def add_nodes(self, graph: Graph) -> None:
        gradients = []
        for node in graph.nodes:
            self.add_node(node)
            if node in graph.overrides:
                kept = graph.overrides[node]
                gradients.append((kept, self._add_gate(kept.outputs, kept.inputs)))
        # A gradient may read values that are computed after its outputs.
        for kept, gate in gradients:
            saved = self._save_gradient and self._save_gradient(self, kept)
            gate.attr[GRADIENT_NOTE].s = saved.encode() if saved else UNSAVED_GRADIENT

    def add_node(self, node: Node, device: str = "") -> Message:
        if _subgraphs(node):
            return self._add_loop(node) if node.op.name == "While" else self._add_branches(node)
        if node.op is ReadVariableOp and node.inputs[0] in self._values:
            node = Node(Identity, [self._values[node.inputs[0]]], {}, node.outputs)
        check_listed(self.graph.name, node)
        return self._described(super().add_node(node), node.outputs)

    def _described(self, proto: Message, outputs: Sequence[Value]) -> Message:
        """The shapes are written, since no rule finds again what `set_shape` has said."""
        if outputs:
            proto.attr["_output_shapes"].CopyFrom(_shapes(outputs))
        self.tensor_names |= {value: f"{proto.name}:{at}" for at, value in enumerate(outputs)}
        return proto

    def _add_listing(self, op: str, inputs: Sequence[Value], outputs: Sequence[Value]) -> Message:
        """A node whose outputs are one list."""
        references = [self.references[value] for value in inputs]
        proto = self.function.node_def.add(name=self.unique(op), op=op, input=references)
        self.references |= {value: f"{proto.name}:output:{at}" for at, value in enumerate(outputs)}
        return self._described(proto, outputs)

    def _add_gate(self, outputs: Sequence[Value], inputs: Sequence[Value]) -> Message:
        """An identity of both, whose gradient takes the outputs' to the inputs."""
        inputs = [self._read(value) if value in self.held else value for value in inputs]
        values = [*outputs, *inputs]
        proto = self._add_listing("IdentityN", values, [*outputs, *map(copy.copy, inputs)])
        proto.attr["T"].CopyFrom(_dtypes(values))
        return proto

    def _add_branches(self, node: Node) -> Message:
        selector, *operands = self._operands(node)
        names = [self._add_branch(branch, operands) for branch in node.attrs["branches"]]
        is_if, selector = selector.dtype is dtypes.bool, self._scalar(selector)
        if not is_if and selector.dtype is not dtypes.int32:
            selector = self._emit(Maximum, selector, self._constant(-1, selector.dtype))
            selector = self._emit(Minimum, selector, self._constant(len(names), selector.dtype))
            selector = self._emit(Cast, selector, DstT=dtypes.int32)
        proto = self._add_listing("If" if is_if else "Case", [selector, *operands], node.outputs)
        if is_if:
            proto.attr["Tcond"].type = dtypes.bool.as_datatype_enum
            proto.attr["else_branch"].func.name, proto.attr["then_branch"].func.name = names
        else:
            proto.attr["branches"].list.func.extend(messages.NameAttrList(name=x) for x in names)
        proto.attr["Tin"].CopyFrom(_dtypes(operands))
        proto.attr["Tout"].CopyFrom(_dtypes(node.outputs))
        proto.attr["output_shapes"].CopyFrom(_shapes(node.outputs))
        proto.input.extend(self.order(node, proto.name, ""))
        return proto

    def _add_branch(self, branch: Subgraph, operands: Sequence[Value]) -> str:
        writer = self._begin_inner(branch, operands, [])
        return writer.end(writer.distinct(branch.graph.outputs))

    def _add_loop(self, node: Node) -> Message:
        """TensorFlow's loop carries all its operands, after a count of turns and a limit."""
        cond, body = node.attrs["cond"], node.attrs["body"]
        turns, limit = Value(dtypes.int32, ()), Value(dtypes.int32, ())
        operands = self._operands(node)
        test = self._begin_inner(cond, operands, [turns, limit])
        step = self._begin_inner(body, operands, [turns, limit])
        parameters = [step._values.get(value, value) for value in body.parameters]
        counted = step._emit(AddV2, turns, step._constant(1, dtypes.int32))
        fixed = parameters[len(node.outputs) :]
        names = (
            test.end(test.distinct([test._scalar(cond.graph.outputs[0])])),
            step.end([*step.distinct([counted, limit, *body.graph.outputs]), *fixed]),
        )
        inputs = [self._constant(0, dtypes.int32), self._constant(-1, dtypes.int32), *operands]
        outputs = [turns, limit, *node.outputs, *map(copy.copy, fixed)]
        proto = self._add_listing("While", inputs, outputs)
        proto.attr["cond"].func.name, proto.attr["body"].func.name = names
        proto.attr["T"].CopyFrom(_dtypes(inputs))
        proto.attr["output_shapes"].CopyFrom(_shapes([turns, limit, *parameters]))
        proto.attr["parallel_iterations"].i = 10
        proto.input.extend(self.order(node, proto.name, ""))
        return proto

    def _begin_inner(
        self, inner: Subgraph, operands: Sequence[Value], first: Sequence[Value]
    ) -> "LibraryFunction":
        pairs = list(zip(inner.parameters, operands, strict=True))
        held = {own: self.held[outer] for own, outer in pairs if outer in self.held}
        writer = LibraryFunction(self._library, inner.graph, held)
        writer._values = {own: copy.copy(x) for own, x in pairs if own.dtype is not x.dtype}
        parameters = [writer._values.get(value, value) for value in inner.parameters]
        writer.begin([*first, *parameters], [tensor._value for tensor in inner.literals])
        return writer

    def _operands(self, node: Node) -> list[Value]:
        needed = _needed_as_they_are(node)

        def passed(value: Value) -> Value:
            if value in self.held and value not in needed:
                return self._read(value)
            return self._values.get(value, value)

        return list(map(passed, node.inputs))

    def _read(self, handle: Value) -> Value:
        return self._emit(ReadVariableOp, handle, dtype=self.held[handle])

    def _emit(self, op: Op, *inputs: Value, **given: Any) -> Value:
        attrs = op.complete(given)
        node = Node(op, inputs, attrs, infer(op, inputs, attrs))
        self.add_node(node)
        return node.outputs[0]

    def _constant(self, elements: Any, dtype: DType) -> Value:
        array = np.array(elements, dtype._numpy)
        value = Value(dtype, array.shape, array)
        self.add_constant(value, array)
        return value

    def _scalar(self, value: Value) -> Value:
        """To TensorFlow, any other predicate is true unless it is empty."""
        if value.shape == ():
            return value
        return self._emit(Reshape, value, self._constant([], dtypes.int32))


def _subgraphs(node: Node) -> Sequence[Subgraph]:
    if node.op.name == "While" and "body" in node.attrs:
        return node.attrs["cond"], node.attrs["body"]
    return node.attrs.get("branches", ()) if node.op.name == "Case" else ()


def _needed_as_they_are(node: Node) -> set[Value]:
    """The node's inputs, but for the handles that it takes once and only reads."""
    if not _subgraphs(node):
        return set() if node.op is ReadVariableOp else set(node.inputs)
    needed = {value for value, count in Counter(node.inputs).items() if count > 1}
    for inner in _subgraphs(node):
        graph = inner.graph
        within = set(graph.outputs).union(
            *[x.inputs for x in graph.overrides.values()], *map(_needed_as_they_are, graph.nodes)
        )
        # A subgraph's parameters are the node's last inputs.
        pairs = zip(reversed(inner.parameters), reversed(node.inputs), strict=False)
        needed.update(outer for own, outer in pairs if own in within)
    return needed


def _dtypes(values: Sequence[Value]) -> Message:
    return attr_value("T", "list(type)", [value.dtype for value in values])


def _shapes(values: Sequence[Value]) -> Message:
    return attr_value("output_shapes", "list(shape)", [value.shape for value in values])
