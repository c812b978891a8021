"""Tells how two values differ: tensors, arrays, numbers, or structures of those."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from keenflow.core import dtypes, nest
from keenflow.core.tensor import Array, TensorLike

_SHOWN = 8


def evaluated(value: Any) -> Any:
    """The structure with NumPy values in place of tensors, variables and callables."""
    if callable(value) and not isinstance(value, TensorLike):
        value = value()
    return nest.map_structure(_numpy, value, expand_composites=True)


def _numpy(leaf: Any) -> Any:
    return leaf.numpy() if hasattr(leaf, "numpy") else leaf


def as_array(value: Any) -> Array:
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, list | tuple):
        value = nest.map_structure(_numpy, value)
    array = np.asarray(_numpy(value))
    is_bfloat16 = array.dtype.kind == "V" and dtypes.from_numpy(array.dtype) is dtypes.bfloat16
    return array.astype(np.float32) if is_bfloat16 else array


def pairs(a: Any, b: Any, path: str = "") -> Iterator[tuple[str, Array, Array]]:
    """The corresponding arrays of two structures. Raises AssertionError if those differ."""
    a, b = [x._asdict() if hasattr(x, "_asdict") else x for x in (a, b)]
    if isinstance(a, Mapping) or isinstance(b, Mapping):
        if not (isinstance(a, Mapping) and isinstance(b, Mapping) and a.keys() == b.keys()):
            raise AssertionError(f"a{path} and b{path} are not dicts with the same keys")
        for key in a:
            yield from pairs(a[key], b[key], f"{path}[{key!r}]")
    elif isinstance(a, list | tuple) and not _is_rectangular(a):
        if len(a) != len(b):
            raise AssertionError(f"a{path} has {len(a)} items, but b{path} has {len(b)}")
        for place, (left, right) in enumerate(zip(a, b, strict=True)):
            yield from pairs(left, right, f"{path}[{place}]")
    else:
        yield path, as_array(a), as_array(b)


def _is_rectangular(value: Any) -> bool:
    try:
        return as_array(value).dtype != object
    except ValueError:
        return False


def equal(a: Array, b: Array) -> Array:
    """Elementwise. NaN equals NaN, and text equals its UTF-8 bytes."""
    a, b = _encoded(a), _encoded(b)
    return np.asarray((a == b) | ((a != a) & (b != b)))


def _encoded(array: Array) -> Array:
    if array.dtype.kind not in "OSU":
        return array
    encode = np.frompyfunc(lambda x: x.encode() if isinstance(x, str) else x, 1, 1)
    return np.asarray(encode(array.astype(object)), object)


def describe(a: Array, b: Array, holds: Array) -> str:
    places = np.argwhere(~holds)
    lines = [f"  at {tuple(x.tolist())}: {a[*x]!s} and {b[*x]!s}" for x in places[:_SHOWN]]
    return "\n".join([f"{len(places)} of {holds.size} elements differ:", *lines])
