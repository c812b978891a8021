"""Calls a graph on tensors: inlined in a trace, as one op on a tape, or simply run."""

import functools
from collections.abc import Sequence
from typing import Any

from keenflow.autodiff.backward import backpropagate
from keenflow.autodiff.recording import Recording, Tapes
from keenflow.core import dtypes, placement
from keenflow.core.dtypes import DType
from keenflow.core.locks import new_lock
from keenflow.core.op import Effect, Forward, Op, Saved
from keenflow.core.state import local, switch_context
from keenflow.core.tensor import Array, EagerTensor, Tensor, wrap
from keenflow.function import collector
from keenflow.function.call_ops import call_op
from keenflow.function.compiling import Compiler
from keenflow.function.program import Program
from keenflow.graph.closed import effects_of
from keenflow.graph.ir import Graph, Value
from keenflow.graph.traced_tensor import TracedTensor, out_of_scope
from keenflow.graph.tracing import Tracer, replay


class GraphFunction:
    """A graph as it was traced, and the tensors that are its last inputs. It owns them."""

    def __init__(self, graph: Graph, captures: Sequence[Tensor], compiler: Compiler) -> None:
        self.graph = graph
        self.captures = captures
        self.compiler = compiler
        self.output_dtypes = [value.dtype for value in graph.outputs]
        waits = Effect.WAIT in effects_of(graph.nodes)
        on_host = all(type(x) is EagerTensor for x in captures)
        self.is_plain = on_host and not (graph.devices or waits)
        self._program: Program | None = None
        self._taped: dict[tuple[int, ...], _TapedCall] = {}
        self._lock = new_lock()

    @property
    def program(self) -> Program:
        """Made on first use, since a function that is only called by others needs none."""
        if self._program is None:
            with self._lock:
                if self._program is None:
                    with collector.paused_for(self.graph):
                        captures = arrays_of(self.captures)
                        self._program = Program(self.graph, captures, self.compiler)
        return self._program

    @functools.cached_property
    def as_op(self) -> tuple[Op, list[Tensor]]:
        """The op that calls the function, and the captures that follow its parameters."""
        return call_op(self.graph, self.captures, self.compiler)

    def __call__(self, parameters: Sequence[Tensor]) -> list[Tensor]:
        state = local.state
        if state.context is not None:
            return replay(self.graph, [*parameters, *self.captures])
        watcher: Any = state.watcher
        if watcher is not None:
            inputs = [*parameters, *self.captures]
            tracked = tuple([place for place, x in enumerate(inputs) if watcher.tracks(x)])
            if tracked and watcher.sole is None and any(tape.has_rules for tape in watcher.tapes):
                return replay(self.graph, inputs)
            if tracked:
                return self._taped_call(tracked)(inputs, watcher)
        return self.run(parameters)

    def run(self, parameters: Sequence[Tensor]) -> list[Tensor]:
        """Runs eagerly, unseen by tapes."""
        if self.is_plain and local.state.plain and {*map(type, parameters)} <= {EagerTensor}:
            return list(map(wrap, self.program(arrays_of(parameters)), self.output_dtypes))
        op, captures = self.as_op
        return list(placement.execute(op, [*parameters, *captures], {}))

    def _taped_call(self, tracked: tuple[int, ...]) -> "_TapedCall":
        if tracked not in self._taped:
            with self._lock:
                if tracked not in self._taped:
                    self._taped[tracked] = _TapedCall(self, tracked)
        return self._taped[tracked]


def arrays_of(tensors: Sequence[Any]) -> list[Array]:
    for tensor in tensors:
        if not isinstance(tensor, EagerTensor):
            raise out_of_scope(tensor)
    return [tensor._value for tensor in tensors]


