"""Finds the functions that a FunctionDef calls, directly or not."""

from collections import Counter
from collections.abc import Callable
from typing import TypeAlias

from keenflow.core import errors
from keenflow.core.op import all_ops
from keenflow.formats.graph_writer import OTHER_NAMES
from keenflow.formats.messages import Message
from keenflow.formats.outlines import Outline, in_order
from keenflow.function.calls import GraphFunction

# Calls are inlined, so a few functions that each call the next twice could fill the memory.
MOST_NODES = 1_000_000

CALL_OPS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
# These become the structure of the graph, and no node of it.
STRUCTURAL_OPS = frozenset({"Const", "NoOp", "Identity", "IdentityN"})
# The op that stands in for one of TensorFlow's, unless that is registered too.
STAND_INS = {theirs: ours for (ours, _), theirs in OTHER_NAMES.items()}

Callee: TypeAlias = Outline | GraphFunction


def callee_name(node: Message) -> str | None:
    """The function that a node calls. Whatever is not an op can only be a function."""
    if node.op in CALL_OPS:
        return str(node.attr["f"].func.name) if "f" in node.attr else ""
    is_op = node.op in STRUCTURAL_OPS or node.op in STAND_INS or node.op in all_ops()
    return None if is_op else str(node.op)


def callees(root: Outline, find: Callable[[str], Callee | None]) -> dict[str, Callee]:
    """Refuses, before anything is built, absent names, recursion and too many nodes."""
    found: dict[str, Callee] = {root.name: root}
    calls: dict[str, Counter[str]] = {}
    missing: set[str] = set()
    pending = [root.name]
    while pending:
        name = pending.pop()
        function = found[name]
        nodes = function.nodes if isinstance(function, Outline) else []
        calls[name] = Counter(x for x in map(callee_name, nodes) if x is not None)
        for called in [x for x in calls[name] if x not in found and x not in missing]:
            if (callee := find(called)) is None:
                missing.add(called)
            else:
                found[called] = callee
                pending.append(called)
    if missing:
        names = ", ".join(map(repr, sorted(missing)))
        raise errors.NotFoundError(
            None,
            None,
            f"The function {root.name!r} needs ops or functions that are absent: {names}",
        )

    places = {name: place for place, name in enumerate(found)}
    needs = [{places[called] for called in calls[name]} for name in found]
    sizes: dict[str, int] = {}
    for name in in_order(list(found), needs, lambda x: f"The function {x!r} calls itself"):
        function = found[name]
        own = len(function.nodes if isinstance(function, Outline) else function.graph.nodes)
        sizes[name] = own + sum(count * sizes[called] for called, count in calls[name].items())
        if sizes[name] > MOST_NODES:
            raise errors.invalid(f"With its calls inlined, {name!r} has over {MOST_NODES} nodes")
    del found[root.name]
    return found
