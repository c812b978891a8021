"""Runs a graph node by node on NumPy kernels. It is the reference for the compilers."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from keenflow.core import spans
from keenflow.core.kernels import QUIET
from keenflow.core.tensor import Array
from keenflow.graph.ir import Graph, Node
from keenflow.graph.steps import step_of


class Interpreter:
    """Holds no state of a run, so several threads may call it at once.

    A run keeps its arrays in a list, numbered by `Graph.slots`.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.slots = slots = graph.slots()
        self._steps = [step_of(node, slots, graph.constants) for node in graph.nodes]
        self._initial: list[Any] = list(graph.constants.values())
        self._initial += [None] * sum(len(node.outputs) for node in graph.nodes)
        self._results = [slots[value] for value in graph.outputs]
        uses = [[slots[value] for value in node.inputs + node.outputs] for node in graph.nodes]
        self._frees = last_uses(uses, self._results)

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        if len(arrays) != len(self.graph.inputs):
            raise TypeError(f"The graph takes {len(self.graph.inputs)} inputs, not {len(arrays)}")
        if spans.listeners:
            return self.watched(arrays, lambda node, slots: None)
        slots = [*arrays, *self._initial]
        QUIET.copy().run(self._run, slots)
        return [slots[slot] for slot in self._results]

    def _run(self, slots: list[Any]) -> None:
        for step, frees in zip(self._steps, self._frees, strict=True):
            step(slots)
            for slot in frees:
                slots[slot] = None

    def watched(
        self, arrays: Sequence[Array], before: Callable[[Node, list[Any]], None]
    ) -> list[Array]:
        """A run that shows each node to `before`, with the slots as that node will find them."""
        slots = [*arrays, *self._initial]
        run_node = self.time_node if spans.listeners else self.run_node
        for position, frees in enumerate(self._frees):
            before(self.graph.nodes[position], slots)
            run_node(position, slots)
            for slot in frees:
                slots[slot] = None
        return [slots[slot] for slot in self._results]

    def run_node(self, position: int, slots: list[Any]) -> None:
        QUIET.copy().run(self._steps[position], slots)

    def time_node(self, position: int, slots: list[Any]) -> None:
        """`run_node`, for a profile."""
        started = time.perf_counter_ns()
        self.run_node(position, slots)
        spans.report("node", self.graph.nodes[position].op.name, started, function=self.graph.name)


def last_uses(uses: Sequence[Iterable[int]], kept: Iterable[int]) -> list[list[int]]:
    """For each step, those of the slots it uses that no later step does and that are not kept."""
    last = {slot: step for step, slots in enumerate(uses) for slot in slots}
    frees: list[list[int]] = [[] for _ in uses]
    for slot in last.keys() - set(kept):
        frees[last[slot]].append(slot)
    return frees
