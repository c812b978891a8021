"""A variable's array goes to a card when the card uses it, and comes back if the host writes it."""

from typing import Any

from keenflow.core.resources import Storage
from keenflow.devices.gpu.card import Card, CardArray

_slot: Any = vars(Storage)["value"]


class _CardStorage(Storage):
    """Host code gets a copy of the array, so every NumPy kernel works on it unchanged."""

    __slots__ = ()

    @property
    def value(self) -> Any:
        held = _slot.__get__(self)
        return held.to_numpy() if type(held) is CardArray else held

    @value.setter
    def value(self, value: Any) -> None:
        _slot.__set__(self, value)

    def peek(self) -> Any:
        return _slot.__get__(self)


def is_variable(resource: Any) -> bool:
    return type(resource) is _CardStorage or type(resource) is Storage


def place(storage: Storage, array: CardArray) -> None:
    """Makes an array that nobody else holds the variable's. The caller has its lock, as below."""
    storage.__class__ = _CardStorage
    array.is_shared = False
    _slot.__set__(storage, array)
    # So that the host replaces the array, and never writes to its copy in vain.
    storage.shared = True


def for_reading(card: Card, storage: Storage) -> CardArray | None:
    """None if it has no value. Later writes queue behind the reader, so they need no copy."""
    held = storage.peek()
    if held is None or (type(held) is CardArray and held.card is card):
        return held
    moved = held.copied_to(card) if type(held) is CardArray else CardArray.of(card, held)
    place(storage, moved)
    return moved


def for_writing(card: Card, storage: Storage, is_replaced: bool) -> CardArray | None:
    """An array to `place` once it is written. It has the old value, unless that `is_replaced`."""
    held = storage.peek()
    if type(held) is CardArray and held.card is card and not held.is_shared:
        return held
    if is_replaced:
        shape: Any = storage.shape if held is None else held.shape
        return CardArray.empty(card, shape, storage.dtype._numpy)
    held = for_reading(card, storage)
    return held.copied_to(card) if held is not None and held.is_shared else held
