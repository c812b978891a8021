"""One trace of a Python function."""

import functools
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from keenflow.core import debug, dtypes, nest
from keenflow.core.convert import to_tensor
from keenflow.core.shapes import Shape
from keenflow.core.state import local, switch_context
from keenflow.core.tensor import EagerTensor, Tensor, is_literal
from keenflow.core.tensor_spec import TensorSpec, type_spec_from_value
from keenflow.function import results, stages
from keenflow.function.calls import GraphFunction, arrays_of
from keenflow.function.compiling import Compiler
from keenflow.function.guards import MISS, Guard, make_guard
from keenflow.function.layout import Describer, Literal, TensorSlot, VariableSlot, substitute, walk
from keenflow.function.signature import Arguments, CallType, Signature
from keenflow.graph.ir import Value
from keenflow.graph.traced_tensor import TracedTensor
from keenflow.graph.tracing import Tracer
from keenflow.ops.variable import Variable

GUARDS_KEPT = 8
# Writing a guard costs several calls, so a trace whose guards do not last gets one only this often.
_CALLS_PER_LATE_GUARD = 64


class UnknownArgument:
    """Stands in a structured signature for an object that is neither a tensor nor a plain value."""


_UNKNOWN = UnknownArgument()


class ConcreteFunction:
    """A traced graph that is called like the Python function. It owns all that it captures."""

    def __init__(
        self,
        python_function: Callable[..., Any],
        signature: Signature,
        arguments: Arguments,
        call_type: CallType,
        leaves: Sequence[Any],
        compiler: Compiler,
        on_variable: Callable[[], None],
    ) -> None:
        started = time.perf_counter()
        context = local.state.context
        enclosing = context if isinstance(context, Tracer) else None
        tracer = Tracer(signature.name, enclosing, on_variable)
        stand_ins = _add_parameters(tracer, signature, call_type, leaves)
        tensors = (x for x in stand_ins if isinstance(x, Tensor))
        values = [
            substitute(layout, value, tensors, stand_ins)
            for layout, value in zip(call_type.layout.children, arguments.values, strict=True)
        ]
        args, kwargs = Arguments(tuple(values), arguments.keywords).split()
        self._structured_inputs = nest.map_structure(_input_spec, (args, kwargs))
        with switch_context(tracer):
            returned = python_function(*args, **kwargs)
            self._results = results.describe(returned, lambda x: _add_output(tracer, x))

        self._signature = signature
        self._parameters: list[Any] = [x if isinstance(x, Tensor) else x.handle for x in stand_ins]
        self._call_type = call_type
        self._function = GraphFunction(tracer.graph, tracer.captures, compiler)
        read = dict(tracer.variables_read)
        self._leaves_read = [i for i, x in enumerate(stand_ins) if read.pop(id(x), None) is x]
        self._variables_read = list(read.values())
        self._captures_traced = not all(isinstance(x, EagerTensor) for x in tracer.captures)
        self._guards: tuple[Guard, ...] = ()
        self._calls = 0
        milliseconds = (time.perf_counter() - started) * 1e3
        debug.log(1, f"traced {self._show()}: {len(tracer.graph.nodes)} ops, {milliseconds:.1f} ms")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        state = local.state
        if state.plain and state.watcher is None:
            for guard in self._guards:
                result = guard(args, kwargs)
                if result is not MISS:
                    return result
        try:
            arguments = self._signature.bind_for_trace(args, kwargs, self._call_type.layout)
            leaves = self._signature.conform(arguments, self._call_type)
        except TypeError:
            if (flat := self._flat_leaves(args, kwargs)) is None:
                raise
            return self._call(flat)
        result = self._call(leaves)
        if made := self._make_guard(args, kwargs):
            self._guards = (made, *self._guards)[:GUARDS_KEPT]
        return result

    @property
    def name(self) -> str:
        return self._signature.name

    @functools.cached_property
    def graph(self) -> Any:
        """The trace as a `tf.Graph`."""
        return stages.VIEWS["graph"](self)

    @property
    def output_dtypes(self) -> Any:
        return nest.map_structure(lambda x: getattr(x, "dtype", None), self.structured_outputs)

    @property
    def output_shapes(self) -> Any:
        return nest.map_structure(lambda x: getattr(x, "shape", None), self.structured_outputs)

    @property
    def structured_outputs(self) -> Any:
        return self._pack(self.outputs)

    @property
    def structured_input_signature(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and the keyword arguments, with a spec in each tensor's place."""
        return self._structured_inputs

    @property
    def inputs(self) -> list[Tensor]:
        """The graph's parameters, and then a stand-in for each of `captured_inputs`."""
        graph = self._function.graph
        captured = zip(graph.inputs[len(self._parameters) :], self._function.captures, strict=True)
        kept = [value for value, tensor in captured if not is_literal(tensor)]
        return [*self._parameters, *[TracedTensor(graph, value, "capture:0") for value in kept]]

    @property
    def outputs(self) -> list[Tensor]:
        graph = self._function.graph
        return [
            TracedTensor(graph, value, f"Identity_{place}:0" if place else "Identity:0")
            for place, value in enumerate(graph.outputs)
        ]

    @property
    def captured_inputs(self) -> list[Tensor]:
        return [tensor for tensor in self._function.captures if not is_literal(tensor)]

    @property
    def variables(self) -> tuple[Variable, ...]:
        """Those that it captured and uses."""
        return tuple(self._variables_read)

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self._variables_read if variable.trainable)

    def add_to_graph(self, g: None = None, overwrite: bool = False) -> None:
        """Needless here: a graph holds each function that it calls, and each one's gradient."""
        if g is not None:
            raise NotImplementedError("A function enters a given graph only by being called there.")

    def add_gradient_functions_to_graph(self, g: None = None) -> None:
        self.add_to_graph(g)

    def pretty_printed_signature(self, verbose: bool = True) -> str:
        args, kwargs = self._structured_inputs
        names = self._signature.names(self._call_type.layout)
        given = zip(names, [*args, *kwargs.values()], strict=True)
        lines = ["Input Parameters:", *[f"  {name}: {value!r}" for name, value in given]]
        lines += ["Output Type:", f"  {nest.map_structure(_unnamed_spec, self.structured_outputs)}"]
        captures = [f"  {type_spec_from_value(tensor)}" for tensor in self.captured_inputs]
        return "\n".join([*lines, "Captures:", *(captures or ["  None"])])

    def __str__(self) -> str:
        return f"ConcreteFunction {self.pretty_printed_signature()}"

    def __repr__(self) -> str:
        return f"<ConcreteFunction {self._show()}>"

    def _show(self) -> str:
        inputs = self._function.graph.inputs[: len(self._call_type.shapes)]
        return f"{self.name}({', '.join(map(repr, inputs))})"

    def _flat_leaves(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any] | None:
        """The tensors of a call that gives each of `inputs`, by position or by its own name."""
        given = [*args, *kwargs.values()]
        if len(given) != len(self._call_type.shapes) or not given:
            return None
        # A loaded function is traced to learn `_leaves_read`, so that is asked last.
        if not all(isinstance(x, Tensor) for x in given) or self._leaves_read:
            return None
        named = [kwargs.get(x.name.removesuffix(":0")) for x in self._parameters[len(args) :]]
        leaves = [*args, *named]
        for leaf, wanted in zip(leaves, self._parameters, strict=True):
            if leaf is None or not TensorSpec.from_tensor(wanted).is_compatible_with(leaf):
                return None
        return leaves

    def _pack(self, outputs: Sequence[Any]) -> Any:
        return results.pack(self._results, outputs)

    def _call(self, leaves: Sequence[Any]) -> Any:
        refuse_specs(self._signature, leaves)
        state = local.state
        for listener in (state.watcher, state.context):
            if listener is not None:
                for variable in self._variables_read:
                    listener.variable_read(variable)
                for place in self._leaves_read:
                    listener.variable_read(leaves[place])
        return self._pack(self._function([leaf._identity() for leaf in leaves]))

    def _make_guard(
        self,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        taken: Collection[tuple[Shape, ...]] = (),
    ) -> Guard | None:
        """A short path for a call that has just run, once the trace has proved to come back."""
        if not (self._function.is_plain and self._deserves_guard()):
            return None
        return make_guard(
            self._signature, args, kwargs, self._call_type, self._function, self._results, taken
        )

    def _deserves_guard(self) -> bool:
        state = local.state
        if not state.plain or state.watcher is not None:
            return False
        self._calls += 1
        return 2 <= self._calls <= GUARDS_KEPT or not self._calls % _CALLS_PER_LATE_GUARD

    def _compiler_ir(self, leaves: Sequence[Any]) -> Callable[..., str]:
        arguments = [x if isinstance(x, TensorSpec) else x._identity() for x in leaves]

        def at_stage(stage: str = "graph") -> str:
            stages.check_stage(stage)
            if stage in stages.EXPORTS:
                return stages.EXPORTS[stage](self._function, arguments)
            arrays = [
                _example_array(x) if isinstance(x, TensorSpec) else arrays_of([x])[0]
                for x in arguments
            ]
            if stage in stages.BACK_ENDS:
                return stages.BACK_ENDS[stage](self._function, arrays)
            return self._function.program.compiler_ir(arrays, stage)

        return at_stage


