"""Compiles a graph on the assumption that its sparse columns stay as full as they have been.

The forms of `ops/sparse/full.py` replace the ops whose sizes depend on data. A call that breaks the
assumption is repeated on the interpreter, which also raises any error in its proper place.
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any

from keenflow.core import errors
from keenflow.core.kernels import run_kernel
from keenflow.core.op import Effect, Op
from keenflow.core.tensor import Array
from keenflow.graph.interpreter import Interpreter
from keenflow.graph.ir import Graph, Node, Value
from keenflow.graph.passes import Rewrite
from keenflow.jit.parts import may_be_lowered
from keenflow.ops.distinct import Unique
from keenflow.ops.gathering import GatherV2
from keenflow.ops.sparse import full
from keenflow.ops.sparse_updates import ResourceGather

Run = Callable[[Sequence[Array]], list[Array]]

# Nodes change places, and a run that fails is repeated. Other effects would show that.
_HARMLESS = Effect.READ | Effect.CHECK
# Each costs a compilation, so after this many nothing more is assumed.
_MOST_VERSIONS = 4


class Assuming:
    """`runner` makes what runs a rewritten graph. An assumption that fails is never made again."""

    def __init__(self, interpreter: Interpreter, runner: Callable[[Graph], Run]) -> None:
        self._interpreter, self._runner = interpreter, runner
        self._run: Run | None = None
        self._versions = 0
        nodes = interpreter.graph.nodes
        is_harmless = not any(node.op.effects & ~_HARMLESS for node in nodes)
        self._assumed = _if_useful({x for x in nodes if is_harmless and x.op in full.FORMS})

    def __call__(self, arrays: Sequence[Array]) -> list[Array] | None:
        """None, with nothing done, once there is nothing to assume."""
        assumed, run = self._assumed, self._run
        if not assumed:
            return None
        if run is not None:
            with contextlib.suppress(errors.OpError):
                return run(arrays)
        results, held = _observe(self._interpreter, assumed, arrays)
        if run is None or held != assumed:
            self._versions += 1
            held = _if_useful(held if self._versions <= _MOST_VERSIONS else frozenset())
            run = self._runner(_rewritten(self._interpreter.graph, held)) if held else None
            self._assumed, self._run = held, run
        return results


def _if_useful(nodes: Set[Node]) -> frozenset[Node]:
    """Without a sum over a full column, a mask that keeps everything is likely to be chance."""
    return frozenset(nodes if any(node.op in full.SEGMENT_OPS for node in nodes) else ())


def _rewritten(graph: Graph, assumed: frozenset[Node]) -> Graph:
    forms, result = _forms(graph, assumed), Rewrite(graph).finish()
    nodes = [Node(forms.get(x, x.op), x.inputs, x.attrs, x.outputs) for x in graph.nodes]
    result.nodes = _grouped(nodes)
    return result


def _observe(
    interpreter: Interpreter, nodes: frozenset[Node], arrays: Sequence[Array]
) -> tuple[list[Array], frozenset[Node]]:
    """The graph's results, and those of the nodes whose assumption held."""
    held = set()

    def try_form(node: Node, slots: list[Any]) -> None:
        if node not in nodes:
            return
        inputs = [slots[interpreter.slots[value]] for value in node.inputs]
        given, made = ([x.dtype for x in values] for values in (node.inputs, node.outputs))
        try:
            run_kernel(full.FORMS[node.op], inputs, node.attrs, given, made)
        except errors.OpError:
            return
        held.add(node)

    return interpreter.watched(arrays, try_form), frozenset(held)


def _forms(graph: Graph, held: frozenset[Node]) -> dict[Node, Op]:
    """The op that replaces each of these nodes, and each `Unique` that only serves them."""
    users: dict[Value, list[Node | None]] = defaultdict(list)
    for node in graph.nodes:
        for value in node.inputs:
            users[value].append(node)
    for value in graph.outputs:
        users[value].append(None)
    replaced = {node: full.FORMS[node.op] for node in held}
    for node in graph.nodes:
        if node.op is Unique and _only_saves_work(graph, node, users, held):
            replaced[node] = full.KeptRepeats
    return replaced


def _only_saves_work(
    graph: Graph, unique: Node, users: Mapping[Value, list[Node | None]], held: frozenset[Node]
) -> bool:
    """Whether its results only pick rows of a table, as `table[y][idx]`, for one of `held`."""
    distinct, numbers = unique.outputs
    match users[distinct], users[numbers]:
        case [Node() as lookup], [Node() as total] if total in held:
            return (
                total.op in full.SEGMENT_OPS
                and _gathers_rows(graph, lookup, distinct)
                and total.inputs[:2] == (lookup.outputs[0], numbers)
                and users[lookup.outputs[0]] == [total]
            )
    return False


def _gathers_rows(graph: Graph, node: Node, chosen: Value) -> bool:
    if node.op is GatherV2:
        axis = graph.constants.get(node.inputs[2])
        if axis is None or axis.any():
            return False
    elif node.op is not ResourceGather:
        return False
    return node.inputs[1] is chosen and not node.attrs["batch_dims"]


def _grouped(nodes: Sequence[Node]) -> list[Node]:
    """The nodes in long runs that are native and not in turn, each node as late as it can be.

    No effect passes a loop or a branch, which may wait for a variable, or never end on bad values.
    """
    # Counted from the end, and odd for native nodes.
    depths: dict[Node, int] = {}
    wanted: dict[Value, int] = {}
    last_flow = last_effect = 0
    for node in reversed(nodes):
        depth = max([wanted.get(value, 0) for value in node.outputs], default=0)
        if node.op.effects:
            depth = max(depth, last_effect if node.op.expand else last_flow)
        depth = depths[node] = depth + (depth % 2 != may_be_lowered(node))
        for value in node.inputs:
            wanted[value] = max(wanted.get(value, 0), depth)
        if node.op.expand:
            last_flow = max(last_flow, depth)
        last_effect = max(last_effect, last_flow, depth if node.op.effects else 0)
    return sorted(nodes, key=lambda node: -depths[node])
