"""Runs a graph node by node on NumPy kernels. It is the reference for the compilers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from keenflow.core.dispatch import run_kernel
from keenflow.core.dtypes import DType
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
    writes: slice
    frees: list[int]


class Interpreter:
    """Holds no state of a run, so several threads may call it at once."""

    def __init__(self, graph: Graph) -> None:
        values = [*graph.inputs, *graph.constants]
        self._initial: list[Any] = list(graph.constants.values())
        places = {value: place for place, value in enumerate(values)}
        self._steps: list[_Step] = []
        last_uses: dict[int, _Step] = {}
        for node in graph.nodes:
            reads = [places[value] for value in node.inputs]
            writes = range(len(values), len(values) + len(node.outputs))
            values += node.outputs
            places.update(zip(node.outputs, writes, strict=True))
            step = _Step(
                node.op,
                node.attrs,
                [value.dtype for value in node.inputs],
                [value.dtype for value in node.outputs],
                reads,
                slice(writes.start, writes.stop),
                [],
            )
            self._steps.append(step)
            last_uses.update(dict.fromkeys([*reads, *writes], step))
        self._initial += [None] * sum(len(node.outputs) for node in graph.nodes)
        self._input_count = len(graph.inputs)
        self._results = [places[value] for value in graph.outputs]
        for place in last_uses.keys() - set(self._results):
            last_uses[place].frees.append(place)

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        if len(arrays) != self._input_count:
            raise TypeError(f"The graph takes {self._input_count} inputs, not {len(arrays)}")
        held = [*arrays, *self._initial]
        for op, attrs, input_dtypes, output_dtypes, reads, writes, frees in self._steps:
            held[writes] = run_kernel(
                op, [held[place] for place in reads], attrs, input_dtypes, output_dtypes
            )
            for place in frees:
                held[place] = None
        return [held[place] for place in self._results]
