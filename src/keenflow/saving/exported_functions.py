"""Puts traces into a SavedModel, with what they capture bound to its objects."""

import copy
import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from keenflow.core import dtypes, nest
from keenflow.core.dtypes import DType
from keenflow.core.state import switch_context
from keenflow.core.tensor import EagerTensor, Tensor
from keenflow.core.tensor_spec import TensorSpec, type_spec_from_value
from keenflow.formats.model_names import LIST
from keenflow.formats.writing.library import LibraryFunction
from keenflow.formats.writing.model import ModelWriter
from keenflow.formats.writing.serving_graph import Callee
from keenflow.formats.writing.structures import structured_value
from keenflow.function.concrete import ConcreteFunction
from keenflow.graph.inference import SMALL
from keenflow.graph.ir import Graph, Value
from keenflow.graph.traced_tensor import TracedTensor
from keenflow.graph.tracing import Tracer, _capture_key
from keenflow.ops.variable import Variable
from keenflow.ops.variable_saving import VALUE
from keenflow.saving.containers import ListWrapper
from keenflow.saving.object_graph import ObjectGraph

_log = logging.getLogger("keenflow")
# The root's child that holds those copies of a strategy's variables that functions use.
_COPIES = "_variable_copies"


class Trace(NamedTuple):
    """`captures` are the graph's last inputs. `inputs` and `outputs` are nests of specs."""

    graph: Graph
    captures: Sequence[Tensor]
    inputs: tuple[tuple[Any, ...], dict[str, Any]]
    outputs: Any
    variables: Sequence[Variable] = ()


def trace_of(concrete: ConcreteFunction) -> Trace:
    function, outputs = concrete._function, specs_of(results_of(concrete))
    inputs = concrete.structured_input_signature
    return Trace(function.graph, function.captures, inputs, outputs, concrete.variables)


def results_of(concrete: ConcreteFunction) -> Any:
    """The graph's own tensors, which a loaded function's public properties do not give."""
    graph = concrete._function.graph
    return concrete._pack([TracedTensor(graph, value, "output:0") for value in graph.outputs])


def specs_of(tensors: Any) -> Any:
    return nest.map_structure(lambda x: x if x is None else type_spec_from_value(x), tensors)


def obstacle(trace: Trace) -> str | None:
    """Why the format cannot describe the trace's arguments, if it cannot."""
    try:
        structured_value(trace.inputs)
    except ValueError as failure:
        return str(failure)
    specs = [x for x in nest.flatten(trace.inputs, True) if isinstance(x, TensorSpec)]
    is_whole = len(specs) == len(trace.graph.inputs) - len(trace.captures)
    return None if is_whole else "it takes a composite that has no spec"


