"""A graph that refers to nothing outside itself, as that of a call, a branch or a loop does."""

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from keenflow.core.op import Effect
from keenflow.core.tensor import Tensor
from keenflow.graph.ir import Graph, Node
from keenflow.graph.tracing import replay


class ClosedGraph:
    """The graph's inputs are `parameters`, then `literals`, which no caller passes."""

    def __init__(self, graph: Graph, literals: Sequence[Any]) -> None:
        self.graph = graph
        self.literals = literals
        self.parameters = graph.inputs[: len(graph.inputs) - len(literals)]
        self.effects = effects_of(graph.nodes)

    def replay(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return replay(self.graph, [*inputs, *self.literals])


def effects_of(nodes: Iterable[Node]) -> Effect:
    return functools.reduce(operator.or_, {node.op.effects for node in nodes}, Effect.NONE)
