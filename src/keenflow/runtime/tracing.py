"""A context that records ops in a function, with the face of the eager one. See docs/tracing.md."""

import threading
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

from keenflow.core import dtypes, errors, shapes
from keenflow.core.contexts import Context
from keenflow.core.convert import to_tensor
from keenflow.core.device_spec import ANYWHERE
from keenflow.core.library import Definition
from keenflow.core.operation import Operation
from keenflow.core.state import changed, local
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.core.tensor_shape import as_shape
from keenflow.core.tensor_spec import TensorSpec
from keenflow.formats import graph_writer
from keenflow.function.calls import arrays_of
from keenflow.graph.ir import Node, Value
from keenflow.ops.variable import Variable
from keenflow.runtime.functions import Function
from keenflow.runtime.tracing_cuts import cut
from keenflow.runtime.tracing_ops import NamingTracer, TracedOperation, checked_name


class StableHloFunction(Function):
    """What the "mlir" tracer makes: a `Function` that also gives its StableHLO."""

    def stablehlo(self, *arguments: Any) -> str:
        """The module's text, for the parameters as they were declared, or else for `arguments`.

        Those are tensors, variables or `TensorSpec`s, one for each parameter.
        """
        # Imported here, so that a program that only runs functions does not load the writer.
        from keenflow.formats.stablehlo.functions import write_function

        declared = self._function.graph.inputs[: len(self._op.inputs)]
        if arguments and len(arguments) != len(declared):
            raise errors.invalid(f"{self.name} takes {len(declared)} inputs, not {len(arguments)}")
        given = list(map(self._conform, declared, arguments))
        return write_function(self._function, given or declared)

    def _conform(self, parameter: Value, argument: Any) -> Any:
        if parameter.dtype is dtypes.resource and isinstance(argument, Variable):
            argument = argument.handle
        elif not isinstance(argument, TensorSpec):
            argument = to_tensor(argument, hint=parameter.dtype)
        shape = as_shape(argument.shape)
        if argument.dtype is not parameter.dtype or not shapes.compatible(shape, parameter.shape):
            raise errors.invalid(
                f"{self.name} takes {parameter!r}, not {argument.dtype.name}{shapes.show(shape)}"
            )
        if parameter.dtype is dtypes.resource:
            return parameter if isinstance(argument, TensorSpec) else argument
        return Value(parameter.dtype, shapes.merge(shape, parameter.shape))


_TRACERS: dict[str, type[Function]] = {"graphdef": Function, "mlir": StableHloFunction}
_default_tracer = "graphdef"


def default_tracer() -> str:
    return _default_tracer


def set_default_tracer(name: str) -> None:
    """Chooses the tracer of the tracing contexts that name none, on all threads."""
    global _default_tracer
    _default_tracer = _checked_tracer(name)


def _checked_tracer(name: Any) -> str:
    if not isinstance(name, str) or name not in _TRACERS:
        known = ", ".join(sorted(_TRACERS))
        raise errors.invalid(f"There is no tracer named {name!r}. The known ones are: {known}")
    return name


class _Entered(threading.local):
    def __init__(self) -> None:
        self.scopes: list[AbstractContextManager[None]] = []


