"""Rewrites that make a graph cheaper and leave its results the same to the last bit.

No pass reorders arithmetic or uses algebra, which holds only for finite values, and none drops or
moves an effect. Each makes a new graph with the same inputs, in one sweep over the nodes.
"""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from keenflow.core import dtypes, shapes
from keenflow.core.tensor import Array
from keenflow.graph.inference import complete_value, try_kernel
from keenflow.graph.ir import Graph, Node, Value


class Rewrite:
    """A graph being rebuilt node by node, with some of its values replaced by others."""

    def __init__(self, source: Graph) -> None:
        self.replaced: dict[Value, Value] = {}
        self.graph = Graph(source.name)
        self.graph.inputs = list(source.inputs)
        self.graph.constants = dict(source.constants)
        self._outputs = source.outputs

    def updated(self, node: Node) -> Node:
        inputs = [self.replaced.get(value, value) for value in node.inputs]
        return Node(node.op, inputs, node.attrs, node.outputs)

    def make_constant(self, value: Value, array: Array) -> None:
        constant = self.replaced[value] = Value(value.dtype, array.shape, array)
        self.graph.constants[constant] = array

    def finish(self) -> Graph:
        self.graph.outputs = [self.replaced.get(value, value) for value in self._outputs]
        return self.graph


def fold_constants(graph: Graph) -> Graph:
    """Replaces each pure node whose outputs do not depend on the call by constants."""
    rewrite = Rewrite(graph)
    for node in map(rewrite.updated, graph.nodes):
        arrays = None if node.op.effects else _constant_outputs(node, rewrite.graph.constants)
        if arrays is None:
            rewrite.graph.nodes.append(node)
        else:
            for value, array in zip(node.outputs, arrays, strict=True):
                rewrite.make_constant(value, array)
    return rewrite.finish()


def _constant_outputs(node: Node, constants: Mapping[Value, Array]) -> list[Array] | None:
    known = [array for value in node.outputs if (array := complete_value(value)) is not None]
    if len(known) == len(node.outputs) and all(
        array.ndim == 0 or shapes.is_index_list(array) for array in known
    ):
        return known
    if not all(value in constants for value in node.inputs):
        return None
    if any(value.dtype is dtypes.variant for value in node.outputs):
        return None
    arrays = [constants[value] for value in node.inputs]
    # A fill or a broadcast is cheaper to compute where it is used than to keep and to load. Left
    # as a node at every size, it also lets traces for different batch sizes share machine code.
    counts = [shapes.element_count(value.shape) for value in node.outputs]
    if None in counts or sum(counts) > max((array.size for array in arrays), default=0):
        return None
    return try_kernel(node.op, node.inputs, arrays, node.attrs, node.outputs)


def merge_duplicates(graph: Graph) -> Graph:
    """Keeps one of each set of equal constants, and of equal pure nodes."""
    rewrite = Rewrite(graph)
    constants: dict[Hashable, Value] = {}
    for value, array in graph.constants.items():
        # Bytes tell -0.0 from 0.0, and find one NaN equal to another.
        content = tuple(array.flat) if array.dtype == object else array.tobytes()
        first = constants.setdefault((value.dtype, array.shape, content), value)
        if first is not value:
            rewrite.replaced[value] = first
            del rewrite.graph.constants[value]
    nodes: dict[Hashable, Node] = {}
    for node in map(rewrite.updated, graph.nodes):
        key = (node.op, node.inputs, _attrs_key(node.attrs))
        earlier = node if node.op.effects else nodes.setdefault(key, node)
        if earlier is node:
            rewrite.graph.nodes.append(node)
        else:
            rewrite.replaced.update(zip(node.outputs, earlier.outputs, strict=True))
    return rewrite.finish()


def _attrs_key(attrs: Mapping[str, Any]) -> Hashable:
    return frozenset(
        (name, attr.hex() if isinstance(attr, float) else attr) for name, attr in attrs.items()
    )


def prune(graph: Graph) -> Graph:
    """Drops the pure nodes and the constants that no output or effect depends on."""
    live = set(graph.outputs)
    kept = []
    for node in reversed(graph.nodes):
        if node.op.effects or not live.isdisjoint(node.outputs):
            kept.append(node)
            live.update(node.inputs)
    pruned = Rewrite(graph).finish()
    pruned.nodes = kept[::-1]
    pruned.constants = {value: array for value, array in graph.constants.items() if value in live}
    return pruned


PASSES: list[Callable[[Graph], Graph]] = [fold_constants, merge_duplicates, prune]


def optimize(graph: Graph) -> Graph:
    for rewrite in PASSES:
        graph = rewrite(graph)
    return graph
