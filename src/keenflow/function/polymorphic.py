"""`tf.function`: a Python function that is traced once for each type of call."""

import copy
import functools
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from types import MethodType
from typing import Any, NamedTuple

from keenflow.core.locks import new_lock
from keenflow.core.pickling import by_name_or
from keenflow.core.state import local
from keenflow.function import modes
from keenflow.function.cache import TraceCache
from keenflow.function.compiling import Compiler
from keenflow.function.concrete import ConcreteFunction, refuse_specs
from keenflow.function.guards import MISS
from keenflow.function.methods import BoundFunction
from keenflow.function.signature import (
    Arguments,
    CallType,
    Signature,
    check_input_signature,
    describe_call,
)

__all__ = ["function"]

# Those of TensorFlow's function attributes that cannot change a result.
_HINTS = (
    "api_implements",
    "api_preferred_device",
    "go_backwards",
    "time_major",
    "runtime_constant_optimization",
    "_implements",
    "_noinline",
)


class _Options(NamedTuple):
    input_signature: Sequence[Any] | None
    jit_compile: bool | None
    reduce_retracing: bool
    autograph: bool = True
    autograph_options: Any = None


def function(
    func: Callable[..., Any] | None = None,
    input_signature: Sequence[Any] | None = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    experimental_implements: str | None = None,
    experimental_autograph_options: Any = None,
    experimental_attributes: Mapping[str, Any] | None = None,
    experimental_relax_shapes: bool | None = None,
    experimental_compile: bool | None = None,
    experimental_follow_type_hints: bool | None = None,
) -> Any:
    """Makes `func` run as a graph, which is compiled once it has proved to be called again.

    `jit_compile=True` compiles at the first call. With `autograph`, Python's control flow on
    tensors becomes the graph's. `experimental_implements` and `experimental_attributes` allow an
    optimiser to swap the function for an equal one; keenflow always runs the one that was called.
    `experimental_follow_type_hints` has no effect in TensorFlow either.
    """
    for attribute in experimental_attributes or ():
        if attribute not in _HINTS:
            raise ValueError(f"tf.function takes the attributes {_HINTS}, but not {attribute!r}.")
    if input_signature is not None:
        check_input_signature(input_signature)
    options = _Options(
        None if input_signature is None else tuple(input_signature),
        experimental_compile if jit_compile is None else jit_compile,
        bool(reduce_retracing or experimental_relax_shapes),
        bool(autograph),
        experimental_autograph_options,
    )
    if func is None:
        return lambda func: Function(func, options)
    return Function(func, options)


