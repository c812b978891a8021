"""What can be checked of a FunctionDef without its ops: its signature, names and order."""

import heapq
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from keenflow.core import errors
from keenflow.core.errors import invalid
from keenflow.core.schema import Arg
from keenflow.formats import messages
from keenflow.formats.messages import Message
from keenflow.formats.tensors import read_dtype

_REFERENCE = re.compile(r"([^:^]+)(?::([^:]+))?(?::([0-9]{1,9}))?")
_Item = TypeVar("_Item")


class Reference(NamedTuple):
    """An argument of the function, a node's output argument, or one member of that."""

    source: str
    output: str | None
    member: int | None


class Outline:
    """`nodes` has each node after those that it names as an input or a control input."""

    def __init__(self, proto: Message) -> None:
        signature = proto.signature
        self.proto = proto
        self.name: str = signature.name
        if not self.name:
            raise invalid("The FunctionDef has no name")
        try:
            if signature.attr:
                raise _unbuilt(f"The function's own attribute {signature.attr[0].name!r}")
            self.inputs = list(map(_read_arg, signature.input_arg))
            self.outputs = list(map(_read_arg, signature.output_arg))
            self.nodes = self._sorted_nodes()
            self.results = self._results()
        except errors.OpError as error:
            raise within(error, self.name) from None

    def _sorted_nodes(self) -> list[Message]:
        nodes = list(self.proto.node_def)
        _refuse_repeats([x.name for x in (*self.inputs, *nodes)], "arguments or nodes")
        places = {node.name: place for place, node in enumerate(nodes)}
        self._names = {*places, *[arg.name for arg in self.inputs]}
        needs = []
        for node in nodes:
            sources = [x[1:] if x[:1] == "^" else reference(x).source for x in node.input]
            self._refuse_absent(sources, f"The node {node.name!r}")
            needs.append({places[name] for name in sources if name in places})
        return in_order(nodes, needs, lambda node: f"The node {node.name!r} depends on itself")

    def _results(self) -> list[Reference]:
        _refuse_repeats([arg.name for arg in self.outputs], "outputs")
        self._refuse_absent(self.proto.control_ret.values(), "A control output")
        results = []
        for arg in self.outputs:
            if arg.name not in self.proto.ret:
                raise invalid(f"The output {arg.name!r} has no value")
            results.append(reference(self.proto.ret[arg.name]))
            self._refuse_absent([results[-1].source], f"The output {arg.name!r}")
        return results

    def _refuse_absent(self, names: Iterable[str], user: str) -> None:
        for name in names:
            if name not in self._names:
                raise invalid(f"{user} refers to {name!r}, which is no node and no argument")


def reference(text: str) -> Reference:
    found = _REFERENCE.fullmatch(text)
    if found is None:
        raise invalid(f"The reference {text!r:.200} is malformed")
    return Reference(found[1], found[2], None if found[3] is None else int(found[3]))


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


def canonical(proto: Message) -> bytes:
    """Bytes that are equal for FunctionDefs that differ only in the order of unordered parts."""
    copy = messages.FunctionDef()
    copy.CopyFrom(proto)
    copy.node_def.sort(key=lambda node: node.name)
    copy.signature.control_output.sort()
    for node in copy.node_def:
        node.input.sort(key=lambda text: text if text[:1] == "^" else "")
    return messages.serialize(copy)


def within(error: errors.OpError, function: str, node: Message = None) -> errors.OpError:
    """The error, with the place that it is about."""
    place = "" if node is None else f", at the node {node.name!r} ({node.op})"
    return type(error)(None, None, f"In the function {function!r}{place}: {error.message}")


def public_attrs(attrs: Mapping[str, Message]) -> list[str]:
    """Those whose names start with an underscore are notes for TensorFlow's optimisers."""
    return sorted(name for name in attrs if not name.startswith("_"))


def _read_arg(arg: Message) -> Arg:
    if arg.type_attr or arg.number_attr or arg.type_list_attr or arg.is_ref:
        raise _unbuilt(f"The argument {arg.name!r}, which is not one tensor of a fixed dtype,")
    return Arg(arg.name, read_dtype(arg.type), None)


def _refuse_repeats(names: Iterable[str], what: str) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise invalid(f"{count} {what} are named {name!r}")


def _unbuilt(what: str) -> errors.OpError:
    return errors.UnimplementedError(None, None, f"{what} is not built")
