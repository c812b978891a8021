"""The operations and the tensors of a graph as C names them, and arrays that C wants filled."""

import ctypes
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from keenflow.capi import native
from keenflow.core.errors import invalid
from keenflow.formats.nodes import Reference
from keenflow.saving.graphs.elements import Operation

if TYPE_CHECKING:
    from keenflow.saving.graphs.typed_graph import TypedGraph

_Item = TypeVar("_Item")


def counted(items: Sequence[_Item] | None, what: str) -> Sequence[_Item]:
    if items is None:
        raise invalid(f"The number of {what} must not be negative")
    return items


def operation_of(end: Any) -> Any:
    """The operation of a `TF_Output` or a `TF_Input`."""
    if not end.oper:
        raise invalid("The operation of a TF_Output or a TF_Input is null")
    return native.borrowed(end.oper)


def name_in(graph: "TypedGraph", operation: Operation) -> str:
    if operation.graph is not graph:
        raise invalid(f"The operation {operation.name!r} belongs to another graph")
    return operation.name


def reference_in(graph: "TypedGraph", output: Any) -> Reference:
    return graph.output(name_in(graph, operation_of(output)), output.index)


def references_in(graph: "TypedGraph", outputs: Sequence[Any] | None, what: str) -> list[Reference]:
    return [reference_in(graph, x) for x in counted(outputs, what)]


def address_of(graph: "TypedGraph", name: str) -> int:
    """The graph keeps the operation."""
    return id(graph.get_operation_by_name(name))


def fill_ends(graph: "TypedGraph", ends: Sequence[Any] | None, found: Iterable[Any]) -> None:
    """Writes as many `TF_Output`s or `TF_Input`s as there is room for, from names and indexes."""
    for end, (name, *_, index) in zip(ends or (), found, strict=False):
        end.oper, end.index = address_of(graph, name), index


def fill(pointer: Any, values: Sequence[Any], room: int) -> None:
    """Writes as many values as there is room for. An untyped address takes pointers."""
    count = max(min(room, len(values)), 0)
    if count and not pointer:
        raise invalid("The array for the results is null")
    if count and isinstance(pointer, int):
        pointer = native.words(pointer, count)
    for place in range(count):
        pointer[place] = values[place]


def fill_handles(address: int | None, things: Sequence[Any], room: int) -> None:
    """With handles that C must delete."""
    fill(address, [None] * len(things), room)
    fill(address, list(map(native.given, things[: max(room, 0)])), room)


def texts_at(address: int | None, count: int) -> list[str] | None:
    """An array of C strings that may be null."""
    if not address:
        return None
    addresses = list(native.words(address, count))
    if None in addresses:
        raise invalid(f"The name at {addresses.index(None)} is null")
    return [native.decoded(ctypes.string_at(x)) for x in addresses]
