"""The traces of one function, and the choice among them."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

from keenflow.core.shapes import Shape, covers, generalize
from keenflow.function import roles
from keenflow.function.concrete import GUARDS_KEPT, ConcreteFunction
from keenflow.function.guards import Guard
from keenflow.function.layout import Container, Referent, walk, weak_reference
from keenflow.function.signature import CallType

Shapes = tuple[Shape, ...]
# A layout, and the role in a strategy that the thread plays.
_Key = tuple[Container, Any]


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
        self._families: dict[_Key, _Family] = {}
        _CACHES.add(self)

    def find(self, call_type: CallType) -> ConcreteFunction | None:
        """The most specific trace that serves the call."""
        family = self._families.get(_key(call_type))
        if family is None:
            return None
        found = family.exact.get(call_type.shapes)
        if found is not None:
            return found
        for shapes, trace in family.general:
            if all(map(covers, shapes, call_type.shapes)):
                return trace
        return None

    def traces(self) -> list[ConcreteFunction]:
        return [
            trace
            for family in list(self._families.values())
            for trace in [*family.exact.values(), *[trace for _, trace in family.general]]
        ]

    def relax(self, call_type: CallType) -> CallType:
        """The type that covers this call, and all earlier ones of its layout."""
        family = self._families.get(_key(call_type))
        shapes = call_type.shapes
        if family is not None:
            for earlier in [*family.exact, *dict(family.general)]:
                shapes = tuple(map(generalize, shapes, earlier))
        return CallType(call_type.layout, shapes)

    def add(self, trace: ConcreteFunction) -> None:
        layout, shapes = trace._call_type
        key = _key(trace._call_type)
        family = self._families.get(key)
        if family is None:
            forget = functools.partial(_forget, weakref.ref(self), key)
            objects = [part.reference() for part in walk(layout) if isinstance(part, Referent)]
            family = self._families[key] = _Family([weak_reference(x, forget) for x in objects])
        if _vagueness(shapes) == (0, 0):
            family.exact[shapes] = trace
        else:
            entries = [*family.general, (shapes, trace)]
            family.general = sorted(entries, key=lambda entry: _vagueness(entry[0]))

    def add_guard(self, trace: ConcreteFunction, args: tuple[Any, ...], kwargs: Any) -> None:
        family = self._families.get(_key(trace._call_type))
        if family is not None:
            taken = () if trace._call_type.shapes in family.exact else family.exact
            guard = _make_guard(trace, args, kwargs, taken)
            if guard is not None:
                self.guards = (guard, *self.guards)[:GUARDS_KEPT]


_CACHES: "weakref.WeakSet[TraceCache]" = weakref.WeakSet()
_make_guard: Callable[..., Guard | None] = ConcreteFunction._make_guard


def separate_roles() -> None:
    """Drops the guards that do not ask for the thread's role, and has all later ones ask."""
    global _make_guard
    if not roles.in_use:
        from keenflow.function.role_guards import make_role_guard  # Not needed at start-up.

        _make_guard, roles.in_use = make_role_guard, True
        for cache in list(_CACHES):
            cache.guards = ()


def _key(call_type: CallType) -> _Key:
    return call_type.layout, roles.thread.role


def _vagueness(shapes: Shapes) -> tuple[int, int]:
    return shapes.count(None), sum(shape.count(None) for shape in shapes if shape is not None)


def _forget(owner: "weakref.ref[TraceCache]", key: _Key, dead: object) -> None:
    cache = owner()
    if cache is not None:
        cache._families.pop(key, None)
        cache.guards = ()
