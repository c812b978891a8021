"""`tf.gradients` and `tf.hessians`, which differentiate what a function has traced so far.

The ops between the sources and the targets are shown to a new tape. The pure ones are traced
again for that, and the passes merge the copies. One with effects is recorded without being run.
"""

import enum
from collections.abc import Sequence
from typing import Any

from keenflow.autodiff.tape import GradientTape, UnconnectedGradients
from keenflow.core import dispatch
from keenflow.core.convert import to_tensor
from keenflow.core.op import Effect
from keenflow.core.state import local
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.graph.ir import Graph, Node, Value
from keenflow.graph.traced_tensor import TracedTensor
from keenflow.graph.tracing import Tracer
from keenflow.ops import creation


class AggregationMethod(enum.IntEnum):
    """The order in which gradients are summed. keenflow always adds them as they arrive."""

    ADD_N = DEFAULT = 0
    EXPERIMENTAL_TREE = 1
    EXPERIMENTAL_ACCUMULATE_N = 2


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    gate_gradients: bool = False,
    aggregation_method: AggregationMethod | None = None,
    stop_gradients: Any = None,
    unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
) -> list[Any]:
    """For each of `xs`, the gradient of the sum of `ys`. It works only inside a function."""
    if grad_ys is not None:
        pairs = zip(_listed(ys), _listed(grad_ys), strict=True)
        grad_ys = [creation.ones_like(y) if seed is None else seed for y, seed in pairs]
    stops = [] if stop_gradients is None else _listed(stop_gradients)
    tape, targets, sources = _retraced(_listed(ys), _listed(xs), stops)
    return list(tape.gradient(targets, sources, grad_ys, unconnected_gradients))


def hessians(
    ys: Any,
    xs: Any,
    gate_gradients: bool = False,
    aggregation_method: AggregationMethod | None = None,
    name: str = "hessians",
) -> list[Any]:
    """For each of `xs`, the second derivatives of the sum of `ys`, with its shape twice over."""
    results = []
    for x, first in zip(_listed(xs), gradients(ys, xs), strict=True):
        if first is None:
            raise ValueError(f"`ys` has no gradient with respect to {x!r}.")
        tape, targets, sources = _retraced([first], [x], [])
        results.append(tape.jacobian(targets[0], sources[0]))
    return results


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _retraced(
    ys: Sequence[Any], xs: Sequence[Any], stops: Sequence[Any]
) -> tuple[GradientTape, list[Tensor], list[Any]]:
    """A tape that has seen `ys` being computed, and what stands on it for `ys` and `xs`."""
    tracer = local.state.context
    if not isinstance(tracer, Tracer):
        raise RuntimeError("tf.gradients is not supported eagerly. Use tf.GradientTape.")
    if local.state.watcher is not None:
        raise NotImplementedError("tf.gradients cannot run while a tape records in its function.")
    graph = tracer.graph
    targets = [tracer.value_of(to_tensor(y)) for y in ys]
    sources, stopped = [
        [tracer.value_of((x if isinstance(x, TensorLike) else to_tensor(x))._identity()) for x in y]
        for y in (xs, stops)
    ]
    watched, cut = set(sources), set(stopped)
    nodes = _between(graph, watched, set(targets))
    tensors: dict[Value, Tensor] = {x: TracedTensor(graph, x, "value:0") for x in graph.slots()}
    copied: dict[Value, Value] = {}
    with GradientTape(persistent=True, watch_accessed_variables=False) as tape:
        assert tape._recording is not None
        for value in sources:
            tape._recording.watch(tensors[value])
        for node in nodes:
            tensors.update(zip(node.outputs, _again(graph, node, tensors), strict=True))
            if node in graph.overrides:
                graph.overrides[node].replay(tensors, copied)
            for value in node.outputs:
                if value in cut:
                    tensors[value] = tensors[value]._alias(None)
                if value in watched:
                    tape._recording.watch(tensors[value])
    copied.update({value: tracer.value_of(tensor) for value, tensor in tensors.items()})
    return tape, [tensors[value] for value in targets], [tensors[value] for value in sources]


def _between(graph: Graph, sources: set[Value], targets: set[Value]) -> list[Node]:
    """The nodes that depend on a source and that a target depends on, in order."""

    def inputs(node: Node) -> list[Value]:
        override = graph.overrides.get(node)
        return [*node.inputs, *(override.inputs if override else ())]

    reached, nodes = set(sources), []
    for node in graph.nodes:
        if reached.intersection(inputs(node)):
            reached.update(node.outputs)
            nodes.append(node)
    needed, kept = set(targets), []
    for node in reversed(nodes):
        if needed.intersection(node.outputs):
            needed.update(inputs(node))
            kept.append(node)
    return kept[::-1]


def _again(graph: Graph, node: Node, tensors: dict[Value, Tensor]) -> Sequence[Tensor]:
    inputs, effects = [tensors[value] for value in node.inputs], node.op.effects
    if node.op.expand is not None:
        later = graph.nodes[graph.nodes.index(node) :]
        is_stale = Effect.READ in effects and any(Effect.WRITE in x.op.effects for x in later)
        if is_stale or effects & ~(Effect.READ | Effect.CHECK):
            raise NotImplementedError(
                f"tf.gradients cannot pass through a {node.op.name} that has effects, or whose "
                "variables were written since. Use tf.GradientTape."
            )
    elif effects:
        outputs = [tensors[value]._alias(None) for value in node.outputs]
        watcher: Any = local.state.watcher
        watcher.record(node.op, inputs, node.attrs, outputs)
        return outputs
    return dispatch.execute(node.op, inputs, node.attrs)
