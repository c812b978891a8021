"""The nodes of a FunctionDef or a GraphDef, with their inputs parsed, and how they are ordered."""

import heapq
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from keenflow.core.errors import invalid
from keenflow.formats.messages import Message

_IN_FUNCTION = re.compile(r"([^:^]+)(?::([^:]+))?(?::([0-9]{1,9}))?")
_IN_GRAPH = re.compile(r"([^:^]+)(?::([0-9]{1,9}))?")
_Item = TypeVar("_Item")

# In place of an output argument's name: `member` counts through all the node's outputs.
FLAT = ""
# The ops whose outputs go back to the start of a version 1 loop.
BACK_EDGES = frozenset({"NextIteration", "RefNextIteration"})
# The attribute that names a custom gradient.
GRADIENT_NOTE = "_gradient_op_type"


class Reference(NamedTuple):
    """An argument of the function, a node's output argument, or one member of that."""

    source: str
    output: str | None
    member: int | None


class Node(NamedTuple):
    """`after` names the control inputs. `origin` is None where it is that of the function."""

    name: str
    op: str
    inputs: Sequence[Reference]
    after: Sequence[str]
    attr: Mapping[str, Message]
    device: str = ""
    origin: Any = None

    @property
    def sources(self) -> list[str]:
        return [*[x.source for x in self.inputs], *self.after]


def function_reference(text: str) -> Reference:
    found = _matched(_IN_FUNCTION, text)
    return Reference(found[1], found[2], None if found[3] is None else int(found[3]))


def graph_reference(text: str) -> Reference:
    found = _matched(_IN_GRAPH, text)
    return Reference(found[1], FLAT, int(found[2] or 0))


def _matched(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    found = pattern.fullmatch(text)
    if found is None:
        raise invalid(f"The reference {text!r:.200} is malformed")
    return found


def read_node(proto: Message, reference: Callable[[str], Reference], origin: Any = None) -> Node:
    texts = list(proto.input)
    inputs = [reference(x) for x in texts if x[:1] != "^"]
    after = [x[1:] for x in texts if x[:1] == "^"]
    return Node(proto.name, proto.op, inputs, after, proto.attr, proto.device, origin)


def reached(names: Iterable[str], find: Callable[[str], Any]) -> dict[str, Any]:
    """What `find` gives for the names, and for all of their `sources` in turn. None is left out."""
    found: dict[str, Any] = {}
    pending = list(names)
    while pending:
        name = pending.pop()
        if name not in found and (item := find(name)) is not None:
            found[name] = item
            pending += item.sources
    return found


def sort_nodes(nodes: Sequence[Node]) -> list[Node]:
    """Each after its sources, but for the back edges of loops."""
    places = {node.name: place for place, node in enumerate(nodes) if node.op not in BACK_EDGES}
    needs = [{places[name] for name in node.sources if name in places} for node in nodes]
    return in_order(nodes, needs, lambda node: f"The node {node.name!r} depends on itself")


def in_order(
    items: Sequence[_Item], needs: Sequence[set[int]], on_cycle: Callable[[_Item], str]
) -> list[_Item]:
    """Each item after those whose places it needs, and otherwise in the order given."""
    users: list[list[int]] = [[] for _ in items]
    for place, needed in enumerate(needs):
        for earlier in needed:
            users[earlier].append(place)
    waiting = list(map(len, needs))
    ready = [place for place, count in enumerate(waiting) if not count]
    ordered = []
    while ready:
        place = heapq.heappop(ready)
        ordered.append(items[place])
        for user in users[place]:
            waiting[user] -= 1
            if not waiting[user]:
                heapq.heappush(ready, user)
    if len(ordered) == len(items):
        return ordered
    # What is left may only follow a cycle. Going back from it leads into one.
    place, seen = waiting.index(max(waiting)), set()
    while place not in seen:
        seen.add(place)
        place = next(earlier for earlier in needs[place] if waiting[earlier])
    raise invalid(on_cycle(items[place]))
