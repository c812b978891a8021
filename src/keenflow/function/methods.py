"""What a `tf.function` that is defined in a class becomes on an instance."""

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from keenflow.core.state import local
from keenflow.function import modes
from keenflow.function.concrete import ConcreteFunction
from keenflow.function.guards import MISS

if TYPE_CHECKING:
    from keenflow.function.polymorphic import Function


class BoundFunction:
    """A `Function` of one instance. Like a bound method, it keeps that alive and is not kept."""

    __slots__ = ("__self__", "__weakref__", "_function")

    __self__: Any
    _function: "Function"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # `Function.__call__` again, since passing the call on would cost as much as the rest.
        state = local.state
        if state.plain and state.watcher is None and modes.tracing_enabled:
            for guard in self._function._cache.guards:
                result = guard(args, kwargs)
                if result is not MISS:
                    return result
        return self._function._call(args, kwargs)

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        return self._function.get_concrete_function(*args, **kwargs)

    def experimental_get_compiler_ir(self, /, *args: Any, **kwargs: Any) -> Callable[..., str]:
        return self._function.experimental_get_compiler_ir(*args, **kwargs)

    @property
    def python_function(self) -> Callable[..., Any]:
        return self._function.python_function

    @property
    def input_signature(self) -> Sequence[Any] | None:
        return self._function.input_signature

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.python_function)

    @property
    def __name__(self) -> str:
        return self._function._signature.name

    def experimental_get_tracing_count(self) -> int:
        return self._function.experimental_get_tracing_count()

    def pretty_printed_concrete_signatures(self, verbose: bool = True) -> str:
        return self._function.pretty_printed_concrete_signatures(verbose)

    def _list_all_concrete_functions(self) -> list[ConcreteFunction]:
        return self._function._list_all_concrete_functions()

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        return self._function._trackable_children(save_type)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Programs find the methods that are functions by `isinstance(x, type(tf.function(f)))`."""
        return type(self._function)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.__self__, self.__name__)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BoundFunction) and self._function is other._function

    def __hash__(self) -> int:
        return id(self._function)

    def __repr__(self) -> str:
        return f"<tf.function {self.__name__} of {self.__self__!r}>"
