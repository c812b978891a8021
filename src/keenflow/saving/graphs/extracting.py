"""Writes a part of a graph as a FunctionDef."""

import hashlib
import re
from collections.abc import Mapping, Sequence

from keenflow.core.errors import invalid
from keenflow.formats import messages
from keenflow.formats.messages import Message
from keenflow.formats.nodes import Reference
from keenflow.formats.outlines import canonical
from keenflow.saving.graphs.merging import unused_name
from keenflow.saving.graphs.typed_graph import TypedGraph


def function_def(
    graph: TypedGraph,
    name: str,
    body: Sequence[str] | None,
    inputs: Sequence[Reference],
    outputs: Sequence[Reference],
    output_names: Sequence[str] | None,
    controls: Sequence[tuple[str, str]],
) -> Message:
    """With no `body`, it has all nodes but the inputs'. A control output is a name and a node."""
    with graph.lock:
        body = _all_but(graph, inputs) if body is None else list(dict.fromkeys(body))
    writer = _Writer(graph, name, output_names or ())
    for tensor in inputs:
        writer.add_input(tensor)
    results = output_names or [writer.unique(_argument_name(x.source)) for x in outputs]
    writer.add_body(body)
    for result, tensor in zip(results, outputs, strict=True):
        writer.add_output(result, tensor)
    for control, node in controls:
        writer.add_control_output(control, node)
    return writer.function


def append_hash(function: Message) -> None:
    name, function.signature.name = function.signature.name, ""
    function.signature.name = f"{name}_{hashlib.sha256(canonical(function)).hexdigest()[:11]}"


def _all_but(graph: TypedGraph, inputs: Sequence[Reference]) -> list[str]:
    sources = {x.source for x in inputs}
    for source in sources:
        if len(graph.outputs(source)) != 1:
            raise invalid(f"The input {source!r} has several outputs, so the body must be listed")
    return [name for name in graph.names if name not in sources]


def _argument_name(node: str) -> str:
    return re.sub("^[^a-z]*", "", re.sub("[^a-z0-9]", "_", node.lower())) or "argument"


class _Writer:
    def __init__(self, graph: TypedGraph, name: str, output_names: Sequence[str]) -> None:
        self.function = messages.FunctionDef(signature={"name": name})
        self._graph = graph
        self._taken = set(output_names)
        if len(self._taken) < len(output_names):
            raise invalid("Two outputs of the function have one name")
        self._arguments: dict[Reference, str] = {}
        self._nodes: Mapping[str, str] = {}

    def unique(self, name: str) -> str:
        found = unused_name(name, self._taken)
        self._taken.add(found)
        return found

    def add_input(self, tensor: Reference) -> None:
        if tensor in self._arguments:
            raise invalid(f"{tensor.source}:{tensor.member} is an input more than once")
        name = self._arguments[tensor] = self.unique(_argument_name(tensor.source))
        self.function.signature.input_arg.add(name=name, type=self._plain_type(tensor))

    def add_body(self, body: Sequence[str]) -> None:
        graph = self._graph
        self._nodes = {name: self.unique(name) for name in body}
        controls = {x.source: name for x, name in self._arguments.items()} | self._nodes
        for name in body:
            node, proto = graph._nodes[name], self.function.node_def.add()
            proto.CopyFrom(graph.node_def(name))
            proto.name = self._nodes[name]
            proto.input[:] = [self._spelled(x, f"the node {name!r}") for x in node.inputs]
            for source in node.after:
                if source not in controls:
                    raise invalid(f"{name!r} runs after {source!r}, which is outside the function")
                proto.input.append(f"^{controls[source]}")
            op_def = graph.op_def(node.op)
            self.function.signature.is_stateful |= op_def is None or op_def.is_stateful

    def add_output(self, name: str, tensor: Reference) -> None:
        self.function.signature.output_arg.add(name=name, type=self._plain_type(tensor))
        self.function.ret[name] = self._spelled(tensor, f"the output {name!r}")

    def add_control_output(self, name: str, node: str) -> None:
        if node not in self._nodes:
            raise invalid(f"The control output {node!r} is not in the function's body")
        if name in self.function.control_ret:
            raise invalid(f"Two control outputs are named {name!r}")
        self.function.signature.control_output.append(name)
        self.function.control_ret[name] = self._nodes[node]

    def _plain_type(self, tensor: Reference) -> int:
        type = self._graph.output_type(tensor)
        if type > messages.REFERENCE:
            raise invalid(f"A function cannot take or return {tensor.source!r}, a reference")
        return type

    def _spelled(self, tensor: Reference, user: str) -> str:
        if tensor in self._arguments:
            return self._arguments[tensor]
        if tensor.source not in self._nodes:
            raise invalid(
                f"{tensor.source}:{tensor.member}, which {user} needs, is neither an input of the "
                "function nor in its body"
            )
        port = self._graph.port(tensor)
        return f"{self._nodes[tensor.source]}:{port.argument}:{port.member}"
