"""The functions of a loaded model. Each is read from its nodes when it is first needed."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from keenflow.core import nest
from keenflow.core.locks import new_lock
from keenflow.core.state import switch_context
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.core.tensor_spec import TensorSpec
from keenflow.core.type_spec import TypeSpec
from keenflow.function import roles
from keenflow.function.compiling import Compiler
from keenflow.function.concrete import GUARDS_KEPT, ConcreteFunction, refuse_specs
from keenflow.function.polymorphic import Function, _Options
from keenflow.function.signature import OMITTED, Arguments, CallType, Signature, describe_call
from keenflow.ops.variable import Variable

# What a ConcreteFunction has once it is traced.
_TRACED = frozenset(
    {"_results", "_parameters", "_function", "_leaves_read", "_variables_read", "_captures_traced"}
)


class Parameters(NamedTuple):
    """How a function may be called. `positional` may be given by name too."""

    positional: Sequence[str] = ()
    defaults: Mapping[str, Any] = {}
    aliases: Mapping[str, str] = {}
    keyword_only: Sequence[str] = ()
    varargs: str | None = None
    varkw: str | None = None


class SavedSignature(Signature):
    """Arranges a call's arguments as those of one trace are. A name may be any text."""

    def __init__(
        self, name: str, parameters: Parameters, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        self.name = name
        self._declared = parameters
        keywords = tuple(sorted(kwargs))
        self.saved = Arguments((*args, *[kwargs[key] for key in keywords]), keywords)
        self._names = [*self._named(len(args)), *keywords]

    def _named(self, count: int) -> list[str]:
        positional = self._declared.positional
        return [*positional[:count], *[f"args_{i}" for i in range(count - len(positional))]]

    @functools.cached_property
    def _signature(self) -> inspect.Signature:  # type: ignore[override]
        return python_signature(self._declared, self.saved.keywords)

    def names(self, layout: Any) -> list[str]:
        return self._names

    def bind(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any], omit: bool = False
    ) -> Arguments:
        """With `omit`, a Python value that is left out is the trace's, and not the default."""
        defaults = self._declared.defaults
        given = dict(zip(self._named(len(args)), args, strict=True))
        for key, value in kwargs.items():
            name = key if key in self._names else self._declared.aliases.get(key, key)
            if name in given:
                raise self.mismatch(f"it got two values for {name!r}")
            given[name] = value
        values = []
        for name, saved in zip(self._names, self.saved.values, strict=True):
            if name in given:
                values.append(given.pop(name))
            elif name in defaults and (not omit or _has_tensors(saved)):
                values.append(defaults[name])
            elif omit:
                values.append(OMITTED)
            else:
                raise self.mismatch(f"the argument {name!r} is missing")
        # An exporter may have left out what had its default value.
        if extra := [x for x, value in given.items() if value is not defaults.get(x, OMITTED)]:
            raise self.mismatch(f"it takes the arguments {self._names}, and not {extra}")
        return Arguments(tuple(values), self.saved.keywords)

    def bind_for_trace(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any], layout: Any
    ) -> Arguments:
        return self.bind(args, kwargs, omit=True)

    def conform(self, arguments: Arguments, wanted: CallType) -> list[Any]:
        values = tuple(map(_like, self.saved.values, arguments.values))
        try:
            return super().conform(arguments._replace(values=values), wanted)
        except TypeError as error:
            pairs = zip(self.saved.values, values, strict=True)
            if all(type(x) is TensorSpec and _is_of(x.dtype, y) for x, y in pairs):
                raise _OtherShapesError(str(error), values) from None
            raise


class _OtherShapesError(TypeError):
    """The arguments are flat tensors, and only their shapes are not those of the trace."""

    def __init__(self, message: str, leaves: Sequence[Any]) -> None:
        super().__init__(message)
        self.leaves = leaves


def _is_of(dtype: Any, value: Any) -> bool:
    return isinstance(value, TensorLike) and value._dtype is dtype


