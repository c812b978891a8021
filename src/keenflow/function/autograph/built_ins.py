"""Python's built-in functions, extended to tensors.

Another type extends one by a method such as `_staged_enumerate(*args, **kwargs)`, which gets all
the arguments of the call, and is called only in a trace.
"""

import builtins
import functools
import importlib
from collections.abc import Callable
from typing import Any

from keenflow.core import dtypes
from keenflow.core.state import local
from keenflow.core.tensor import TensorLike


class TensorRows:
    """An iterator over tensors, which a `for` can stage."""


def _api() -> Any:
    return importlib.import_module("keenflow")


def _zipped(*arguments: Any) -> Any:
    from keenflow.function.autograph.iteration import Zipped

    return Zipped(*arguments)


def _has_rows(value: Any) -> bool:
    return isinstance(value, TensorLike | TensorRows)


def _len(x: Any) -> Any:
    if x._shape == ():
        raise ValueError(f"len needs a tensor of rank 1 or more, not {x!r}.")
    return x._shape[0] if x._shape and x._shape[0] is not None else _api().shape(x)[0]


def _number(dtype: dtypes.DType) -> Callable[..., Any]:
    def convert(x: Any, base: int = 10) -> Any:
        if base != 10:
            raise NotImplementedError(f"A tensor cannot be read as a number in base {base}.")
        if x._dtype is dtypes.string:
            return _api().strings.to_number(x, dtype)
        return _api().cast(x, dtype)

    return convert


def _range(*bounds: Any) -> Any:
    tf = _api()
    if len(bounds) == 3:
        return tf.range(*bounds)
    # Unlike `tf.range`, it is empty if it ends before it starts.
    start, limit = bounds if len(bounds) == 2 else (0, *bounds)
    dtype = next(x._dtype for x in bounds if isinstance(x, TensorLike))
    start = tf.convert_to_tensor(start, dtype_hint=dtype)
    return tf.range(start, tf.maximum(start, limit))


def _extreme(name: str) -> Callable[..., Any]:
    def extreme(*values: Any, **options: Any) -> Any:
        if options:
            raise ValueError(f"{name} of tensors takes no {' or '.join(map(repr, options))}.")
        tf = _api()
        if len(values) == 1:
            if values[0].shape.rank not in (1, None):
                raise ValueError(f"{name} of one tensor needs a vector, not {values[0]!r}.")
            return getattr(tf, f"reduce_{name}")(values[0])
        if any(isinstance(x, TensorLike) and getattr(x, "_shape", None) for x in values):
            raise ValueError(f"{name} of several tensors needs scalars. Use tf.{name}imum.")
        dtype = next(x._dtype for x in values if isinstance(x, TensorLike))
        tensors = [tf.convert_to_tensor(x, dtype_hint=dtype) for x in values]
        return functools.reduce(getattr(tf, f"{name}imum"), tensors)

    return extreme


def _sorted(x: Any, key: Any = None, reverse: bool = False) -> Any:
    tf = _api()
    keys = x if key is None else tf.vectorized_map(key, x)
    if keys.shape.rank not in (1, None):
        raise ValueError(f"sorted needs a vector to sort by, not {keys!r}.")
    return tf.gather(x, tf.argsort(keys, direction="DESCENDING" if reverse else "ASCENDING"))


def _zip(*sources: Any, strict: bool = False) -> Any:
    if strict or not all(map(_has_rows, sources)):
        return zip(*sources, strict=strict)
    return _zipped(sources)


def _enumerate(source: Any, start: Any = 0) -> Any:
    return _zipped([source], start) if _has_rows(source) else enumerate(source, start)


def _print(*values: Any, sep: str = " ", end: str = "\n", file: Any = None, flush: Any = 0) -> None:
    """Python's own `print` of the tensors' values, each time that the function runs."""
    places = [place for place, x in enumerate(values) if isinstance(x, TensorLike)]

    def show(*arrays: Any) -> None:
        given = dict(zip(places, arrays, strict=True))
        shown = [given.get(place, x) for place, x in enumerate(values)]
        texts = [x.decode(errors="replace") if isinstance(x, bytes) else x for x in shown]
        print(*texts, sep=sep, end=end, file=file, flush=True)

    _api().numpy_function(show, [values[place] for place in places], [])


def _extended(name: str, on_tensors: Callable[..., Any] | None = None) -> Callable[..., Any]:
    original, hook = getattr(builtins, name), f"_staged_{name}"
    kinds = (TensorLike, TensorRows) if name in ("zip", "enumerate") else TensorLike

    def extended(*args: Any, **kwargs: Any) -> Any:
        if local.state.context is not None:
            for argument in args:
                if hasattr(type(argument), hook):
                    return getattr(type(argument), hook)(*args, **kwargs)
                if on_tensors is not None and isinstance(argument, kinds):
                    return on_tensors(*args, **kwargs)
        return original(*args, **kwargs)

    return extended


_ON_TENSORS = {
    "len": _len,
    "range": _range,
    "int": _number(dtypes.int32),
    "float": _number(dtypes.float32),
    "min": _extreme("min"),
    "max": _extreme("max"),
    "sorted": _sorted,
    "zip": _zip,
    "enumerate": _enumerate,
} | dict.fromkeys(["all", "any", "filter", "map", "next"])

# By identity, since a callee need not be hashable.
EXTENDED = {id(getattr(builtins, name)): _extended(name, x) for name, x in _ON_TENSORS.items()}
staged_print = _extended("print", _print)
