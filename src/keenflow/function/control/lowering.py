"""`Case` and `While` in the language of `core/lowering.py`."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from keenflow.core.lowering import Builder, NotLowered, Term
from keenflow.function.control.regions import Subgraph
from keenflow.graph.ir import Graph
from keenflow.ops import movement


def _inlined(m: Builder, subgraph: Subgraph, inputs: Sequence[Term]) -> Sequence[Term]:
    if subgraph.graph.devices:
        raise NotLowered
    program = subgraph.program
    return m.call(program.runner.graph, inputs, program.captured)


def _scalar(m: Builder, x: Term) -> Term:
    if math.prod(x.shape) != 1:
        raise NotLowered
    return m.reshape(x, ())


def lower_case(
    m: Builder, selector: Term, *inputs: Term, branches: Sequence[Subgraph], Tout: Any
) -> Sequence[Term]:
    arms = [functools.partial(_inlined, m, branch, inputs) for branch in branches]
    return m.choose(_scalar(m, selector), arms)


def _changing(graph: Graph) -> list[int]:
    """The places of the values that a body does not just pass on, as a file's do with captures."""
    sources = {value: value for value in graph.inputs}
    for node in graph.nodes:
        if node.op is movement.Identity and node.inputs[0] in sources:
            sources[node.outputs[0]] = sources[node.inputs[0]]
    return [n for n, value in enumerate(graph.outputs) if sources.get(value) is not graph.inputs[n]]


def lower_while(
    m: Builder, *inputs: Term, cond: Subgraph, body: Subgraph, Tout: Any
) -> Sequence[Term]:
    places = _changing(body.graph)

    def operands(carried: Sequence[Term]) -> list[Term]:
        replaced = dict(zip(places, carried, strict=True))
        return [replaced.get(place, x) for place, x in enumerate(inputs)]

    def test(carried: Sequence[Term]) -> Term:
        (goes,) = _inlined(m, cond, operands(carried))
        return _scalar(m, goes if goes.dtype.is_bool else m.not_equal(goes, 0))

    def step(carried: Sequence[Term]) -> list[Term]:
        results = _inlined(m, body, operands(carried))
        return [results[place] for place in places]

    return operands(m.loop(test, step, [inputs[place] for place in places]))[: len(Tout)]
