"""The backward pass over a tape's records. It is one loop, so a chain of any length works."""

from collections.abc import Iterable, Sequence
from typing import Any

from keenflow.autodiff.recording import Node, Recording
from keenflow.core.dtypes import variant
from keenflow.core.tensor import Tensor
from keenflow.ops.arithmetic import AddN, add

Step = tuple[Node, Sequence[bool]]


def backpropagate(
    tape: Recording, seeds: Iterable[tuple[Node, Tensor]], sources: set[Node], consume: bool
) -> dict[Node, Tensor]:
    """The gradient of each source that the seeds reach. `consume` frees records on the way."""
    steps = _steps_from(sources, tape)
    gradients: dict[Any, Tensor] = {}
    for node, seed in seeds:
        gradients[node] = _sum(gradients[node], seed) if node in gradients else seed
    alone = (tape,) if consume else None
    has_rules = tape.has_rules

    def take(node: Node | None) -> Tensor | None:
        return gradients.get(node) if node in sources else gradients.pop(node, None)

    while steps:
        node, needs = steps.pop()
        upstream: Any
        if node.ports is None:
            upstream = gradients.get(node) if node in sources else gradients.pop(node, None)
            if upstream is None:
                continue
        else:
            upstream = [take(port()) for port in node.ports]
            if all(gradient is None for gradient in upstream):
                continue
        rule = node.op.gradient
        if rule is None or has_rules:
            rule = tape.rule_for(node.op)
        position = 0
        for gradient in rule(node, upstream, needs):
            if gradient is not None and needs[position]:
                parent = node.parents[position]
                earlier = gradients.get(parent)
                gradients[parent] = gradient if earlier is None else _sum(earlier, gradient)
            position += 1  # noqa: SIM113 (cheaper than enumerate, once per op)
        if node.tapes == alone:
            node.inputs = ()
            node.result = None
    return gradients


def _sum(first: Tensor, second: Tensor) -> Tensor:
    total: Tensor = AddN(first, second) if first._dtype is variant else add(first, second)
    return total


def _steps_from(sources: set[Node], tape: Recording) -> list[Step]:
    """The recorded ops that depend on a source, oldest first, and which inputs do."""
    reached: set[Node | None] = set(sources)
    depends = reached.__contains__
    steps: list[Step] = []
    for record in tape.records:
        node = record()
        if node is None:
            continue
        needs = [*map(depends, node.parents)]
        if True in needs:
            steps.append((node, needs))
            if node.ports is None:
                reached.add(node)
            else:
                reached.update(filter(None, [port() for port in node.ports]))
    return steps
