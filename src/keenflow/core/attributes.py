"""The kinds of an op's attributes, and the one Python form that a value of each kind takes."""

import operator
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from keenflow.core.dtypes import DType, as_dtype
from keenflow.core.errors import invalid
from keenflow.core.tensor_shape import as_shape

REQUIRED: Any = object()
# The kind of an attribute that is keenflow's own. It is passed on as it is, and never stored.
PRIVATE = "private"
MAX_RANK = 254


class Attr(NamedTuple):
    """An attribute's kind, under TensorFlow's name for it, and its default."""

    kind: str
    default: Any = REQUIRED


_KIND_OF_TYPE = {bool: "bool", int: "int", float: "float", str: "string", DType: "type"}


def kind_of(declared: Any) -> str:
    """The kind that an attribute's declaration shows. A bare tuple is a list of integers."""
    if type(declared) is Attr:
        return declared.kind
    if type(declared) is tuple:
        return f"list({kind_of(declared[0]) if declared else 'int'})"
    return _KIND_OF_TYPE.get(type(declared), PRIVATE)


def member_kind(kind: str) -> str:
    """That of a list's members. Any other kind is its own."""
    return kind.removeprefix("list(").removesuffix(")")


def _only(*classes: type, then: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def convert(value: Any) -> Any:
        if not isinstance(value, classes):
            raise TypeError
        return then(value)

    return convert


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode(errors="surrogateescape")


def _shape(value: Any) -> Any:
    if isinstance(value, list | tuple):
        value = [None if size is not None and size == -1 else size for size in value]
    shape = as_shape(value)
    if shape is not None and len(shape) > MAX_RANK:
        raise ValueError(f"its rank, {len(shape)}, is over {MAX_RANK}")
    return shape


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "bool": _only(bool, np.bool_, then=bool),
    "int": operator.index,
    "float": _only(Real, then=float),
    "string": _only(str, bytes, then=_text),
    "type": as_dtype,
    "shape": _shape,
    PRIVATE: lambda value: value,
}
KINDS = frozenset(_CONVERTERS) | {f"list({kind})" for kind in _CONVERTERS}


def normalize(name: str, kind: str, value: Any) -> Any:
    """`value` as kernels take it: a list is a tuple, and so is a shape of known rank."""
    try:
        if kind in _CONVERTERS:
            return _CONVERTERS[kind](value)
        if isinstance(value, str | bytes):
            raise TypeError
        return tuple(map(_CONVERTERS[member_kind(kind)], value))
    except (TypeError, ValueError) as failure:
        why = f": {failure}" if str(failure) else ""
        raise invalid(
            f"The attribute {name!r} of kind {kind} cannot be {value!r:.80}{why}"
        ) from None
