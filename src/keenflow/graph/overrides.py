"""The custom gradients of a graph, which it keeps beside its nodes for a tape that comes later.

A gradient function is Python that refers to the tensors of the trace in which it was made. It is
traced when a tape first needs it, and no sooner, since it may call the function that it belongs to.
What it captures is then followed through each copy of the graph, to the tensors of the replay.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from keenflow.autodiff.overrides import Backward, KeepsOverrides, record_override
from keenflow.core.state import local, switch_context
from keenflow.core.tensor import Tensor
from keenflow.graph.ir import Value
from keenflow.graph.tracing import Tracer, replay


class GradientSource:
    """A gradient function, and the trace whose tensors it may refer to."""

    def __init__(
        self, name: str, backward: Backward, scope: Tracer, outputs: Sequence[Value]
    ) -> None:
        self.name = name
        self.scope = scope
        self._backward = backward
        self._outputs = outputs
        self._traced: tuple[Backward, Sequence[Tensor]] | None = None

    @property
    def traced(self) -> tuple[Backward, Sequence[Tensor]]:
        """The function as a graph, and the captures that it reads."""
        # No lock, since the user's code may wait for a function that another thread is tracing.
        if self._traced is None:
            self._traced = self._trace()
        return self._traced

    def _trace(self) -> tuple[Backward, Sequence[Tensor]]:
        tracer = Tracer(f"{self.name}_gradient", self.scope)
        upstream = [tracer.parameter(Value(y.dtype, y.shape), "upstream") for y in self._outputs]
        graph = tracer.graph
        try:
            with switch_context(tracer):
                found = self._backward(upstream, ())
            graph.outputs = [tracer.value_of(g) for g in found if g is not None]
        except Exception as error:
            # It is an error only if a gradient gets this far.
            return functools.partial(_fail, error), ()
        absent = [g is None for g in found]

        def backward(given: Sequence[Tensor], reads: Sequence[Tensor]) -> list[Tensor | None]:
            results = iter(replay(graph, [*given, *reads]))
            return [None if missing else next(results) for missing in absent]

        return backward, tracer.captures


def _fail(error: Exception, *tensors: Any) -> Any:
    raise error


class Override(NamedTuple):
    """`outputs` have the gradient of `source`. `copies` lead from its values to this graph's."""

    source: GradientSource
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    copies: tuple[Mapping[Value, Value], ...] = ()

    def replay(self, tensors: dict[Value, Tensor], copy: Mapping[Value, Value]) -> None:
        """Puts the gradient on a replay's tensors. `copy` maps to the trace's values, if any."""
        state = local.state
        inputs = [tensors[value] for value in self.inputs]
        results = [tensors[value] for value in self.outputs]
        tracer = state.context
        if isinstance(tracer, Tracer):
            values = [*map(tracer.value_of, inputs)], [*map(tracer.value_of, results)]
            kept = Override(self.source, *values, (*self.copies, copy))
            tracer.graph.overrides[tracer.graph.nodes[-1]] = kept
        elif isinstance(tracer, KeepsOverrides):
            on_replay = functools.partial(self._backward, dict(tensors))
            tracer.keep_override(self.source.name, on_replay, inputs, results)
        watcher: Any = state.watcher
        if watcher is not None and any(map(watcher.tracks, inputs)):
            backward, captures = self.source.traced
            reads = [self._follow(capture, tensors) for capture in captures]
            outputs = record_override(self.source.name, backward, inputs, reads, results)
        else:
            outputs = [result._alias(None) for result in results]
        tensors.update(zip(self.outputs, outputs, strict=True))

    def _backward(
        self, tensors: Mapping[Value, Tensor], given: Sequence[Tensor], reads: Sequence[Tensor]
    ) -> Sequence[Tensor | None]:
        backward, captures = self.source.traced
        return backward(given, [self._follow(capture, tensors) for capture in captures])

    def _follow(self, capture: Tensor, tensors: Mapping[Value, Tensor]) -> Tensor:
        value = self.source.scope.known_value(capture)
        if value is None:
            return capture
        for copy in self.copies:
            value = copy.get(value, value)
        return tensors.get(value, capture)