class TracingContext:
    """Inside `with context:`, the thread's ops become nodes of a function of that name."""

    def __init__(self, name: str, tracer: str | None = None) -> None:
        self._tracer_name = _default_tracer if tracer is None else _checked_tracer(tracer)
        self._tracer = NamingTracer(checked_name(name, "a function"))
        self._parameters: list[Tensor] = []
        self._library = Context()
        self._entered = _Entered()

    @property
    def name(self) -> str:
        return self._tracer.graph.name

    @property
    def tracer(self) -> str:
        return self._tracer_name

    def __enter__(self) -> Self:
        scope = self._scope()
        scope.__enter__()
        self._entered.scopes.append(scope)
        return self

    def __exit__(self, *exception: object) -> None:
        self._entered.scopes.pop().__exit__(None, None, None)

    def add_parameter(self, dtype: Any, shape: Any = None) -> Tensor:
        """The function's next input. For `tf.resource`, `shape` is that of the variable."""
        dtype, sizes = dtypes.as_dtype(dtype), as_shape(shape)
        value = Value(dtype, (), held=sizes) if dtype is dtypes.resource else Value(dtype, sizes)
        self._parameters.append(self._tracer.parameter(value, "input"))
        return self._parameters[-1]

    def op(self, name: str | None = None, device: str = "") -> Operation:
        """A builder for the op, or the function of this context, with that name.

        With no name, the builder's `reset` gives it its type.
        """
        self._tracer.check_open()
        return TracedOperation(self, name, device)

    def node_names(self) -> list[str]:
        """The names of the nodes so far, in order."""
        return [self._tracer.labels[node] for node in self._tracer.graph.nodes]

    def finalize(self, outputs: Any) -> Function:
        """The function from the parameters to `outputs`. The context takes no more ops."""
        function = self.to_function(self.name, self._parameters, outputs)
        self._tracer.is_finalized = True
        return function

    def to_function(
        self,
        name: str,
        inputs: Sequence[Tensor],
        outputs: Any,
        nodes: Iterable[str] | None = None,
        *,
        append_hash: bool = False,
    ) -> Function:
        """A function of part of the trace, which stays open. Any of its tensors can be an input.

        `nodes` names the body. By default that is all that the inputs can feed. `append_hash`
        ends the name with a hash of the definition.
        """
        tracer = self._tracer
        tracer.check_open()
        sources, results = self._values(inputs), self._values(outputs)
        literals = {tracer.value_of(tensor): tensor for tensor in tracer.captures}
        body = None if nodes is None else self._nodes(nodes)
        name = checked_name(name, "a function")
        graph, taken = cut(tracer.graph, name, body, sources, [*literals], results, tracer.labels)
        constants = [literals[value] for value in taken]
        if append_hash:
            hashed = graph_writer.name_by_content(graph, arrays_of(constants))
            graph.name = f"{name}_{hashed.rpartition('_')[2]}"
        return _TRACERS[self._tracer_name](graph, constants)

    def _values(self, tensors: Any) -> list[Value]:
        values = []
        tensor: Any
        for tensor in [tensors] if isinstance(tensors, TensorLike) else tensors:
            if not isinstance(tensor, TensorLike):
                with self:
                    tensor = to_tensor(tensor)
            values.append(self._tracer.value_of(tensor))
        return values

    def _nodes(self, names: Iterable[str]) -> set[Node]:
        """The name of a call stands for all of its nodes."""
        found: dict[str, list[Node]] = {}
        for label, node in zip(self.node_names(), self._tracer.graph.nodes, strict=True):
            while label:
                found.setdefault(label, []).append(node)
                label = label.rpartition("/")[0]
        body = set()
        for name in [names] if isinstance(names, str) else names:
            if name not in found:
                raise errors.invalid(f"The trace {self.name!r} has no node named {name!r}")
            body.update(found[name])
        return body

    # The library, as an eager context has it

    def add_function(self, function: Definition) -> None:
        """Makes a function callable as an op of this trace, which takes a copy of its body."""
        self._tracer.check_open()
        self._library.add_function(function)

    def remove_function(self, name: str) -> None:
        self._library.remove_function(name)

    def has_function(self, name: str) -> bool:
        return self._library.has_function(name)

    def get_function(self, name: str) -> Any:
        return self._library.get_function(name)

    def function_names(self) -> list[str]:
        return self._library.function_names()

    def _find_function(self, name: str) -> Definition | None:
        return self._library._find_function(name)

    def _scope(self) -> AbstractContextManager[None]:
        """Sends the thread's ops here, in sight of its tapes unless those are another trace's."""
        self._tracer.check_open()
        state = local.state
        if state.context is self._tracer:
            return changed()
        watcher = state.watcher if state.context is None else None
        return changed(context=self._tracer, watcher=watcher, inner_device=ANYWHERE)

    def __repr__(self) -> str:
        return f"<TracingContext {self.name} by {self._tracer_name}>"
