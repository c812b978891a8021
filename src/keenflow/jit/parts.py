"""Parts of a graph that cannot be staged with it, since only a run tells their inputs' shapes.

A part is a run of nodes. It becomes a function of its own, and is compiled as any other is, for the
shapes that it meets.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keenflow.core import dtypes, errors, shapes
from keenflow.graph.ir import Graph, Node, Value
from keenflow.graph.passes import Rewrite
from keenflow.jit.builder import NATIVE_DTYPES
from keenflow.jit.patterns import Sizes, Varying

# Fewer run about as fast on their kernels as through a call.
_LEAST_LOWERED = 3
_LOWERED_DTYPES = NATIVE_DTYPES | {dtypes.resource, dtypes.variant}


class Part(NamedTuple):
    """Nodes by position, and the slots of the values that they take and give."""

    nodes: range
    arguments: tuple[int, ...]
    results: tuple[int, ...]
    # The arguments whose elements are sizes, and those whose shapes are likely to vary.
    sizes: frozenset[int]
    varying: frozenset[int]


def may_be_lowered(node: Node) -> bool:
    values = (*node.inputs, *node.outputs)
    return node.op.lower is not None and all(x.dtype in _LOWERED_DTYPES for x in values)


def part_from(nodes: Sequence[Node], start: int) -> range | None:
    """The nodes from `start` up to the next that would be left waiting for a shape again."""
    unknown: set[Value] = set()
    count, stop = 0, start
    for position in range(start, len(nodes)):
        node = nodes[position]
        if not may_be_lowered(node):
            unknown.update(value for value in node.outputs if not shapes.is_known(value.shape))
        elif unknown.isdisjoint(node.inputs):
            count, stop = count + 1, position + 1
        else:
            break
    return range(start, stop) if count >= _LEAST_LOWERED else None


def sizes_in(graph: Graph) -> set[Value]:
    """The values that follow from constants and shapes alone."""
    found = set(graph.constants)
    for node in graph.nodes:
        if not node.op.effects and (found.issuperset(node.inputs) or _reads_only_a_shape(node)):
            found.update(node.outputs)
    return found


def _reads_only_a_shape(node: Node) -> bool:
    """Whether the op can tell its integers from an operand of which it knows just the shape."""
    if node.op.partial is None or len(node.inputs) != 1 or not node.op.single_output:
        return False
    if node.outputs[0].dtype not in dtypes.INDICES:
        return False
    try:
        known = node.op.partial(Value(node.inputs[0].dtype, (2,)), **node.attrs)
    except errors.OpError:
        return False
    return known is not None and None not in np.asarray(known, object).flat


class Extractor:
    """Makes the graphs of one graph's parts."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._values = list(graph.slots())

    def graph_of(self, part: Part) -> Graph:
        whole, values = self._graph, self._values
        source = Graph(f"{whole.name}_from_{part.nodes.start}")
        source.outputs = [values[slot] for slot in part.results]
        rewrite = Rewrite(source)
        for slot in part.arguments:
            value = values[slot]
            kind = Sizes if slot in part.sizes else Varying if slot in part.varying else Value
            rewrite.replaced[value] = kind(value.dtype, value.shape, held=value.held)
        graph = rewrite.finish()
        graph.inputs = list(rewrite.replaced.values())
        graph.nodes = [rewrite.updated(whole.nodes[position]) for position in part.nodes]
        used = (value for node in graph.nodes for value in node.inputs)
        graph.constants = {x: whole.constants[x] for x in used if x in whole.constants}
        return graph
