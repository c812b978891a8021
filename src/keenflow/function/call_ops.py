"""The op that calls a graph, so that a call is placed, queued and intercepted as any op is."""

import copy
import functools
from collections.abc import Sequence
from typing import Any

from keenflow.core import dtypes, errors, shapes
from keenflow.core.device_spec import ANYWHERE
from keenflow.core.op import Effect, Op, Operand
from keenflow.core.resources import Storage
from keenflow.core.schema import Arg
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, EagerTensor, Tensor, is_literal
from keenflow.function.compiling import Compiler
from keenflow.function.program import Program
from keenflow.graph.closed import ClosedGraph, effects_of
from keenflow.graph.ir import Graph


class GraphBody(ClosedGraph):
    """The `Body` of a call."""

    def __init__(self, graph: Graph, literals: Sequence[EagerTensor], compiler: Compiler) -> None:
        super().__init__(graph, literals)
        self.compiler = compiler
        self.requests = frozenset(graph.devices.values())
        homes = {value: spec for node, spec in graph.devices.items() for value in node.outputs}
        self.output_requests = [homes.get(value, ANYWHERE) for value in graph.outputs]
        self.may_wait = Effect.WAIT in self.effects
        self.input_dtypes = [value.dtype for value in self.parameters]
        self._takes_handles = dtypes.resource in self.input_dtypes
        self.placed_effects = effects_of(graph.devices)

    @functools.cached_property
    def program(self) -> Program:
        return Program(self.graph, [tensor._value for tensor in self.literals], self.compiler)

    def check_shapes(self, arrays: Sequence[Any]) -> None:
        """The graph may have been simplified for its shapes."""
        for position, (value, array) in enumerate(zip(self.parameters, arrays, strict=True)):
            wanted, given = value.shape, array.shape
            if value.dtype is dtypes.resource:
                resource = array.item()
                held = resource.peek() if isinstance(resource, Storage) else None
                wanted, given = value.held, (resource if held is None else held).shape
            if wanted != given and not shapes.compatible(wanted, given):
                raise errors.invalid(
                    f"Input #{position} has the shape {shapes.show(given)}, but the function "
                    f"takes {shapes.show(wanted)}"
                )

    def run(self, *arrays: Array) -> Sequence[Array]:
        self.check_shapes(arrays)
        if not self.may_wait:
            program = self.program
            return program.call_on_any_handles(arrays) if self._takes_handles else program(arrays)
        from keenflow.ops.collectives import excusing  # Not needed at start-up.

        with excusing(self.graph.nodes):
            return self.program.call_on_any_handles(arrays)

    def output_shapes(self, *operands: Operand) -> list[Shape]:
        return [value.shape for value in self.graph.outputs]

    def as_op(self) -> Op:
        inputs = [Arg(f"input_{i}", x.dtype, None) for i, x in enumerate(self.parameters)]
        outputs = [Arg(f"output_{i}", x.dtype, None) for i, x in enumerate(self.graph.outputs)]
        return Op(
            self.graph.name,
            inputs,
            outputs,
            kernel=self.run,
            shape=self.output_shapes,
            effects=self.effects,
            body=self,
        )


def call_op(graph: Graph, captures: Sequence[Any], compiler: Compiler) -> tuple[Op, list[Tensor]]:
    """An op for a traced graph, and the captures to pass to it: all but the literals."""
    count = len(graph.inputs) - len(captures)
    captured = dict(zip(graph.inputs[count:], captures, strict=True))
    literals = {value: tensor for value, tensor in captured.items() if is_literal(tensor)}
    passed = {value: tensor for value, tensor in captured.items() if value not in literals}
    reordered = copy.copy(graph)
    reordered.inputs = [*graph.inputs[:count], *passed, *literals]
    return GraphBody(reordered, list(literals.values()), compiler).as_op(), list(passed.values())
