"""Works out the dtypes and shapes of a graph's tensors, by tracing each node at most once."""

from contextlib import suppress
from typing import Any

from keenflow.core import dtypes, errors
from keenflow.core.locks import new_lock
from keenflow.core.shapes import Shape
from keenflow.core.state import switch_context
from keenflow.core.tensor import Array, Tensor
from keenflow.formats.dataflow import SWITCHES, Assumption, Block, plan
from keenflow.formats.function_reader import AbsentError, Reader, Scope
from keenflow.formats.graph_reader import (
    PLACEHOLDERS,
    NodeGraph,
    absent_ops,
    placeholder_type,
    stated_outputs,
)
from keenflow.formats.nodes import Node, reached, sort_nodes
from keenflow.formats.origins import Resources
from keenflow.formats.reading.sites import Outputs, as_tensor, flattened
from keenflow.graph.inference import complete_value
from keenflow.graph.ir import Value
from keenflow.graph.tracing import Tracer


class Describer:
    def __init__(self, nodes: NodeGraph) -> None:
        self._nodes = nodes
        self._tracer = Tracer("graph")
        self._resources = Resources()
        self._made: dict[str, Outputs] = {}
        self._lock = new_lock()

    def outputs(self, name: str) -> list[Value]:
        """Where a node cannot be traced on its own, as in a loop, its attributes must do."""
        node = self._nodes[name]
        if node.op in PLACEHOLDERS:
            return [Value(*placeholder_type(node))]
        with self._lock, switch_context(self._tracer), suppress(errors.OpError, AbsentError):
            return list(map(self._describe, flattened(self._traced(name))))
        return [Value(*pair) for pair in stated_outputs(node)]

    def check(self, name: str) -> None:
        """Raises what the node's shape rule finds wrong, if its inputs can be described."""
        with self._lock, switch_context(self._tracer):
            try:
                for source in self._nodes[name].sources:
                    self._traced(source)
            except (errors.OpError, AbsentError):
                return
            self._trace(name)

    def refine(self, name: str, place: int, shape: Shape) -> None:
        """The nodes that are described later see this shape."""
        with self._lock, switch_context(self._tracer), suppress(errors.OpError, AbsentError):
            outputs = self._traced(name)
            flat = flattened(outputs)
            if name in self._made and isinstance(flat[place], Tensor):
                # The tensor itself may be another node's too, as that of an Identity is.
                flat[place] = self._tracer.parameter(Value(flat[place].dtype, shape), "input")
                rest = iter(flat)
                self._made[name] = {arg: [next(rest) for _ in xs] for arg, xs in outputs.items()}

    def constant(self, name: str, place: int) -> Array | None:
        """The elements, if shapes alone decide them."""
        with self._lock, switch_context(self._tracer), suppress(errors.OpError, AbsentError):
            x = as_tensor(flattened(self._traced(name))[place])
            return complete_value(self._tracer.value_of(x)) if isinstance(x, Tensor) else None
        return None

    def _traced(self, name: str) -> Outputs:
        return self._made[name] if name in self._made else self._trace(name)

    def _describe(self, x: Any) -> Value:
        x = as_tensor(x)
        # Whatever is known of the elements may be overruled by a feed.
        value = self._tracer.value_of(x) if isinstance(x, Tensor) else Value(dtypes.resource, (2,))
        return Value(value.dtype, value.shape, held=value.held)

    def _trace(self, name: str) -> Outputs:
        def find(name: str) -> Node | None:
            node = self._nodes[name]
            if node.op in PLACEHOLDERS and name not in self._made:
                parameter = self._tracer.parameter(Value(*placeholder_type(node)), "input")
                self._made[name] = {"output": [parameter]}
            # A Switch gives its users their conditions, so it is looked at each time.
            return None if name in self._made and node.op not in SWITCHES else node

        nodes = sort_nodes(list(reached([name], find).values()))
        absent_ops(nodes)
        steps = plan(nodes, [], [name])
        is_conditional = any(isinstance(step, Assumption) for step in steps)
        made = dict(self._made) if is_conditional else self._made
        Reader(self._resources).block(Scope("", None, made), Block(steps, []))
        if name not in made:
            raise errors.invalid(f"{name} is inside a loop")
        return made[name]