def _has_tensors(structure: Any) -> bool:
    return any(isinstance(x, TypeSpec | Variable) for x in nest.flatten(structure))


def _like(saved: Any, value: Any) -> Any:
    """The value in the saved containers, since the classes of named tuples are not saved."""
    if isinstance(saved, Mapping) and isinstance(value, Mapping) and saved.keys() == value.keys():
        return {key: _like(saved[key], value[key]) for key in saved}
    sequences = list | tuple
    if isinstance(saved, sequences) and isinstance(value, sequences) and len(saved) == len(value):
        return nest.rebuild(saved, list(map(_like, saved, value)))
    return value


def python_signature(parameters: Parameters, others: Sequence[str] = ()) -> inspect.Signature:
    """For `inspect`, and for saving the function again."""
    kind, defaults = inspect.Parameter, parameters.defaults
    keywords = dict.fromkeys([*parameters.keyword_only, *others])
    groups = {
        kind.POSITIONAL_OR_KEYWORD: parameters.positional,
        kind.VAR_POSITIONAL: [parameters.varargs],
        kind.KEYWORD_ONLY: [x for x in keywords if x not in parameters.positional],
        kind.VAR_KEYWORD: [parameters.varkw],
    }
    try:
        return inspect.Signature(
            [
                kind(name, way, default=defaults.get(name, kind.empty))
                for way, names in groups.items()
                for name in filter(None, names)
            ]
        )
    except ValueError:
        return inspect.signature(lambda *args, **kwargs: None)


class LoadedFunction(ConcreteFunction):
    """`body` takes the flat tensors of the arguments, and gives the structured results.

    `outputs` and `variables` describe it without a trace, which may need ops that are absent.
    """

    _signature: SavedSignature

    def __init__(
        self,
        signature: SavedSignature,
        body: Callable[[list[Tensor]], Any],
        outputs: Callable[[], Any] | None = None,
        variables: Sequence[Variable] | None = None,
        jit_compile: bool | None = None,
    ) -> None:
        self._signature = signature
        self._structured_inputs = signature.saved.split()
        self._call_type, self._leaves = describe_call(signature.saved)
        self._guards = ()
        self._calls = 0
        self._body = body
        self._outputs = outputs
        self._variables = variables
        self._compiler = Compiler(jit_compile)
        self._lock = new_lock()
        self._replica_traces: dict[tuple[Any, int], ConcreteFunction] = {}

    def __getattr__(self, name: str) -> Any:
        if name not in _TRACED:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        with self._lock:
            if name not in vars(self):
                traced = self._trace_as(None)
                vars(self).update({key: vars(traced)[key] for key in _TRACED})
        return vars(self)[name]

    def _trace_as(self, role: Any) -> ConcreteFunction:
        signature = self._signature
        described = signature.saved, self._call_type, self._leaves
        with roles.switch_role(role), switch_context(None):
            return ConcreteFunction(
                self._run_body, signature, *described, self._compiler, lambda: None
            )

    def _call(self, leaves: Sequence[Any]) -> Any:
        """A trace captures one copy of a strategy's variable, so later replicas need their own."""
        role = roles.thread.role
        if role is None or not role.place:
            return super()._call(leaves)
        key = role.extended, role.place
        with self._lock:
            if key not in self._replica_traces:
                self._replica_traces[key] = self._trace_as(role)
        return self._replica_traces[key]._call(leaves)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().__call__(*args, **kwargs)
        except _OtherShapesError as error:
            return self._for_any_shapes(*error.leaves)

    @functools.cached_property
    def _for_any_shapes(self) -> "LoadedFunction":
        """As in TensorFlow, a graph exported for one batch size may be tried on another."""
        specs = [TensorSpec(None, spec.dtype) for spec in self._leaves]
        return LoadedFunction(SavedSignature(self.name, Parameters(), specs, {}), self._body)

    def _run_body(self, /, *args: Any, **kwargs: Any) -> Any:
        leaves = nest.flatten((args, kwargs), expand_composites=True)
        return self._body([_as_input(x) for x in leaves if isinstance(x, TensorLike)])

    @property
    def structured_outputs(self) -> Any:
        return super().structured_outputs if self._outputs is None else self._outputs()

    @property
    def variables(self) -> tuple[Variable, ...]:
        return super().variables if self._variables is None else tuple(self._variables)

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    def __repr__(self) -> str:
        return f"<ConcreteFunction {self.name}({', '.join(self._signature.names(None))})>"


