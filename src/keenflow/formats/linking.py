"""Finds the functions that nodes call, directly or not."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from keenflow.core import errors
from keenflow.formats.limits import MOST_NODES
from keenflow.formats.nodes import Node, in_order
from keenflow.formats.outlines import Outline
from keenflow.formats.reading import FUNCTION_ATTRS, find_handler, find_op
from keenflow.function.calls import GraphFunction

Callee: TypeAlias = Outline | GraphFunction
Find: TypeAlias = Callable[[str], Callee | None]


def called(node: Node) -> list[str]:
    """The functions that a node calls. Whatever is not an op can only be a function."""
    if node.op in FUNCTION_ATTRS:
        held = [node.attr[name] for name in FUNCTION_ATTRS[node.op] if name in node.attr]
        return [f.name for x in held for f in x.list.func or [x.func]] or [""]
    return [] if find_handler(node.op) or find_op(node.op) else [node.op]


_ABSENT = "needs ops or functions that are absent"


def callees(root: Outline, find: Find) -> dict[str, Callee]:
    """Refuses, before anything is built, absent names, recursion and too many nodes."""
    found, missing = link(root.name, root.nodes, find)
    if missing:
        raise absent(f"The function {root.name!r}", missing)
    return found


def absent(user: str, missing: Iterable[str]) -> errors.OpError:
    names = ", ".join(map(repr, sorted(missing)))
    return errors.NotFoundError(None, None, f"{user} {_ABSENT}: {names}")


def is_lacking(error: errors.OpError) -> bool:
    """Whether keenflow lacks what a file needs, as opposed to the file being at fault."""
    # By the message, which survives the wrapping that says where an error arose.
    return isinstance(error, errors.UnimplementedError) or _ABSENT in error.message


def link(root: str, nodes: Sequence[Node], find: Find) -> tuple[dict[str, Callee], set[str]]:
    """The callees that `find` has, and the names that are neither those nor ops."""
    found: dict[str, Callee] = {}
    calls: dict[str, Counter[str]] = {}
    sizes = {root: len(nodes)}
    missing: set[str] = set()
    pending = [(root, nodes)]
    while pending:
        name, own = pending.pop()
        calls[name] = Counter(x for node in own for x in called(node))
        for other in [x for x in calls[name] if x not in sizes and x not in missing]:
            if (callee := find(other)) is None:
                missing.add(other)
                continue
            found[other] = callee
            is_read = isinstance(callee, Outline)
            sizes[other] = len(callee.nodes if isinstance(callee, Outline) else callee.graph.nodes)
            pending.append((other, callee.nodes if is_read else []))  # type: ignore[union-attr]

    places = {name: place for place, name in enumerate(sizes)}
    needs = [{places[other] for other in calls[name].keys() - missing} for name in sizes]
    for name in in_order(list(sizes), needs, lambda x: f"The function {x!r} calls itself"):
        sizes[name] += sum(count * sizes.get(other, 0) for other, count in calls[name].items())
        if sizes[name] > MOST_NODES:
            raise errors.invalid(f"With its calls inlined, {name!r} has over {MOST_NODES} nodes")
    return found, missing
