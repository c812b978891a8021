"""Lists, dicts and tuples as the children of trackable objects.

A list or a dict is wrapped, so that what is put into it later gets its deferred values. The
wrapper shares the original's contents.
"""

import copy
import operator
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from typing import Any

from keenflow.core import nest
from keenflow.core.trackable import CHECKPOINT, SAVED_MODEL, Trackable
from keenflow.function.concrete import ConcreteFunction
from keenflow.function.methods import BoundFunction
from keenflow.function.polymorphic import Function
from keenflow.ops.variable import unwrapped

FUNCTIONS = (Function, BoundFunction, ConcreteFunction)


class NoDependency:
    """Assigning it stores its value, unwrapped and untracked."""

    def __init__(self, value: Any) -> None:
        self.value = value


def wrap(value: Any) -> Any:
    """What is stored in a value's place. A tuple stays a tuple, of wrapped items."""
    kind = type(value)
    if kind is list:
        return ListWrapper(value)
    if kind is dict or kind is OrderedDict:
        return DictWrapper(value)
    if _is_tuple(value):
        items = list(map(wrap, value))
        return value if all(map(operator.is_, items, value)) else nest.rebuild(value, items)
    return value.value if kind is NoDependency else value


def as_child(value: Any, save_type: str = CHECKPOINT) -> Any:
    """The node of the object graph for a wrapped value, or None if it has none."""
    if isinstance(value, FUNCTIONS):
        return value if save_type == SAVED_MODEL else None
    if isinstance(value, Trackable):
        return unwrapped(value)
    if _is_tuple(value) and any(as_child(item, SAVED_MODEL) is not None for item in value):
        return TupleNode(value)
    return None


def _is_tuple(value: Any) -> bool:
    return type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_fields"))


def _children(items: Iterable[tuple[Any, Any]], save_type: str) -> dict[Any, Any]:
    found = ((name, as_child(item, save_type)) for name, item in items)
    return {name: child for name, child in found if child is not None}


class TupleNode(Trackable):
    def __init__(self, items: tuple[Any, ...]) -> None:
        self._items = items

    def _trackable_children(self, save_type: str = CHECKPOINT, **kwargs: Any) -> dict[str, Any]:
        """A field and its place share one node, or each level of nesting would double them."""
        placed = _children(enumerate(self._items), save_type)
        fields = getattr(self._items, "_fields", ())
        named = {name: placed[place] for place, name in enumerate(fields) if place in placed}
        return named | {str(place): child for place, child in placed.items()}


def _forwarding(names: str) -> Callable[[type], type]:
    """Gives a wrapper those methods of the container that it wraps."""

    def method(name: str) -> Callable[..., Any]:
        def forward(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            return getattr(self._storage, name)(*args, **kwargs)

        return forward

    def decorate(cls: type) -> type:
        for name in names.split():
            setattr(cls, name, method(name))
        return cls

    return decorate


def _plain(value: Any) -> Any:
    return value._storage if isinstance(value, _Wrapper) else value


def _on_plain(apply: Callable[[Any, Any], Any], reflected: bool = False) -> Any:
    if reflected:
        return lambda self, other: apply(_plain(other), self._storage)
    return lambda self, other: apply(self._storage, _plain(other))


class _Wrapper(Trackable):
    _storage: Any

    __hash__ = None  # type: ignore[assignment]
    __eq__, __ne__ = _on_plain(operator.eq), _on_plain(operator.ne)

    def __getitem__(self, key: Any) -> Any:
        return self._storage[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._storage)

    def __len__(self) -> int:
        return len(self._storage)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self), (), {"_storage": self._storage}

    def __copy__(self) -> Any:
        return wrap(copy.copy(self._storage))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._storage!r})"

    def _adopt(self, key: Any, name: Any) -> None:
        """Wraps the item under `key`, and restores it if a checkpoint awaits it."""
        given = self._storage[key]
        item = wrap(given)
        if item is not given:
            self._storage[key] = item
        if "_self_deferred" in vars(self) and (child := as_child(item)) is not None:
            self._handle_deferred_dependencies(name, child)


@_forwarding("__contains__ __delitem__ __reversed__ clear count index pop remove reverse sort")
class ListWrapper(_Wrapper, list[Any]):
    __lt__, __le__ = _on_plain(operator.lt), _on_plain(operator.le)
    __gt__, __ge__ = _on_plain(operator.gt), _on_plain(operator.ge)
    __add__, __radd__ = _on_plain(operator.add), _on_plain(operator.add, reflected=True)
    __mul__ = __rmul__ = _on_plain(operator.mul)
    copy = _Wrapper.__copy__

    def __init__(self, values: Iterable[Any] = ()) -> None:
        self._storage = values if type(values) is list else list(values)
        self._adopt_from(0)

    def append(self, value: Any) -> None:
        self.extend([value])

    def extend(self, values: Iterable[Any]) -> None:
        start = len(self)
        self._storage.extend(_plain(values))
        self._adopt_from(start)

    def insert(self, index: Any, value: Any) -> None:
        self[index:index] = [value]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._storage[key] = value
        if isinstance(key, slice):
            self._adopt_from(0)
        else:
            self._adopt(key, str(range(len(self))[key]))

    def __iadd__(self, values: Iterable[Any]) -> Any:  # type: ignore[misc]
        self.extend(values)
        return self

    def __imul__(self, count: Any) -> Any:  # type: ignore[misc]
        self._storage *= count
        return self

    def _adopt_from(self, start: int) -> None:
        for place in range(start, len(self)):
            self._adopt(place, str(place))

    def _trackable_children(self, save_type: str = CHECKPOINT, **kwargs: Any) -> dict[str, Any]:
        self._adopt_from(0)  # The original may have been changed directly.
        return _children([(str(place), x) for place, x in enumerate(self)], save_type)


@_forwarding("__contains__ __reversed__ clear copy get items keys move_to_end pop popitem values")
class DictWrapper(_Wrapper, MutableMapping[Any, Any]):
    """A proxy and not a subclass, since C code reads a dict's subclass behind its methods."""

    __or__, __ror__ = _on_plain(operator.or_), _on_plain(operator.or_, reflected=True)

    def __init__(self, values: Any = ()) -> None:
        self._storage = values if type(values) in (dict, OrderedDict) else dict(values)
        self._adopt_all()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._storage)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._storage[key] = value
        self._adopt(key, key)

    def __delitem__(self, key: Any) -> None:
        del self._storage[key]

    def __ior__(self, other: Any) -> Any:  # type: ignore[misc]
        self.update(other)
        return self

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def _adopt_all(self) -> None:
        for key in list(self):
            self._adopt(key, key)

    def _trackable_children(self, save_type: str = CHECKPOINT, **kwargs: Any) -> dict[str, Any]:
        self._adopt_all()
        children = _children(self.items(), save_type)
        for key in [key for key in children if not isinstance(key, str)]:
            if any(isinstance(x, (Trackable, *FUNCTIONS)) for x in nest.flatten(self[key])):
                raise ValueError(
                    f"Cannot save a dict that has a trackable object under the key {key!r}: such "
                    "a key must be a string."
                )
            del children[key]
        return children