def refuse_specs(signature: Signature, leaves: Sequence[Any]) -> None:
    for leaf in leaves:
        if isinstance(leaf, TensorSpec):
            raise ValueError(
                f"{signature.name} was called with {leaf!r}, which has no value. Only "
                "get_concrete_function takes a TensorSpec in place of a tensor."
            )


def _input_spec(leaf: Any) -> Any:
    if isinstance(leaf, TracedTensor):
        return TensorSpec.from_tensor(leaf, leaf.name.removesuffix(":0"))
    if isinstance(leaf, nest.Composite):
        return getattr(leaf, "_type_spec", None)
    # Any other object must be free to die, which drops the trace.
    return leaf if isinstance(Describer().describe(leaf), Literal) else _UNKNOWN


def _unnamed_spec(leaf: Any) -> Any:
    return None if leaf is None else type_spec_from_value(leaf)


def _example_array(spec: TensorSpec) -> Any:
    if not spec.shape.is_fully_defined():
        raise ValueError(f"The compiler's IR needs fully known shapes, but got {spec!r}.")
    return np.zeros(spec.shape.as_list(), spec.dtype._numpy)


def _add_parameters(
    tracer: Tracer, signature: Signature, call_type: CallType, leaves: Sequence[Any]
) -> list[Any]:
    """What the Python function gets in place of each leaf."""
    stand_ins: list[Any] = []
    layout = call_type.layout
    for name, argument in zip(signature.names(layout), layout.children, strict=True):
        for slot in walk(argument):
            place = len(stand_ins)
            if isinstance(slot, TensorSlot):
                leaf = leaves[place]
                value = Value(slot.dtype, call_type.shapes[place])
                given_name = leaf.name if isinstance(leaf, TensorSpec) else None
                actual = leaf if isinstance(leaf, Tensor) else None
                stand_ins.append(tracer.parameter(value, given_name or name, actual))
            elif isinstance(slot, VariableSlot) and slot.leaf == place:
                variable: Variable = leaves[place]
                value = Value(dtypes.resource, (), held=slot.shape)
                stand_ins.append(
                    variable._on_handle(tracer.parameter(value, name, variable.handle))
                )
    return stand_ins


def _add_output(tracer: Tracer, returned: Any) -> int:
    """Makes a returned leaf an output of the graph, and gives its place."""
    try:
        tensor = to_tensor(returned)
    except (TypeError, ValueError):
        raise TypeError(
            "A tf.function must return tensors, values that convert to tensors, None, or a nest "
            f"of those, but {tracer.graph.name} returned a {type(returned).__name__}."
        ) from None
    tracer.graph.outputs.append(tracer.value_of(tensor))
    return len(tracer.graph.outputs) - 1