class Functions:
    def __init__(self, objects: ObjectGraph, model: ModelWriter, saves_gradients: bool) -> None:
        self._objects = objects
        self._model = model
        self._saves_gradients = saves_gradients
        self._places: dict[int, int] = {}
        self._copies: dict[int, Variable] = {}
        self._written: dict[int, tuple[ConcreteFunction, Callee]] = {}

    def provide(self, tensor: Tensor, place: int) -> None:
        """A function that captures this tensor gets that object's."""
        self._places.setdefault(_capture_key(tensor), place)

    def provide_variable(self, variable: Variable, place: int) -> None:
        """A strategy's variable is saved as one, which stands for its first copy if it is that."""
        copies = list(getattr(variable, "values", [variable]))
        is_combined = variable.synchronization.name == "ON_READ" and len(copies) > 1
        if not is_combined or variable.aggregation.name == "ONLY_FIRST_REPLICA":
            self.provide(copies.pop(0).handle, place)
        self._copies |= {_capture_key(x.handle): x for x in copies}

    def add_concrete(self, concrete: ConcreteFunction) -> Callee:
        if id(concrete) not in self._written:
            self._written[id(concrete)] = concrete, self.add(trace_of(concrete))
        return self._written[id(concrete)][1]

    def add(self, trace: Trace, outer: LibraryFunction | None = None) -> Callee:
        """`outer` is the function whose gradient this is, and whose tensors it may capture."""
        if problem := obstacle(trace):
            raise ValueError(f"The function {trace.graph.name} cannot be saved: {problem}.")
        graph = copy.copy(trace.graph)
        count = len(graph.inputs) - len(trace.captures)
        bound: dict[Value, int] = {}
        literals: dict[Value, Any] = {}
        held: dict[Value, DType] = {}
        for value, tensor in zip(graph.inputs[count:], trace.captures, strict=True):
            place = self._place_of(tensor, trace, outer)
            if place is None:
                literals[value] = tensor._value  # type: ignore[attr-defined]
                continue
            bound[value] = place
            if isinstance(owner := self._objects.objects[place], Variable):
                held[value] = owner.dtype
        passed = [*graph.inputs[:count], *bound]
        graph.inputs = [*passed, *literals]
        captured = dict(zip(trace.graph.inputs[count:], trace.captures, strict=True))

        @functools.cache
        def forward_tensors(writer: LibraryFunction) -> Mapping[Value, Tensor]:
            own = {x: TracedTensor(writer.graph, x, "forward:0") for x in writer.tensor_names}
            return {**own, **captured}

        def save_gradient(writer: LibraryFunction, override: Any) -> str | None:
            return self._add_gradient(writer, override, forward_tensors(writer), held)

        saver = save_gradient if self._saves_gradients and outer is None else None
        name = self._model.library.add(graph, list(literals.values()), held, saver)
        try:
            self._model.trace(name, list(bound.values()), trace.inputs, trace.outputs)
        except ValueError as failure:
            raise ValueError(f"The result of {graph.name} cannot be saved: {failure}.") from None
        kinds = [[value.dtype for value in values] for values in (passed, graph.outputs)]
        return Callee(name, list(bound.values()), *kinds)

    def _place_of(self, tensor: Any, trace: Trace, outer: LibraryFunction | None) -> int | None:
        """The object that a capture is bound to. None for a small constant, which is inlined."""
        key = _capture_key(tensor)
        if key in self._places:
            return self._places[key]
        if outer is not None and isinstance(tensor, TracedTensor):
            place = self._objects.add(tensor, "")
            self._model.captured_tensor(place, outer.name, outer.tensor_names[tensor._ir])
        elif key in self._copies:
            place = self._add_copy(self._copies[key])
        elif tensor.dtype is dtypes.resource or not isinstance(tensor, EagerTensor):
            names = [x.name for x in trace.variables if _capture_key(x.handle) == key]
            what = f"the variable {names[0]!r}" if names else "a variable, table or traced tensor"
            raise AssertionError(
                f"Tried to export a function which references an 'untracked' resource: "
                f"{trace.graph.name} uses {what}. Assign it to an attribute of the saved object."
            )
        elif tensor._value.size <= SMALL:
            return None
        else:
            place = self._objects.add(tensor, "")
            self._model.constant(place, tensor._value, tensor.dtype)
        return self._places.setdefault(key, place)

    def _add_copy(self, variable: Variable) -> int:
        objects = self._objects
        if _COPIES not in objects.children[0]:
            self._model.user_object(objects.attach(0, _COPIES, ListWrapper()), LIST)
        parent = objects.children[0][_COPIES]
        place = objects.attach(parent, str(len(objects.children[parent])), variable)
        self._model.variable(place, variable, objects.key(place, VALUE))
        return place

    def _add_gradient(
        self,
        writer: LibraryFunction,
        override: Any,
        forward: Mapping[Value, Tensor],
        held: Mapping[Value, DType],
    ) -> str | None:
        """It takes and gives a gradient for each output and then each input, as its gate does."""
        scope = Tracer(writer.graph.name)
        scope.graph = writer.graph
        tracer = Tracer(f"{override.source.name}_gradient", scope)
        upstream = [
            tracer.parameter(Value(held[x], x.held) if x in held else Value(x.dtype, x.shape), "dy")
            for x in [*override.outputs, *override.inputs]
        ]
        count = len(override.outputs)
        try:
            with switch_context(tracer):
                found = override._backward(forward, upstream[:count], ())
                gradients = [None] * count + list(found)
                tracer.graph.outputs = [tracer.value_of(x) for x in gradients if x is not None]
        except Exception as failure:
            _log.warning("The gradient of %s is not saved: %s", override.source.name, failure)
            return None
        specs = tuple(TensorSpec(x.shape, x.dtype, x.name.removesuffix(":0")) for x in upstream)
        trace = Trace(tracer.graph, tracer.captures, (specs, {}), specs_of(gradients))
        return self._model.gradient(self.add(trace, writer).name)