def _as_input(x: Any) -> Tensor:
    return x._accessed().handle if isinstance(x, Variable) else x


class RestoredFunction(Function):
    """A `tf.function` without its Python code: it has only the traces that were saved."""

    def __init__(
        self,
        name: str,
        parameters: Parameters,
        traces: Callable[[], list[LoadedFunction]],
        input_signature: Callable[[], Any],
    ) -> None:
        def restored(*args: Any, **kwargs: Any) -> Any:
            trace, leaves = _matching(name, traces(), args, kwargs)
            return trace._call(leaves)

        restored.__name__ = name
        restored.__signature__ = python_signature(parameters)  # type: ignore[attr-defined]
        super().__init__(restored, _Options(None, None, False, autograph=False))
        self._traces = traces
        self._input_signature = input_signature

    @property
    def concrete_functions(self) -> list[LoadedFunction]:
        return self._traces()

    def _list_all_concrete_functions(self) -> list[ConcreteFunction]:
        return list(self._traces())

    @property
    def input_signature(self) -> Sequence[Any] | None:
        return self._input_signature()

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        if not args and not kwargs:
            args = tuple(self.input_signature or ())
        return self._matching(args, kwargs)[0]

    def pretty_printed_concrete_signatures(self, verbose: bool = True) -> str:
        return "\n\n".join(x.pretty_printed_signature(verbose) for x in self.concrete_functions)

    def _matching(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        try:
            return _matching(self._signature.name, self.concrete_functions, args, kwargs)
        except ValueError as error:
            if self.input_signature is None:
                raise
            raise TypeError(str(error)) from None

    def _call(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        trace, leaves = self._matching(args, kwargs)
        refuse_specs(self._signature, leaves)
        result = trace._call(leaves)
        if guard := trace._make_guard(args, kwargs):
            self._cache.guards = (guard, *self._cache.guards)[:GUARDS_KEPT]
        return result


def _matching(
    name: str, traces: Sequence[LoadedFunction], args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> tuple[LoadedFunction, list[Any]]:
    """The first trace that takes the arguments as they are, or else after a conversion."""
    fitting, reasons = [], []
    for trace in traces:
        try:
            arguments = trace._signature.bind(args, kwargs)
            leaves = trace._signature.conform(arguments, trace._call_type)
        except TypeError as error:
            reasons.append(f"\n  {str(error).partition('failed: ')[2]}")
            continue
        given = set(map(id, nest.flatten(arguments.values, expand_composites=True)))
        if given.issuperset(map(id, leaves)):
            return trace, leaves
        fitting.append((trace, leaves))
    if not fitting:
        raise ValueError(
            f"Could not find matching concrete function to call loaded from the SavedModel. {name} "
            f"was saved with {len(traces)} traces.{''.join(reasons)}"
        )
    return fitting[0]


def packed(structure: Any, outputs: Sequence[Any]) -> Any:
    """The structure with the outputs in place of its specs. What is None stays so."""
    leaves = nest.flatten(structure, expand_composites=True)
    if sum(x is not None for x in leaves) > len(outputs):
        raise ValueError(f"The function has {len(outputs)} outputs, too few for {structure}")
    rest = iter(outputs)
    flat = [None if x is None else next(rest) for x in leaves]
    return nest.pack_sequence_as(structure, flat, expand_composites=True)
