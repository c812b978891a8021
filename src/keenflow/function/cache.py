"""The traces of one function, and the choice among them."""

import functools
import weakref
from typing import Any

from keenflow.core.shapes import Shape, covers, generalize
from keenflow.function.concrete import GUARDS_KEPT, ConcreteFunction
from keenflow.function.guards import Guard
from keenflow.function.layout import Container, Referent, walk, weak_reference
from keenflow.function.signature import CallType

Shapes = tuple[Shape, ...]


class _Family:
    """The traces of one layout. `general` lists those with unknown sizes, most specific first."""

    def __init__(self, watches: list["weakref.ref[Any]"]) -> None:
        self.exact: dict[Shapes, ConcreteFunction] = {}
        self.general: list[tuple[Shapes, ConcreteFunction]] = []
        self.watches = watches


class TraceCache:
    """Looking up needs no lock. A trace is dropped when an object that it was keyed by dies."""

    def __init__(self) -> None:
        self.guards: tuple[Guard, ...] = ()
        self._families: dict[Container, _Family] = {}

    def find(self, call_type: CallType) -> ConcreteFunction | None:
        """The most specific trace that serves the call."""
        family = self._families.get(call_type.layout)
        if family is None:
            return None
        found = family.exact.get(call_type.shapes)
        if found is not None:
            return found
        for shapes, trace in family.general:
            if all(map(covers, shapes, call_type.shapes)):
                return trace
        return None

    def relax(self, call_type: CallType) -> CallType:
        """The type that covers this call, and all earlier ones of its layout."""
        family = self._families.get(call_type.layout)
        shapes = call_type.shapes
        if family is not None:
            for earlier in [*family.exact, *dict(family.general)]:
                shapes = tuple(map(generalize, shapes, earlier))
        return CallType(call_type.layout, shapes)

    def add(self, trace: ConcreteFunction) -> None:
        layout, shapes = trace._call_type
        family = self._families.get(layout)
        if family is None:
            forget = functools.partial(_forget, weakref.ref(self), layout)
            objects = [part.reference() for part in walk(layout) if isinstance(part, Referent)]
            family = self._families[layout] = _Family([weak_reference(x, forget) for x in objects])
        if _vagueness(shapes) == (0, 0):
            family.exact[shapes] = trace
        else:
            entries = [*family.general, (shapes, trace)]
            family.general = sorted(entries, key=lambda entry: _vagueness(entry[0]))

    def add_guard(self, trace: ConcreteFunction, args: tuple[Any, ...], kwargs: Any) -> None:
        layout, shapes = trace._call_type
        family = self._families.get(layout)
        if family is not None:
            guard = trace._make_guard(args, kwargs, () if shapes in family.exact else family.exact)
            if guard is not None:
                self.guards = (guard, *self.guards)[:GUARDS_KEPT]


def _vagueness(shapes: Shapes) -> tuple[int, int]:
    return shapes.count(None), sum(shape.count(None) for shape in shapes if shape is not None)


def _forget(owner: "weakref.ref[TraceCache]", layout: Container, dead: object) -> None:
    cache = owner()
    if cache is not None:
        cache._families.pop(layout, None)
        cache.guards = ()
