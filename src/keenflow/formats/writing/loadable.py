"""Holds a model's objects to the limits of the loader, since a save that cannot load is lost."""

from collections.abc import Iterator

from keenflow.core.errors import invalid
from keenflow.formats.limits import MOST_LIST_GAPS, MOST_RESOURCE_NESTING
from keenflow.formats.messages import Message
from keenflow.formats.model_names import LIST, TUPLE


def check_objects(objects: Message) -> None:
    """Takes a SavedObjectGraph."""
    lists = [x for x in objects.nodes if x.user_object.identifier in (LIST, TUPLE)]
    if sum(map(_gaps, lists)) > MOST_LIST_GAPS:
        raise invalid(f"Its lists have over {MOST_LIST_GAPS} items that are not saved")
    made: set[int] = set()

    # The loader makes resources in order, but first those that each one needs.
    def make(place: int, depth: int) -> None:
        if place in made or not objects.nodes[place].HasField("resource"):
            return
        if depth > MOST_RESOURCE_NESTING:
            raise invalid(f"Resources are made of each other over {MOST_RESOURCE_NESTING} deep")
        made.add(place)
        for needed in _needs(objects, place):
            make(needed, depth + 1)

    for place in range(len(objects.nodes)):
        make(place, 1)


def _gaps(saved: Message) -> int:
    places = [int(x.local_name) for x in saved.children if x.local_name.isdecimal()]
    return max(places, default=-1) + 1 - len(places)


def _needs(objects: Message, resource: int) -> Iterator[int]:
    """The objects that are captured by the functions that make a resource."""
    for child in objects.nodes[resource].children:
        if child.local_name in ("_create_resource", "_initialize"):
            for name in objects.nodes[child.node_id].function.concrete_functions:
                yield from objects.concrete_functions[name].bound_inputs
