"""Runs a graph node by node on NumPy kernels. It is the reference for the compilers."""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from keenflow.core import spans
from keenflow.core.dtypes import DType
from keenflow.core.kernels import run_kernel
from keenflow.core.op import Op
from keenflow.core.tensor import Array
from keenflow.graph.ir import Graph


class _Step(NamedTuple):
    """A node, with each value replaced by its place in the list of a run's arrays."""

    op: Op
    attrs: Mapping[str, Any]
    input_dtypes: list[DType]
    output_dtypes: list[DType]
    reads: list[int]
    writes: list[int]


class Interpreter:
    """Holds no state of a run, so several threads may call it at once.

    A run keeps its arrays in a list, numbered by `Graph.slots`.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        slots = graph.slots()
        self._steps = [
            _Step(
                node.op,
                node.attrs,
                [value.dtype for value in node.inputs],
                [value.dtype for value in node.outputs],
                [slots[value] for value in node.inputs],
                [slots[value] for value in node.outputs],
            )
            for node in graph.nodes
        ]
        self._initial: list[Any] = list(graph.constants.values())
        self._initial += [None] * sum(len(node.outputs) for node in graph.nodes)
        self._results = [slots[value] for value in graph.outputs]
        self._frees = last_uses([step.reads + step.writes for step in self._steps], self._results)

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        if len(arrays) != len(self.graph.inputs):
            raise TypeError(f"The graph takes {len(self.graph.inputs)} inputs, not {len(arrays)}")
        slots = [*arrays, *self._initial]
        run_node = self.time_node if spans.listeners else self.run_node
        for position, frees in enumerate(self._frees):
            run_node(position, slots)
            for slot in frees:
                slots[slot] = None
        return [slots[slot] for slot in self._results]

    def run_node(self, position: int, slots: list[Any]) -> None:
        op, attrs, input_dtypes, output_dtypes, reads, writes = self._steps[position]
        arrays = [slots[slot] for slot in reads]
        results = run_kernel(op, arrays, attrs, input_dtypes, output_dtypes)
        for slot, result in zip(writes, results, strict=True):
            slots[slot] = result

    def time_node(self, position: int, slots: list[Any]) -> None:
        """`run_node`, for a profile."""
        started = time.perf_counter_ns()
        self.run_node(position, slots)
        spans.report("node", self._steps[position].op.name, started, function=self.graph.name)


def last_uses(uses: Sequence[Iterable[int]], kept: Iterable[int]) -> list[list[int]]:
    """For each step, those of the slots it uses that no later step does and that are not kept."""
    last = {slot: step for step, slots in enumerate(uses) for slot in slots}
    frees: list[list[int]] = [[] for _ in uses]
    for slot in last.keys() - set(kept):
        frees[last[slot]].append(slot)
    return frees