class _TapedCall:
    """The op that tapes record for a call, given which inputs they track.

    The graph is replayed under a private tape. What that tape saves becomes further outputs of
    the forward function, and each backward function is traced from it when first needed. The
    saved outputs are tracked like the others, which makes every higher order work.
    """

    single_output = False
    tangent = None

    def __init__(self, callee: GraphFunction, tracked: tuple[int, ...]) -> None:
        graph = callee.graph
        self.name = graph.name
        self._compiler = callee.compiler
        self._tracer = tracer = Tracer(f"{graph.name}_forward")
        self._tape = tape = Recording(watches_variables=False)
        self._backward: dict[Any, _Backward] = {}
        self._lock = new_lock()

        count = len(graph.inputs) - len(callee.captures)
        self._passed = sorted({*range(count), *tracked})
        inputs: list[Any] = [*[None] * count, *callee.captures]
        for place in self._passed:
            like = graph.inputs[place]
            inputs[place] = tracer.parameter(Value(like.dtype, like.shape, held=like.held), "input")
        for place in tracked:
            tape.watch(inputs[place])
        with switch_context(tracer):
            local.state.watcher = Tapes((tape,))
            results = replay(graph, inputs)

        self._parameters: list[TracedTensor] = [inputs[place] for place in self._passed]
        self._result_count = len(results)
        saved = saved_tensors(tape)
        at_hand = {x._ir for x in [*self._parameters, *results] if isinstance(x, TracedTensor)}
        outputs = results + [tensor for value, tensor in saved.items() if value not in at_hand]
        tracer.graph.outputs = [tracer.value_of(tensor) for tensor in outputs]
        self._forward = GraphFunction(tracer.graph, tracer.captures, self._compiler)
        self._forward.is_plain &= callee.is_plain

        # Outputs that depend on no tracked input have no gradient, so the tapes get the saved
        # ones among them as further inputs.
        values = tracer.graph.outputs
        self._varying = [i for i, y in enumerate(outputs) if tape.node_of(y) is not None]
        self._fixed = [
            i for i, y in enumerate(outputs) if tape.node_of(y) is None and values[i] in saved
        ]
        self._outputs = [outputs[i] for i in self._varying]
        recorded = [x._ir for x in self._parameters] + [values[i] for i in self._fixed]
        self._saved = Saved(tuple(value in saved for value in recorded), True)
        recorded += [values[i] for i in self._varying]
        self._places = {value: place for place, value in reversed(list(enumerate(recorded)))}

    def __call__(self, inputs: Sequence[Tensor], watcher: Any) -> list[Tensor]:
        parameters = [inputs[place] for place in self._passed]
        outputs = self._forward.run(parameters)
        parameters += [outputs[i] for i in self._fixed]
        watcher.record(self, parameters, {}, [outputs[i] for i in self._varying])
        return outputs[: self._result_count]

    def saved(self, tracked: tuple[bool, ...]) -> Saved:
        return self._saved

    def gradient(
        self, forward: Forward, upstream: Sequence[Tensor | None], needs: Sequence[bool]
    ) -> list[Tensor | None]:
        key = (tuple([None if seed is None else seed._dtype for seed in upstream]), tuple(needs))
        if key not in self._backward:
            with self._lock:
                if key not in self._backward:
                    self._backward[key] = self._trace_backward(*key)
        function, reads, writes = self._backward[key]
        recorded = [*forward.inputs, *forward.output]
        seeds = [seed for seed in upstream if seed is not None]
        gradients: list[Tensor | None] = [None] * len(needs)
        results = function(seeds + [recorded[place] for place in reads])
        for place, gradient in zip(writes, results, strict=True):
            gradients[place] = gradient
        return gradients

    def _trace_backward(
        self, seed_dtypes: Sequence[DType | None], needs: Sequence[bool]
    ) -> "_Backward":
        tracer = Tracer(f"{self.name}_backward", self._tracer)
        seeds = []
        for output, dtype in zip(self._outputs, seed_dtypes, strict=True):
            if dtype is not None:
                like = self._tracer.value_of(output)
                shape = like.held if like.dtype is dtypes.resource else like.shape
                seeds.append((output._node, tracer.parameter(Value(dtype, shape), "upstream")))
        sources = {
            place: x._node
            for place, x in enumerate(self._parameters)
            if needs[place] and x._node is not None
        }
        with switch_context(tracer):
            found = backpropagate(self._tape, seeds, set(sources.values()), False)
        writes = [place for place, node in sources.items() if node in found]
        graph = tracer.graph
        graph.outputs = [tracer.value_of(found[sources[place]]) for place in writes]

        # What was captured from the forward graph differs from call to call: it is a parameter.
        captures = list(zip(graph.inputs[len(seeds) :], tracer.captures, strict=True))
        saved = {value: x._ir for value, x in captures if isinstance(x, TracedTensor)}
        constant = {value: x for value, x in captures if value not in saved}
        graph.inputs[len(seeds) :] = [*saved, *constant]
        function = GraphFunction(graph, list(constant.values()), self._compiler)
        return function, [self._places[value] for value in saved.values()], writes


# A backward function, the places among the recorded inputs and outputs that it reads after its
# seeds, and the places of the inputs whose gradients it returns.
_Backward = tuple[GraphFunction, list[int], list[int]]


def saved_tensors(tape: Recording) -> dict[Value, TracedTensor]:
    """The traced tensors that the gradients of a tape's ops may read."""
    kept: list[Any] = []
    for node in filter(None, [record() for record in tape.records]):
        kept += node.inputs
        if node.result is not None:
            kept += [node.output] if node.ports is None else node.output
    return {tensor._ir: tensor for tensor in kept if isinstance(tensor, TracedTensor)}
