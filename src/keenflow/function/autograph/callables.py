"""Which callables are converted, and the public ways to ask for it or to forbid it."""

import ast
import contextvars
import functools
import sys
from collections.abc import Callable
from types import CellType, FunctionType, MethodType
from typing import Any

from keenflow.core.state import local
from keenflow.function.autograph import compiling
from keenflow.function.autograph.options import Options
from keenflow.function.autograph.source import Source

_LIBRARIES = sys.stdlib_module_names | {
    *("keenflow", "tensorflow", "keras", "numpy", "scipy", "ml_dtypes", "pandas", "matplotlib"),
    *("PIL", "absl", "google", "malt", "mock", "wrapt", "pytest", "_pytest"),
}
_NOTE = "in user code:"
# How callbacks are converted, or None where they are not.
_current = contextvars.ContextVar[Options | None]("autograph", default=None)


def convert(python_function: Callable[..., Any], options: Any = None) -> Callable[..., Any]:
    """What a trace calls in place of a function. `options` is None, a `Feature`, or several."""
    return _entry(python_function, Options.of(options))


def callback(function: Callable[..., Any]) -> Callable[..., Any]:
    """A user's function that keenflow is about to call, converted if the caller's code is."""
    options = _current.get()
    if options is None or local.state.context is None:
        return function
    converted: Callable[..., Any] = _converted(function, options)
    return converted


def _entry(function: Callable[..., Any], options: Options) -> Callable[..., Any]:
    def converted(*args: Any, **kwargs: Any) -> Any:
        token = _current.set(options if options.recursive else None)
        try:
            return _converted(function, options)(*args, **kwargs)
        except Exception as error:
            _point_at_user(error)
            raise
        finally:
            _current.reset(token)

    return converted


def _is_library(namespace: dict[str, Any]) -> bool:
    return str(namespace.get("__name__")).partition(".")[0] in _LIBRARIES


def _converted(callee: Any, options: Options) -> Any:
    # Exact types, since a proxy may claim the class of the function that it wraps.
    kind = type(callee)
    if kind is FunctionType:
        if not _is_library(callee.__globals__):
            return compiling.convert_function(callee, options, _converted)
        return _around_converted(callee, options) if "__wrapped__" in vars(callee) else callee
    if kind is MethodType:
        function = _converted(callee.__func__, options)
        return callee if function is callee.__func__ else MethodType(function, callee.__self__)
    if kind is functools.partial:
        return functools.partial(_converted(callee.func, options), *callee.args, **callee.keywords)
    method = next((vars(x)["__call__"] for x in kind.__mro__ if "__call__" in vars(x)), None)
    if type(method) is FunctionType and not isinstance(callee, type):
        return _converted(MethodType(method, callee), options)
    return callee


def _around_converted(wrapper: Any, options: Options) -> Any:
    """A library's decorator is left alone, but the user's function in its closure is not."""
    inner = wrapper.__wrapped__
    if vars(wrapper).get("_unconverted") is inner:
        return wrapper
    converted = _converted(inner, options)
    if converted is inner:
        return wrapper
    if type(converted) is FunctionType:
        functools.update_wrapper(converted, inner)
    given = CellType(inner)
    cells = [CellType(converted) if _same(x, given) else x for x in wrapper.__closure__ or ()]
    return compiling.with_cells(wrapper, wrapper.__code__, cells)


def _same(cell: CellType, other: CellType) -> bool:
    try:
        return cell.cell_contents is other.cell_contents
    except ValueError:
        return False


def _point_at_user(error: Exception) -> None:
    """The traceback ends deep in keenflow, so the user's last line is said again below it."""
    import traceback  # Not needed at start-up.

    frames = [x for x in traceback.walk_tb(error.__traceback__) if not _is_library(x[0].f_globals)]
    if frames and not any(str(x).startswith(_NOTE) for x in getattr(error, "__notes__", ())):
        (last,) = traceback.StackSummary.extract(iter(frames[-1:]))
        error.add_note(f'{_NOTE}\n  File "{last.filename}", line {last.lineno}\n    {last.line}')


def do_not_convert(func: Any = None) -> Any:
    """A decorator that leaves a function, and all that it calls, as Python."""
    if func is None:
        return do_not_convert

    @functools.wraps(func)
    def unconverted(*args: Any, **kwargs: Any) -> Any:
        token = _current.set(None)
        try:
            return func(*args, **kwargs)
        finally:
            _current.reset(token)

    vars(unconverted)["_unconverted"] = func
    return unconverted


def _function_of(entity: Any) -> FunctionType:
    function = getattr(entity, "__func__", entity)
    if not isinstance(function, FunctionType):
        raise ValueError(
            f"Only a Python function can be converted, not {entity!r}. Of a tf.function, pass "
            "its `python_function`."
        )
    return function


def to_graph(
    entity: Any, recursive: bool = True, experimental_optional_features: Any = None
) -> Callable[..., Any]:
    """The function, converted. That of a method takes the instance as its first argument."""
    function = _function_of(entity)
    options = Options.of(experimental_optional_features, recursive)
    converted = functools.wraps(function)(_entry(function, options))
    vars(converted)["_unconverted"] = function
    return converted


def to_code(entity: Any, recursive: bool = True, experimental_optional_features: Any = None) -> str:
    """The source of the converted function."""
    function = _function_of(entity)
    options = Options.of(experimental_optional_features, recursive)
    tree = compiling.converted_tree(Source(function.__code__, function.__globals__), options)
    if tree is None:
        raise ValueError(
            f"{function.__qualname__} cannot be converted: it has no source, is a generator, "
            "uses eval, exec or locals, or jumps out of a `finally`."
        )
    return ast.unparse(tree) + "\n"


def set_verbosity(level: int, alsologtostdout: bool = False) -> None:
    """From 1 on, each conversion is reported on standard error; from 2 on, with its code."""
    compiling.verbosity = level
    compiling.echoes = alsologtostdout


def trace(*args: Any) -> None:
    """Prints while a function is traced, and not when it runs."""
    print(*args)
