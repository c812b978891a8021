"""Runs one graph, and decides when to compile it."""

from collections.abc import Callable, Sequence

from keenflow.core.tensor import Array
from keenflow.graph.interpreter import Interpreter
from keenflow.graph.ir import Graph
from keenflow.graph.printing import render


def _decline(*arrays: Array) -> None:
    return None


class Runner:
    """Takes the arrays of the parameters, then those of the captures. `graph` is optimised."""

    def __init__(self, graph: Graph, jit_compile: bool | None) -> None:
        self.graph = graph
        self.run: Callable[..., Sequence[Array] | None] = _decline
        self._interpreter = Interpreter(graph)

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        return self._interpreter(arrays)

    def compiler_ir(self, arrays: Sequence[Array], stage: str) -> str:
        if stage != "graph":
            raise ValueError(f"Unknown stage {stage!r}")
        return render(self.graph)
