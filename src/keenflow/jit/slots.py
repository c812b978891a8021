"""What any back end must know of the list in which a run keeps its arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

from keenflow.core.tensor import Array
from keenflow.graph.interpreter import last_uses
from keenflow.graph.ir import Graph
from keenflow.jit.staging import Stage
from keenflow.ops import random_counters


def counters(graph: Graph, preset: Mapping[int, tuple[Array, Any]]) -> dict[int, int]:
    """For each slot with a random op's counter, that node. Every trace has counters of its own."""
    handles = [random_counters.handle_of(node.attrs) for node in graph.nodes]
    positions = {id(x): position for position, x in enumerate(handles) if x is not None}
    return {slot: positions[id(x)] for slot, (x, _) in preset.items() if id(x) in positions}


def frees(graph: Graph, stages: Sequence[Stage], outputs: list[int]) -> list[list[int]]:
    """The arrays to let go of after each stage. A declined call's nodes may read any of them."""
    slots = graph.slots()
    uses = []
    filled: set[int] = set()
    for each in stages:
        nodes = [graph.nodes[position] for position in each.nodes]
        uses.append([slots[value] for node in nodes for value in node.inputs])
        if each.plan is None:
            filled.update(slots[value] for node in nodes for value in node.outputs)
        filled.update(each.results, (slot for slot, _ in each.aliases))
    return [[slot for slot in dead if slot in filled] for dead in last_uses(uses, outputs)]
