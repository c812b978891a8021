"""One trace of a Python function."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from keenflow.core import debug, dtypes, nest
from keenflow.core.convert import to_tensor
from keenflow.core.shapes import Shape
from keenflow.core.state import local, switch_context
from keenflow.core.tensor import Tensor
from keenflow.core.tensor_shape import TensorShape
from keenflow.core.tensor_spec import TensorSpec
from keenflow.function import stages
from keenflow.function.calls import GraphFunction, arrays_of
from keenflow.function.compiling import Compiler
from keenflow.function.guards import MISS, Guard, make_guard
from keenflow.function.layout import TensorSlot, VariableSlot, substitute, walk
from keenflow.function.signature import Arguments, CallType, Signature
from keenflow.graph.ir import Value
from keenflow.graph.traced_tensor import TracedTensor
from keenflow.graph.tracing import Tracer
from keenflow.ops.variable import Variable

GUARDS_KEPT = 8
# Writing a guard costs several calls, so a trace whose guards do not last gets one only this often.
_CALLS_PER_LATE_GUARD = 64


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
        with switch_context(tracer):
            returned = python_function(*args, **kwargs)
            self._results = nest.map_structure(lambda x: _add_output(tracer, x), returned)

        self._signature = signature
        self._call_type = call_type
        self._function = GraphFunction(tracer.graph, tracer.captures, compiler)
        self._flat_results = nest.flatten(self._results)
        read = dict(tracer.variables_read)
        self._leaves_read = [i for i, x in enumerate(stand_ins) if read.pop(id(x), None) is x]
        self._variables_read = list(read.values())
        self._captures_traced = any(isinstance(x, TracedTensor) for x in tracer.captures)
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
        arguments = self._signature.bind(args, kwargs, omit=True)
        result = self._call(self._signature.conform(arguments, self._call_type))
        if made := self._make_guard(args, kwargs):
            self._guards = (made, *self._guards)[:GUARDS_KEPT]
        return result

    @property
    def name(self) -> str:
        return self._signature.name

    @property
    def output_dtypes(self) -> Any:
        return self._map_outputs(lambda value: value.dtype)

    @property
    def output_shapes(self) -> Any:
        return self._map_outputs(lambda value: TensorShape(value.shape))

    @property
    def structured_outputs(self) -> Any:
        graph = self._function.graph
        return self._map_outputs(lambda value: TracedTensor(graph, value, "Identity:0"))

    def __repr__(self) -> str:
        return f"<ConcreteFunction {self._show()}>"

    def _show(self) -> str:
        inputs = self._function.graph.inputs[: len(self._call_type.shapes)]
        return f"{self.name}({', '.join(map(repr, inputs))})"

    def _map_outputs(self, convert: Callable[[Value], Any]) -> Any:
        return self._pack(list(map(convert, self._function.graph.outputs)))

    def _pack(self, outputs: Sequence[Any]) -> Any:
        flat = [None if place is None else outputs[place] for place in self._flat_results]
        return nest.pack_sequence_as(self._results, flat)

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
        state = local.state
        if not (state.plain and state.watcher is None and self._function.is_plain):
            return None
        self._calls += 1
        if self._calls < 2 or (self._calls > GUARDS_KEPT and self._calls % _CALLS_PER_LATE_GUARD):
            return None
        return make_guard(
            self._signature, args, kwargs, self._call_type, self._function, self._results, taken
        )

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
            return self._function.program.compiler_ir(arrays, stage)

        return at_stage


def refuse_specs(signature: Signature, leaves: Sequence[Any]) -> None:
    for leaf in leaves:
        if isinstance(leaf, TensorSpec):
            raise ValueError(
                f"{signature.name} was called with {leaf!r}, which has no value. Only "
                "get_concrete_function takes a TensorSpec in place of a tensor."
            )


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
                actual = leaf if isinstance(leaf, Tensor) else None
                stand_ins.append(tracer.parameter(value, name, actual))
            elif isinstance(slot, VariableSlot) and slot.leaf == place:
                variable: Variable = leaves[place]
                value = Value(dtypes.resource, (), held=slot.shape)
                stand_ins.append(
                    variable._on_handle(tracer.parameter(value, name, variable.handle))
                )
    return stand_ins


def _add_output(tracer: Tracer, returned: Any) -> int | None:
    """Makes a returned leaf an output of the graph, and gives its place."""
    if returned is None:
        return None
    try:
        tensor = to_tensor(returned)
    except (TypeError, ValueError):
        raise TypeError(
            "A tf.function must return tensors, values that convert to tensors, None, or a nest "
            f"of those, but {tracer.graph.name} returned a {type(returned).__name__}."
        ) from None
    tracer.graph.outputs.append(tracer.value_of(tensor))
    return len(tracer.graph.outputs) - 1
