"""The branches and loop bodies of control-flow ops: how they are traced, and what they become."""

import copy
import functools
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from keenflow.core.state import local, switch_context
from keenflow.core.tensor import Tensor, is_literal
from keenflow.function.compiling import Compiler
from keenflow.function.program import Program
from keenflow.function.runner import Inner, Runner
from keenflow.graph.closed import ClosedGraph
from keenflow.graph.ir import Value
from keenflow.graph.traced_tensor import TracedTensor
from keenflow.graph.tracing import Tracer


class Subgraph(ClosedGraph, Inner):
    """A branch, or a loop's test or body. Its parameters are the inputs of its op."""

    @functools.cached_property
    def program(self) -> Program:
        literals = [tensor._value for tensor in self.literals]
        return Program(self.graph, literals, Compiler(None, waits=True))

    @property
    def runner(self) -> Runner:
        return self.program.runner

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "program"}

    def __repr__(self) -> str:
        return f"<{self.graph.name}: {' '.join(node.op.name for node in self.graph.nodes)}>"


class Region(Tracer):
    """A subgraph that is being traced. Parameters may be added at any time.

    `stand_ins` has this graph's tensors for the values of another one, whose gradient it computes.
    """

    def __init__(self, name: str) -> None:
        context = local.state.context
        enclosing = context if isinstance(context, Tracer) else None
        super().__init__(name, enclosing, enclosing._on_variable if enclosing else None)
        self.parameters: list[Value] = []
        self.stand_ins: dict[Value, Tensor] = {}

    def add(self, like: Value) -> TracedTensor:
        """A parameter that is described as `like` is."""
        self.parameters.append(Value(like.dtype, like.shape, like.value, like.held))
        return self.parameter(self.parameters[-1], self.graph.name)

    def entered(self) -> AbstractContextManager[None]:
        return switch_context(self)

    def value_of(self, tensor: Tensor) -> Value:
        if self.stand_ins and isinstance(tensor, TracedTensor):
            tensor = self.stand_ins.get(tensor._ir, tensor)
        return super().value_of(tensor)

    def returns(self, tensors: Sequence[Tensor]) -> None:
        self.graph.outputs = list(map(self.value_of, tensors))


def close(*regions: Region) -> tuple[list[Subgraph], list[Tensor]]:
    """The subgraphs of one op, and what they capture. Each takes that after its parameters."""
    captured = {id(x): x for region in regions for x in region.captures if not is_literal(x)}
    # Two tensors may be one handle.
    shared = list({regions[0].value_of(x): x for x in captured.values()}.values())
    subgraphs = []
    for region in regions:
        literals = list(filter(is_literal, region.captures))
        inputs = list(map(region.value_of, [*shared, *literals]))
        graph = copy.copy(region.graph)
        graph.inputs = [*region.parameters, *inputs]
        subgraphs.append(Subgraph(graph, literals))
        for variable in region.variables_read.values():
            variable._accessed()
    return subgraphs, shared
