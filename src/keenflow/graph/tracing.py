"""The context that records ops in a graph, and the replay of a graph in any context."""

import copy
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from keenflow.autodiff.batching import Batching, open_batchings
from keenflow.autodiff.overrides import Backward, KeepsOverrides
from keenflow.core import dispatch, dtypes, shapes
from keenflow.core.contexts import device_scope
from keenflow.core.device_spec import ANYWHERE
from keenflow.core.op import Effect, Op
from keenflow.core.state import local, switch_context
from keenflow.core.tensor import EagerTensor, Tensor, literal
from keenflow.graph.inference import complete_value, describe_array, infer
from keenflow.graph.ir import Graph, Node, Value
from keenflow.graph.traced_tensor import TracedTensor, out_of_scope
from keenflow.ops.random_streams import Stream


class Tracer(KeepsOverrides):
    """Builds `graph` from the ops of the thread that has entered it with `switch_context`.

    Every tensor from outside, however small, becomes an input of the graph and is listed in
    `captures`, since a tape may later want its gradient. All parameters must be added first.
    """

    def __init__(
        self,
        name: str,
        enclosing: "Tracer | None" = None,
        on_variable: Callable[[], None] | None = None,
    ) -> None:
        self.graph = Graph(name)
        self.captures: list[Tensor] = []
        self.variables_read: dict[int, Any] = {}
        self._batchings: list[Batching] = []
        if enclosing is None:
            # A trace that begins in a vectorised function sees its rows, and the trace beneath.
            self._batchings, beneath = open_batchings()
            enclosing = beneath if self._batchings and isinstance(beneath, Tracer) else None
        self._enclosing = enclosing
        self._on_variable = on_variable
        self._captured: dict[int, Value] = {}
        self._actual: dict[Value, Tensor] = {}
        self._uses: Counter[str] = Counter()

    def parameter(self, value: Value, name: str, actual: Tensor | None = None) -> TracedTensor:
        """Adds an input. `actual` is this call's argument, which may initialise a variable."""
        self.graph.inputs.append(value)
        if actual is not None:
            self._actual[value] = actual
        return TracedTensor(self.graph, value, f"{self._unique(name)}:0")

    def execute(self, op: Op, inputs: Sequence[Tensor], attrs: Mapping[str, Any]) -> list[Tensor]:
        values = [self.value_of(tensor) for tensor in inputs]
        outputs = infer(op, values, attrs)
        node = Node(op, values, attrs, outputs)
        self.graph.nodes.append(node)
        if (device := local.state.inner_device) != ANYWHERE:
            self.graph.devices[node] = device
        name = self._unique(op.name)
        return [TracedTensor(self.graph, value, f"{name}:{i}") for i, value in enumerate(outputs)]

    def variable_created(self, variable: Any) -> None:
        if self._on_variable is not None:
            self._on_variable()

    def variable_read(self, variable: Any) -> None:
        self.variables_read[id(variable)] = variable

    def value_of(self, tensor: Tensor) -> Value:
        """The value of this graph that stands for a tensor, which is captured if need be."""
        if isinstance(tensor, TracedTensor) and tensor._graph is self.graph:
            return tensor._ir
        key = _capture_key(tensor)
        value = self._captured.get(key)
        if value is None:
            value = self._captured[key] = self._describe(tensor)
            self.graph.inputs.append(value)
            self.captures.append(tensor)
            self._actual[value] = tensor
        return value

    def known_value(self, tensor: Tensor) -> Value | None:
        """The value by which this graph or an enclosing one knows a tensor, if any does."""
        value = self._captured.get(_capture_key(tensor))
        if value is None and isinstance(tensor, TracedTensor):
            return tensor._ir
        return value

    def keep_override(
        self, name: str, backward: Backward, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
    ) -> None:
        from keenflow.graph.overrides import GradientSource, Override  # It imports this module.

        values = [*map(self.value_of, outputs)]
        source = GradientSource(name, backward, self._as_scope(), values)
        kept = Override(source, [*map(self.value_of, inputs)], values)
        self.graph.overrides[self.graph.nodes[-1]] = kept

    def _as_scope(self) -> "Tracer":
        """A copy to enclose later traces, which does not keep the first call's arguments."""
        scope = copy.copy(self)
        scope._actual, scope._on_variable = {}, None
        scope._enclosing = self._enclosing and self._enclosing._as_scope()
        return scope

    def evaluate(self, tensor: Tensor) -> Tensor:
        """Computes a traced tensor now, running only the nodes that it depends on.

        Results are kept, so two tensors that depend on one random draw see the same numbers.
        """
        if isinstance(tensor, EagerTensor):
            return tensor
        target = self.value_of(tensor)
        missing = set() if self._has(target) else {target}
        pending = []
        for node in reversed(self.graph.nodes):
            if not missing:
                break
            if not missing.isdisjoint(node.outputs):
                pending.append(node)
                missing.difference_update(node.outputs)
                missing.update(value for value in node.inputs if not self._has(value))
        with switch_context(None):
            for node in reversed(pending):
                outputs = dispatch.execute(node.op, [*map(self._now, node.inputs)], node.attrs)
                self._actual.update(zip(node.outputs, outputs, strict=True))
            return self._now(target)

    def _has(self, value: Value) -> bool:
        return value in self._actual or complete_value(value) is not None

    def _now(self, value: Value) -> Tensor:
        known = complete_value(value)
        if known is not None:
            return literal(known, value.dtype)
        tensor = self._actual.get(value)
        if tensor is None:
            raise ValueError(
                f"The initial value of a variable depends on an argument of {self.graph.name}, "
                "but only a TensorSpec was given for it. Call the function with tensors first."
            )
        return tensor if self._enclosing is None else self._enclosing.evaluate(tensor)

    def _describe(self, tensor: Tensor) -> Value:
        if type(tensor) is EagerTensor:
            return describe_array(tensor._value, tensor._dtype)
        if isinstance(tensor, EagerTensor):
            return Value(tensor._dtype, tensor._shape, held=tensor._held)
        tracer: Tracer | None = self
        while tracer is not None:
            if any(batching.owns(tensor) for batching in tracer._batchings):
                return Value(tensor._dtype, tensor._shape)
            if isinstance(tensor, TracedTensor) and tracer.graph is tensor._graph:
                outer = tensor._ir
                return Value(outer.dtype, outer.shape, outer.value, outer.held)
            tracer = tracer._enclosing
        raise out_of_scope(tensor)

    def _unique(self, name: str) -> str:
        count = self._uses[name]
        self._uses[name] += 1
        return f"{name}_{count}" if count else name


