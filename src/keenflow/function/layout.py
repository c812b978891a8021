"""What decides whether two calls may share a trace.

A call's arguments split into a hashable layout and a list of leaves, which are the inputs of the
graph. The shapes of tensors stay out of the layout, since one trace can serve many.
"""

import copy
import dataclasses
import math
import weakref
from collections.abc import Iterator, Mapping
from types import MethodType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from keenflow.core import nest
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.shapes import Shape
from keenflow.core.tensor import ForeignTensor, Tensor
from keenflow.core.tensor_shape import TensorShape, as_shape
from keenflow.core.tensor_spec import TensorSpec
from keenflow.ops.variable import Variable

_LITERALS = (int, float, complex, str, bytes, type(None), range, frozenset, DType, TensorShape)


class TensorSlot(NamedTuple):
    dtype: DType


class VariableSlot(NamedTuple):
    """`leaf` is its place among the leaves, which a variable given twice has only one of."""

    kind: type
    dtype: DType
    shape: Shape
    trainable: bool
    constraint: Any
    leaf: int


class Literal(NamedTuple):
    """A Python value. `spelling` tells apart the ones that are equal but differ, as zeros do."""

    kind: type
    value: Any
    spelling: str


class Referent(NamedTuple):
    """Any other object. It is compared by `==`, and not kept alive."""

    kind: type
    reference: "weakref.ref[Any]"


class Container(NamedTuple):
    """`keys` are a mapping's keys or a dataclass's fields, and None for a sequence.

    A composite is the sequence of its components, and has a `static` part.
    """

    kind: type
    keys: tuple[Any, ...] | None
    children: tuple["Layout", ...]
    static: Any = None


Layout: TypeAlias = TensorSlot | VariableSlot | Literal | Referent | Container


class Describer:
    """Finds layouts, and gathers the leaves: tensors, `TensorSpec`s and variables."""

    def __init__(self) -> None:
        self.leaves: list[Any] = []
        self.shapes: list[Shape] = []
        self._variables: dict[int, int] = {}

    def describe(self, value: Any) -> Layout:
        if isinstance(value, Tensor | TensorSpec):
            self._add(value)
            return TensorSlot(value.dtype)
        if isinstance(value, Variable):
            if (key := getattr(value, "_trace_key", None)) is not None:
                return Referent(type(value), weakref.ref(key))
            leaf = self._variables.setdefault(id(value._handle), len(self.leaves))
            if leaf == len(self.leaves):
                self._add(value)
            return variable_slot(value, leaf)
        if isinstance(value, _LITERALS) and not isinstance(value, np.number):
            return _literal(value)
        if isinstance(value, np.ndarray | np.generic | ForeignTensor):
            return self.describe(to_tensor(value))
        if isinstance(value, nest.Composite):
            return self._describe_composite(value)
        opened = open_container(value)
        if opened is None:
            return _opaque(value)
        keys, items = opened
        return Container(type(value), keys, tuple(map(self.describe, items)))

    def _add(self, leaf: Any) -> None:
        self.leaves.append(leaf)
        self.shapes.append(shape_of(leaf))

    def _describe_composite(self, value: nest.Composite) -> Container:
        children = []
        for part, shape in zip(value._components(), value._loop_shapes(), strict=True):
            children.append(self.describe(part))
            if isinstance(part, Tensor):
                self.shapes[-1] = shape
        return Container(nest.value_type(value), None, tuple(children), value._static())


def shape_of(leaf: Any) -> Shape:
    shape: Shape = as_shape(leaf.shape) if isinstance(leaf, TensorSpec) else leaf._shape
    return shape


def variable_slot(variable: Variable, leaf: int) -> VariableSlot:
    return VariableSlot(
        type(variable),
        variable.dtype,
        variable._shape,
        variable.trainable,
        variable.constraint,
        leaf,
    )


def open_container(value: Any) -> tuple[tuple[Any, ...] | None, Any] | None:
    """The keys and the items of a container, or None for anything else."""
    kind = type(value)
    if isinstance(value, tuple | list):
        return None, value
    if isinstance(value, nest.Composite):
        return None, value._components()
    if isinstance(value, Mapping):
        keys = tuple(nest.sorted_keys(value))
        return keys, [value[key] for key in keys]
    # A dataclass that is compared by identity is an object with state, such as a model.
    if dataclasses.is_dataclass(kind) and kind.__eq__ is not object.__eq__:
        keys = tuple(field.name for field in dataclasses.fields(kind))
        return keys, [getattr(value, key) for key in keys]
    if (fields := nest.attrs_fields(kind)) is not None:
        return fields, [getattr(value, field) for field in fields]
    return None


def _literal(value: Any) -> Literal:
    if isinstance(value, float) and value != value:
        # Tuples take an object to equal itself, so one NaN stands for all.
        return Literal(type(value), math.nan, "nan")
    signed = isinstance(value, complex) or (isinstance(value, float) and not value)
    return Literal(type(value), value, repr(value) if signed else "")


def weak_reference(value: Any, on_death: Any = None) -> "weakref.ref[Any]":
    """A bound method is made anew at each mention, so what counts is the life of its parts."""
    return (weakref.WeakMethod if isinstance(value, MethodType) else weakref.ref)(value, on_death)


def _opaque(value: Any) -> Literal | Referent:
    try:
        reference = weak_reference(value)
        hash(reference)
        return Referent(type(value), reference)
    except TypeError:
        pass
    try:
        hash(value)
    except TypeError:
        raise TypeError(
            f"An argument of a tf.function must be a tensor, a variable, a hashable object or a "
            f"nest of those, but {value!r} is an unhashable {type(value).__name__}."
        ) from None
    return Literal(type(value), value, "")


def walk(layout: Layout) -> Iterator[Layout]:
    """The parts that are not containers, in the order of the leaves."""
    if isinstance(layout, Container):
        for child in layout.children:
            yield from walk(child)
    else:
        yield layout


def substitute(layout: Layout, value: Any, tensors: Iterator[Any], leaves: list[Any]) -> Any:
    """A copy of `value` with other leaves. `tensors` yields those that are not variables."""
    if isinstance(layout, TensorSlot):
        return next(tensors)
    if isinstance(layout, VariableSlot):
        return leaves[layout.leaf]
    if not isinstance(layout, Container):
        return value
    opened = open_container(value)
    assert opened is not None
    items = [
        substitute(child, item, tensors, leaves)
        for child, item in zip(layout.children, opened[1], strict=True)
    ]
    if isinstance(value, tuple | list | Mapping):
        return nest.rebuild(value, items)
    if isinstance(value, nest.Composite):
        return value._rebuilt(items)
    twin = copy.copy(value)
    for field, item in zip(layout.keys or (), items, strict=True):
        object.__setattr__(twin, field, item)
    return twin