class Function:
    """What `tf.function` returns. As a method, it keeps separate traces for each instance."""

    def __init__(
        self,
        python_function: Callable[..., Any],
        options: _Options,
        instance: "weakref.ref[Any] | None" = None,
    ) -> None:
        if not callable(python_function):
            raise TypeError(f"tf.function needs a callable, but got {python_function!r}.")
        # As in TensorFlow, `tf.function(module).weights` is the module's attribute of this moment.
        attributes = getattr(python_function, "__dict__", {}).items()
        vars(self).update((name, x) for name, x in attributes if not hasattr(Function, name))
        functools.update_wrapper(self, python_function, updated=())
        self._python_function = python_function
        self._options = options
        self._instance = instance
        name = getattr(python_function, "__name__", type(python_function).__name__)
        # A decorator may take other arguments than what it wraps, so look behind it only if an
        # input_signature must be matched to names.
        self._signature = Signature(self.python_function, name, options.input_signature is not None)
        self._cache = TraceCache()
        self._compiler = Compiler(options.jit_compile)
        self._methods: dict[int, Function] = {}
        self._lock = new_lock()
        self._in_progress: set[tuple[threading.Thread, CallType]] = set()
        self._trace_count = 0
        self._has_traced = False
        if options.input_signature is not None and not _is_defined_in_class(python_function):
            self._signature.bind_specs(options.input_signature)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        state = local.state
        if state.plain and state.watcher is None and modes.tracing_enabled:
            for guard in self._cache.guards:
                result = guard(args, kwargs)
                if result is not MISS:
                    return result
        return self._call(args, kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        method = BoundFunction()
        try:
            method._function = self._methods[id(instance)]
        except KeyError:
            if not type(instance).__weakrefoffset__:
                return MethodType(self, instance)
            method._function = self._add_method(instance)
        method.__self__ = instance
        return method

    @property
    def python_function(self) -> Callable[..., Any]:
        if self._instance is None:
            return self._python_function
        return MethodType(self._python_function, self._instance())

    @property
    def input_signature(self) -> Sequence[Any] | None:
        return self._options.input_signature

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The trace for these arguments, among which a `TensorSpec` may stand for a tensor."""
        if self.input_signature is not None and not args and not kwargs:
            args = tuple(self.input_signature)
        return self._find(*self._describe(args, kwargs))

    def experimental_get_tracing_count(self) -> int:
        return self._trace_count

    def pretty_printed_concrete_signatures(self, verbose: bool = True) -> str:
        return "\n\n".join(x.pretty_printed_signature(verbose) for x in self._cache.traces())

    def experimental_get_compiler_ir(self, /, *args: Any, **kwargs: Any) -> Callable[..., str]:
        """A function from a `stage` to the code for these arguments.

        The stages are "graph", "llvm", "asm", "cuda" and "stablehlo".
        """
        if self.input_signature is not None and not args and not kwargs:
            args = tuple(self.input_signature)
        arguments, call_type, leaves = self._describe(args, kwargs)
        return self._find(arguments, call_type, leaves)._compiler_ir(leaves)

    def __repr__(self) -> str:
        return f"<tf.function {self._signature.name}>"

    def __deepcopy__(self, memo: Any) -> "Function":
        """The same function with no traces, which would refer to the original's variables."""
        return Function(copy.deepcopy(self._python_function, memo), self._options)

    def __reduce__(self) -> Any:
        return by_name_or(self, (Function, (self._python_function, self._options)))

    def _decorate(self, decorator: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None:
        """Wraps the Python function in place. Libraries of modules call this, by this name."""
        if self._has_traced:
            raise ValueError("Functions cannot be decorated after they have been traced.")
        self._python_function = decorator(self._python_function)
        self._methods.clear()
        behind = self._options.input_signature is not None
        self._signature = Signature(self.python_function, self._signature.name, behind)

    def _list_all_concrete_functions(self) -> list[ConcreteFunction]:
        """The traces that a SavedModel holds. Keras asks for them by this name, and the next."""
        if self.input_signature is not None:
            return [self.get_concrete_function()]
        return list(self._cache.traces())

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        traces = () if save_type == "checkpoint" else self._list_all_concrete_functions()
        return {f"trace_{place}": trace for place, trace in enumerate(traces)}

    def _add_method(self, instance: Any) -> "Function":
        key = id(instance)
        forget = functools.partial(_forget_method, weakref.ref(self), key)
        made = Function(self._python_function, self._options, weakref.ref(instance, forget))
        made._signature.name = self._signature.name
        return self._methods.setdefault(key, made)

    def _call(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        if not modes.tracing_enabled:
            return self.python_function(*args, **kwargs)
        arguments, call_type, leaves = self._describe(args, kwargs)
        refuse_specs(self._signature, leaves)
        trace = self._find(arguments, call_type, leaves)
        result = trace._call(leaves)
        self._cache.add_guard(trace, args, kwargs)
        return result

    @functools.cached_property
    def _declared(self) -> tuple[Arguments, CallType]:
        """The one type of call that the input_signature allows."""
        arguments = self._signature.bind_specs(self.input_signature or ())
        return arguments, describe_call(arguments)[0]

    def _describe(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> tuple[Arguments, CallType, list[Any]]:
        if self._options.input_signature is None:
            arguments = self._signature.bind(args, kwargs)
            return arguments, *describe_call(arguments)
        declared, call_type = self._declared
        leaves = self._signature.conform(self._signature.bind(args, kwargs), call_type)
        return declared, call_type, leaves

    def _find(
        self, arguments: Arguments, call_type: CallType, leaves: Sequence[Any]
    ) -> ConcreteFunction:
        trace = self._cache.find(call_type)
        if trace is not None:
            return trace
        with self._lock:
            trace = self._cache.find(call_type)
            if trace is None:
                if self._options.reduce_retracing:
                    call_type = self._cache.relax(call_type)
                trace = self._trace(arguments, call_type, leaves)
                # One that uses the tensors of an enclosing trace is of no use after it.
                if not trace._captures_traced:
                    self._cache.add(trace)
            return trace

    def _trace(
        self, arguments: Arguments, call_type: CallType, leaves: Sequence[Any]
    ) -> ConcreteFunction:
        name = self._signature.name
        # With its thread, since a forked child inherits the traces that other threads had begun.
        begun = threading.current_thread(), call_type
        if begun in self._in_progress:
            raise RecursionError(
                f"The tf.function {name} calls itself with arguments of the same types, so its "
                "trace would never end. Recursion may depend only on Python values and shapes."
            )
        created = []
        body = self.python_function
        if self._options.autograph:
            from keenflow.function import autograph  # Not needed at start-up.

            body = autograph.convert(body, self._options.autograph_options)

        def refuse_variable() -> None:
            raise ValueError(
                f"The tf.function {name} may create variables only on its first call. Create each "
                "tf.Variable once and keep it, or create it outside the function."
            )

        def trace(on_variable: Callable[[], None]) -> ConcreteFunction:
            self._trace_count += 1
            return ConcreteFunction(
                body,
                self._signature,
                arguments,
                call_type,
                leaves,
                self._compiler,
                on_variable,
            )

        try:
            self._in_progress.add(begun)
            traced = trace(refuse_variable if self._has_traced else lambda: created.append(True))
            # Tracing again proves that the variables were kept, and leaves their set-up out.
            if created:
                traced = trace(refuse_variable)
        finally:
            self._in_progress.discard(begun)
        self._has_traced = True
        return traced


def _is_defined_in_class(python_function: Callable[..., Any]) -> bool:
    scope = getattr(python_function, "__qualname__", "").rpartition(".")[0]
    return bool(scope) and not scope.endswith("<locals>")


def _forget_method(owner: "weakref.ref[Function]", key: int, dead: object) -> None:
    function = owner()
    if function is not None:
        function._methods.pop(key, None)
