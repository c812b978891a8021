"""`tf.custom_gradient`, and the decorators that are built like it."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import MethodType
from typing import Any

from keenflow.autodiff.overrides import override
from keenflow.autodiff.recording import Recording, with_tape, without_tape
from keenflow.autodiff.registry import counted_gradients
from keenflow.autodiff.tape import GradientTape
from keenflow.core import dtypes, nest
from keenflow.core.convert import to_tensor
from keenflow.core.pickling import by_name_or
from keenflow.core.state import changed, local
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.ops.arithmetic import negative
from keenflow.ops.movement import identity


class _Reads(Recording):
    """A tape that tracks nothing, and only hears which trainable variables are read."""

    __slots__ = ()

    def watch(self, tensor: Tensor) -> None:
        pass


@contextmanager
def _variables_read(arguments: Sequence[Any]) -> Iterator[list[Any]]:
    """A list that ends up with the variables that the block reads, but for those in `arguments`."""
    state, reads = local.state, _Reads(watches_variables=True)
    found: list[Any] = []
    state.watcher = with_tape(state.watcher, reads)
    try:
        yield found
    finally:
        state.watcher = without_tape(state.watcher, reads)
    passed = set(map(id, arguments))
    found += [variable for key, variable in reads.variables.items() if key not in passed]
    found.sort(key=lambda variable: variable._serial)


def _name_of(f: Any) -> str:
    return getattr(f, "__name__", type(f).__name__)


def _with_gradient(
    name: str, result: Any, sources: Sequence[Any], gradients: Callable[..., Sequence[Any]]
) -> Any:
    """`result`, whose gradient for each of `sources` is given by `gradients(*upstream)`."""
    results = [to_tensor(y) for y in nest.flatten(result)]
    if any(y._dtype is dtypes.resource for y in results):
        raise TypeError(f"{name} cannot have a gradient of its own, since it returns a handle.")
    tensors = {place: x for place, x in enumerate(sources) if isinstance(x, TensorLike)}
    hints = {place: x._dtype for place, x in tensors.items()}

    def backward(upstream: Sequence[Tensor], reads: Sequence[Tensor]) -> list[Tensor | None]:
        found = gradients(*upstream)
        return [
            None if found[place] is None else to_tensor(found[place], hint=dtype)
            for place, dtype in hints.items()
        ]

    inputs = [x._identity() for x in tensors.values()]
    return nest.pack_sequence_as(result, override(name, backward, inputs, results))


def custom_gradient(f: Callable[..., Any] | None = None) -> Any:
    """Decorates a function that returns its result and the function that is its gradient.

    That one gets a gradient for each leaf of the result, and returns one for each leaf of the
    positional arguments. If trainable variables were read, it also gets them as `variables`, and
    returns a pair: the gradients of the arguments, and those of the variables.
    """
    return custom_gradient if f is None else _CustomGradient(f)


class _CustomGradient:
    def __init__(self, f: Callable[..., Any]) -> None:
        if not callable(f):
            raise TypeError(f"tf.custom_gradient decorates a function, not {f!r}.")
        functools.update_wrapper(self, f, updated=())
        self._f = f

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """Bound first, so that `self` is not among the arguments that need a gradient."""
        return self if instance is None else _CustomGradient(MethodType(self._f, instance))

    def __reduce__(self) -> Any:
        return by_name_or(self, (_CustomGradient, (self._f,)))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        name, leaves = _name_of(self._f), nest.flatten(args)
        with _variables_read([*leaves, *nest.flatten(kwargs)]) as variables:
            returned = self._f(*args, **kwargs)
        if not (isinstance(returned, tuple | list) and len(returned) == 2):
            raise TypeError(f"{name} must return a pair: its result, and its gradient function.")
        result, gradient = returned
        if variables and not _takes_variables(gradient):
            raise TypeError(
                f"{name} reads the variables {[variable.name for variable in variables]}, so its "
                "gradient function must take the keyword argument `variables`."
            )
        count = len(leaves)

        def gradients(*upstream: Tensor) -> list[Any]:
            if not variables:
                return counted_gradients(name, gradient(*upstream), count)
            of_arguments, of_variables = gradient(*upstream, variables=list(variables))
            return [
                *counted_gradients(name, of_arguments, count),
                *counted_gradients(name, of_variables, len(variables), "variable"),
            ]

        return _with_gradient(name, result, [*leaves, *variables], gradients)


def _takes_variables(function: Callable[..., Any]) -> bool:
    parameters = inspect.signature(function, follow_wrapped=False).parameters
    return "variables" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def grad_pass_through(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, with the gradient of the identity. The variables that it reads get none."""

    @functools.wraps(f, updated=())
    def passing(*args: Any, **kwargs: Any) -> Any:
        name, leaves = _name_of(f), nest.flatten(args)
        count = len(leaves)
        return _with_gradient(
            name, f(*args, **kwargs), leaves, lambda *given: counted_gradients(name, given, count)
        )

    return passing


def recompute_grad(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, of which tapes keep only the arguments. It runs again when its gradient is taken."""

    @functools.wraps(f, updated=())
    def recomputing(*args: Any, **kwargs: Any) -> Any:
        arguments = (args, kwargs)
        leaves = nest.flatten(arguments)
        with changed(watcher=None), _variables_read(leaves) as variables:
            result = nest.map_structure(to_tensor, f(*args, **kwargs))
        passed = {id(x): x for x in leaves if isinstance(x, TensorLike)}
        sources: list[Any] = [*passed.values(), *variables]
        for source in sources:
            if not isinstance(source, Tensor):
                source._accessed()

        def gradients(*upstream: Tensor) -> Any:
            fresh = {id(x): _anew(x) if isinstance(x, Tensor) else x for x in sources}
            again, keywords = nest.map_structure(lambda x: fresh.get(id(x), x), arguments)
            watched = list(fresh.values())
            with GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(watched)
                outputs = [to_tensor(y) for y in nest.flatten(f(*again, **keywords))]
            return tape.gradient(outputs, watched, list(upstream), "zero")

        return _with_gradient(_name_of(f), result, sources, gradients)

    return recomputing


def _anew(x: Tensor) -> Tensor:
    """An equal tensor that no compiler takes for `x`, which would merge the two runs into one.

    Negating twice is exact, and neither the passes nor the compiler use algebra.
    """
    is_traced = local.state.context is not None
    return negative(negative(x)) if is_traced and x._dtype in dtypes.INEXACT else identity(x)
