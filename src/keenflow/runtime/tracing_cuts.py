"""Cuts the graph of a function out of a trace, given its nodes, inputs and outputs."""

import copy
from collections.abc import Collection, Mapping, Sequence

from keenflow.core import errors, shapes
from keenflow.graph.inference import infer
from keenflow.graph.ir import Graph, Node, Value
from keenflow.graph.overrides import Override
from keenflow.ops.random_streams import Stream


def cut(
    trace: Graph,
    name: str,
    body: Collection[Node] | None,
    inputs: Sequence[Value],
    literals: Sequence[Value],
    outputs: Sequence[Value],
    labels: Mapping[Value | Node, str],
) -> tuple[Graph, list[Value]]:
    """A graph that shares nothing that can change with `trace`, and the `literals` that it takes.

    With no `body`, it has every node that the inputs can feed. `labels` are for messages.
    """
    copies: dict[Value, Value] = {}
    for value in inputs:
        if value in copies:
            raise errors.invalid(f"{labels[value]!r} is among the inputs of {name!r} twice")
        copies[value] = Value(value.dtype, value.shape, held=value.held)
    graph = Graph(name)
    graph.inputs = list(copies.values())
    given = set(inputs)
    # A shape may have come from elements that were known in the trace, and now vary by call.
    keeps_shapes = all(value.value is None for value in inputs)
    copies |= {value: copy.copy(value) for value in literals if value not in given}
    needed = _needed(trace, given, outputs) if body is None else body

    for node in trace.nodes:
        if body is not None and node not in body:
            continue
        if node.outputs and given.issuperset(node.outputs):
            continue
        missing = [value for value in node.inputs if value not in copies]
        if missing and node in needed:
            raise errors.invalid(
                f"The node {labels[node]!r} of {name!r} takes {labels[missing[0]]!r}, which is "
                "neither an input of the function nor made in its body"
            )
        if not missing:
            made = _copy(node, [copies[value] for value in node.inputs], keeps_shapes)
            for old, new in zip(node.outputs, made.outputs, strict=True):
                copies.setdefault(old, new)
            graph.nodes.append(made)
            if node in trace.devices:
                graph.devices[made] = trace.devices[node]
            _copy_override(trace.overrides.get(node), graph, copies)

    for value in outputs:
        if value not in copies:
            raise errors.invalid(
                f"The output {labels[value]!r} of {name!r} is neither an input of the function "
                "nor made in its body"
            )
        graph.outputs.append(copies[value])
    used = {*graph.outputs, *(value for node in graph.nodes for value in node.inputs)}
    used.update(value for override in graph.overrides.values() for value in override.inputs)
    taken = [value for value in literals if value not in given and copies[value] in used]
    graph.inputs += [copies[value] for value in taken]
    return graph, taken


def _needed(trace: Graph, inputs: set[Value], outputs: Sequence[Value]) -> set[Node]:
    """The nodes that the outputs or the effects depend on, short of the inputs."""
    live, nodes = set(outputs) - inputs, set()
    for node in reversed(trace.nodes):
        is_replaced = node.outputs and inputs.issuperset(node.outputs)
        if (node.op.effects and not is_replaced) or not live.isdisjoint(node.outputs):
            nodes.add(node)
            live.update(set(node.inputs) - inputs)
    return nodes


def _copy(node: Node, inputs: Sequence[Value], keeps_shapes: bool) -> Node:
    attrs = {name: x.fresh() if isinstance(x, Stream) else x for name, x in node.attrs.items()}
    outputs = infer(node.op, inputs, attrs)
    if keeps_shapes:
        for old, new in zip(node.outputs, outputs, strict=True):
            new.shape = shapes.merge(old.shape, new.shape)
    return Node(node.op, inputs, attrs, outputs)


def _copy_override(override: Override | None, graph: Graph, copies: dict[Value, Value]) -> None:
    """Keeps a custom gradient, unless the cut goes through the function that has it."""
    if override is not None and copies.keys() >= {*override.inputs, *override.outputs}:
        graph.overrides[graph.nodes[-1]] = override._replace(
            inputs=[copies[value] for value in override.inputs],
            outputs=[copies[value] for value in override.outputs],
            copies=(*override.copies, copies),
        )