def _capture_key(tensor: Tensor) -> int:
    if type(tensor) is EagerTensor and tensor._dtype is dtypes.resource:
        return id(tensor._value.item())
    return id(tensor)


def replay(graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Sends a graph's ops to the thread's context and tapes, as if its Python code ran again."""
    tensors = dict(zip(graph.inputs, inputs, strict=True))
    tensors.update({value: literal(array, value.dtype) for value, array in graph.constants.items()})
    context = local.state.context
    copies = context is not None
    copied: dict[Value, Value] = {}
    for node in graph.nodes:
        attrs = (
            _own_state(node.attrs) if copies and Effect.RANDOM in node.op.effects else node.attrs
        )
        device = graph.devices.get(node)
        with nullcontext() if device is None else device_scope(device):
            outputs = dispatch.execute(node.op, [tensors[value] for value in node.inputs], attrs)
        for value, output in zip(node.outputs, outputs, strict=True):
            tensors[value] = output
            # What `set_shape` added is not found again by the shape rule.
            if isinstance(output, TracedTensor) and shapes.compatible(output._shape, value.shape):
                output._ir.shape = shapes.merge(output._shape, value.shape)
        if node in graph.overrides:
            graph.overrides[node].replay(tensors, copied)
    if graph.overrides and isinstance(context, Tracer):
        copied.update({value: context.value_of(tensor) for value, tensor in tensors.items()})
    return [tensors[value] for value in graph.outputs]


def _own_state(attrs: Mapping[str, Any]) -> Mapping[str, Any]:
    """Each copy of a random node counts its own draws, as in TensorFlow."""
    return {name: x.fresh() if isinstance(x, Stream) else x for name, x in attrs.items()}
