"""TensorFlow's recorded answers: how a result is written down, stored and compared.

A result becomes JSON. What JSON lacks is a one-entry object whose key says what it is:
`{"Tensor float32[2]": [1.0, 2.0]}`, `{"tuple": [...]}`, `{"raises": "ValueError"}`.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np

# An element may be off by this much times (its own size + the size of its neighbours, up to 1).
# Every other dtype must be equal.
TOLERANCES = {
    "bfloat16": 2e-2,
    "float16": 3e-3,
    "float32": 5e-6,
    "complex64": 5e-6,
    "float64": 1e-13,
    "complex128": 1e-13,
}

_MOST_ELEMENTS = 2048
_ARRAY_TAG = re.compile(r"\w+ (\w+)\[[\d,]*\]")


class Raises(NamedTuple):
    """Stands for an error of the class with this name."""

    name: str


def numpy_dtype(name):
    return np.dtype({"bfloat16": ml_dtypes.bfloat16, "string": object}.get(name, name))


def dtype_name(array):
    return "string" if array.dtype.kind in "OSU" else array.dtype.name


def error_class(tf, error):
    """The name of the nearest class that a user can catch: a built-in or one of `tf.errors`."""
    return next(
        base.__name__
        for base in type(error).__mro__
        if base.__module__ == "builtins" or getattr(tf.errors, base.__name__, None) is base
    )


def encode(tf, value, arrays_as="ndarray"):
    """`value` as JSON data."""

    def each(items):
        return [encode(tf, item, arrays_as) for item in items]

    if isinstance(value, np.ndarray):
        return _encode_array(arrays_as, value)
    if isinstance(value, np.generic):
        return _encode_array("scalar" if arrays_as == "ndarray" else arrays_as, np.asarray(value))
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Raises):
        return {"raises": value.name}
    if isinstance(value, BaseException):
        return {"raises": error_class(tf, value)}
    if isinstance(value, bytes | complex):
        return {type(value).__name__: repr(value)}
    if isinstance(value, list):
        return each(value)
    if isinstance(value, tuple):
        return {type(value).__name__: each(value)}
    if isinstance(value, Mapping):
        return {type(value).__name__: [each(pair) for pair in value.items()]}
    if isinstance(value, tf.DType | tf.TensorShape):
        return {"repr": repr(value)}
    if hasattr(value, "numpy"):
        array = np.asarray(value.numpy(), numpy_dtype(value.dtype.name))
        kind = "Tensor" if isinstance(value, tf.Tensor) else "Variable"
        return _encode_array(kind, array)
    raise TypeError(f"Cannot write down a {type(value).__name__}; return its repr or its fields")


def _encode_array(kind, array):
    if array.size > _MOST_ELEMENTS:
        raise ValueError(f"A result of shape {array.shape} is too large to keep; return a part")
    name = dtype_name(array)
    flat = array.ravel()
    if array.dtype.kind == "c":
        flat = flat.view(flat.real.dtype)
    if name == "string":
        elements = [x.decode("latin-1") if isinstance(x, bytes) else repr(x) for x in flat.tolist()]
    elif name in TOLERANCES:
        # `str` gives the fewest digits that tell the number from its neighbours.
        elements = [float(x) if name == "bfloat16" else float(str(x)) for x in flat]
    else:
        elements = flat.tolist()
    return {f"{kind} {name}[{','.join(map(str, array.shape))}]": elements}


def mismatch(got, expected, *, exact=False, scale=None, where=""):
    """Says where two encoded results differ, or gives None if they agree.

    `exact` allows no rounding and tells -0.0 from 0.0. `scale` is the size of the terms that
    made the result, for results that may be what is left after those cancel.
    """
    parts = None
    if type(got) is type(expected) is list and len(got) == len(expected):
        parts = zip(map(_label, range(len(got)), expected), got, expected, strict=True)
    elif type(got) is type(expected) is dict and got.keys() == expected.keys():
        parts = [("", got[tag], expected[tag]) for tag in expected]
        array = _ARRAY_TAG.fullmatch(next(iter(expected)))
        if array:
            parts = None
            if not exact and array[1] in TOLERANCES:
                (ours,), (theirs,) = got.values(), expected.values()
                if _close(ours, theirs, array[1], scale):
                    return None
    if parts is None:
        if json.dumps(got) == json.dumps(expected):
            return None
        return f"{where}\n       got {got}\n  expected {expected}"
    found = (mismatch(a, b, exact=exact, scale=scale, where=where + at) for at, a, b in parts)
    return "\n".join(filter(None, found)) or None


def _label(index, item):
    is_entry = type(item) is list and len(item) == 2 and type(item[0]) is str
    return f"[{item[0]!r}]" if is_entry else f"[{index}]"


def _close(got, expected, dtype, scale):
    got, expected = np.array(got, float), np.array(expected, float)
    finite = np.isfinite(expected)
    if not np.array_equal(got[~finite], expected[~finite], equal_nan=True):
        return False
    sizes = np.abs(expected[finite])
    if scale is None:
        scale = min(1.0, sizes.max(initial=0.0))
    errors = np.abs(got[finite] - expected[finite])
    return bool(np.all(errors <= TOLERANCES[dtype] * (sizes + scale)))


def path_for(module):
    """A module's answers lie beside it."""
    return Path(module.__file__).with_suffix(".json")


def load(module):
    path = path_for(module)
    return json.loads(path.read_text()) if path.exists() else {}


def save(module, answers):
    """One line for each answer, so that a diff shows which changed."""
    lines = [
        f"{json.dumps(key)}: {json.dumps(answer, separators=(',', ':'))}"
        for key, answer in answers.items()
    ]
    path_for(module).write_text("{\n" + ",\n".join(lines) + "\n}\n")
