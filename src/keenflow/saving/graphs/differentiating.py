"""Adds to a graph the nodes that compute gradients.

The nodes between the sources and the targets are traced under a tape. Of all that this and the
backward pass trace, only what the graph does not compute already is written to it.
"""

from collections.abc import Sequence
from typing import Any

from keenflow.autodiff.tape import GradientTape
from keenflow.core import errors
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.state import switch_context
from keenflow.core.tensor import Tensor, literal
from keenflow.formats import messages
from keenflow.formats.dataflow import SWITCHES, Block
from keenflow.formats.function_reader import Reader, Scope
from keenflow.formats.graph_reader import given_as, listing_absent
from keenflow.formats.graph_writer import Writer, check_listed, spell_in_graph
from keenflow.formats.linking import link
from keenflow.formats.nodes import FLAT, Node, Reference, graph_reference
from keenflow.formats.origins import Resources
from keenflow.formats.reading.sites import flattened
from keenflow.formats.tensors import read_dtype
from keenflow.graph.ir import Value
from keenflow.graph.tracing import Tracer
from keenflow.ops.movement import Identity
from keenflow.saving.graphs.merging import MergeOptions, Scopes, merge, unused_name
from keenflow.saving.graphs.typed_graph import TypedGraph


def add_gradients(
    graph: TypedGraph,
    prefix: str | None,
    ys: Sequence[Reference],
    xs: Sequence[Reference],
    seeds: Sequence[Reference] | None,
) -> list[Reference]:
    """For each of `xs`, the gradient of the sum of `ys`, which `seeds` weigh."""
    with graph.lock:
        taken = Scopes(graph.names)
        if prefix is not None and prefix in taken:
            raise invalid(f"The prefix {prefix!r} is that of nodes that the graph has")
        between = _between(graph, ys, xs)
        trace = _Trace(graph)
        with switch_context(trace.tracer), listing_absent("The gradient", between):
            with GradientTape(watch_accessed_variables=False) as tape:
                trace.forward(tape, between, xs)
                targets, sources = list(map(trace.tensor, ys)), list(map(trace.tensor, xs))
            upstream = None if seeds is None else list(map(trace.tensor, seeds))
            found = tape.gradient(targets, sources, upstream, "zero")
            results = [trace.tracer.value_of(Identity(to_tensor(x))) for x in found]
        return trace.write(results, prefix or unused_name("gradients", taken))


def _between(graph: TypedGraph, ys: Sequence[Reference], xs: Sequence[Reference]) -> list[Node]:
    nodes = graph._nodes.needed([y.source for y in ys], lambda _: False)
    used = {*ys, *[x for node in nodes for x in node.inputs]}
    for x in xs:
        if x not in used:
            raise invalid(f"No target depends on {x.source}:{x.member}")
    found: dict[str, Node] = {}
    for node in nodes:
        if any(x in xs or x.source in found for x in node.inputs):
            found[node.name] = node
            if node.op in SWITCHES or node.op.removeprefix("Ref") in ("Merge", "Enter"):
                raise _unbuilt(f"A gradient through the version 1 control flow of {node.name!r}")
    called = link("", list(found.values()), graph.library.find)[0]
    for name in called.keys() & graph.library.gradients.keys():
        raise _unbuilt(f"The use of the gradient function of {name!r}")
    return list(found.values())


def _unbuilt(what: str) -> errors.OpError:
    return errors.UnimplementedError(None, None, f"{what} is not built")


class _Trace:
    def __init__(self, graph: TypedGraph) -> None:
        self.tracer = Tracer("gradients")
        self._graph = graph
        self._tensors: dict[Reference, Tensor] = {}
        # The values that the graph computes.
        self._known: dict[Value, Reference] = {}

    def tensor(self, reference: Reference) -> Tensor:
        """What has not been traced is a constant, or else an input of the trace."""
        if reference not in self._tensors:
            graph, dtype = self._graph, read_dtype(self._graph.output_type(reference))
            array = graph._describer.constant(reference.source, reference.member or 0)
            if array is not None and dtype.is_integer:
                self._note(reference, literal(array, dtype))
            else:
                held = graph._value_of(reference).held
                like = Value(dtype, graph.shape(reference), held=held)
                self._note(reference, self.tracer.parameter(like, "input"))
        return self._tensors[reference]

    def _note(self, reference: Reference, tensor: Tensor) -> None:
        self._tensors[reference] = tensor
        self._known.setdefault(self.tracer.value_of(tensor), reference)

    def forward(self, tape: GradientTape, nodes: Sequence[Node], xs: Sequence[Reference]) -> None:
        recording: Any = tape._recording
        names, reader = {node.name for node in nodes}, Reader(Resources())
        for x in xs:
            if x.source not in names:
                recording.watch(self.tensor(x))
        for node in nodes:
            made: Any = {given_as(x).source: {None: [self.tensor(x)]} for x in node.inputs}
            step = node._replace(inputs=list(map(given_as, node.inputs)))
            reader.block(Scope("", None, made), Block([step], []))
            for place, tensor in enumerate(flattened(made[node.name])):
                reference = Reference(node.name, FLAT, place)
                if reference in xs:
                    # It may be the very tensor of its input, whose other uses are not its own.
                    tensor = Identity(tensor)
                    recording.watch(tensor)
                self._note(reference, tensor)

    def write(self, results: Sequence[Value], prefix: str) -> list[Reference]:
        traced, known = self.tracer.graph, self._known
        needed, nodes = set(results), []
        for node in reversed(traced.nodes):
            if any(x in needed and x not in known for x in node.outputs):
                check_listed("The gradient", node)
                if node.op.effects:
                    raise _unbuilt(f"A gradient that needs a {node.op.name} from within a call")
                nodes.append(node)
                needed.update(node.inputs)
        graph_def, options = messages.GraphDef(), MergeOptions(prefix)
        graph_def.versions.producer = self._graph.producer
        writer = Writer(graph_def.node, spell_in_graph)
        for value, reference in known.items():
            name = writer.references[value] = writer.unique("forward")
            options.mapped[name, 0] = reference
        for value in traced.inputs:
            if value in needed and value not in known:
                writer.add_constant(value, self.tracer._actual[value]._value)  # type: ignore[attr-defined]
        for node in reversed(nodes):
            writer.add_node(node)
        spelled = [graph_reference(writer.references[value]) for value in results]
        options.outputs = [(x.source, x.member or 0) for x in spelled]
        origin = self._graph.library.own_origin()
        origin.producer = self._graph.producer
        return merge(self._graph, graph_def, options, origin).outputs
