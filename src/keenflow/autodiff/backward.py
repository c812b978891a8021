"""The backward pass over a tape's records. It is one loop, so a chain of any length works."""

from collections.abc import Iterable, Sequence
from typing import Any

from keenflow.autodiff.recording import Node, Recording
from keenflow.core.dtypes import variant
from keenflow.core.op import passed_on
from keenflow.core.tensor import EagerTensor, Tensor
from keenflow.ops import indexed_slices
from keenflow.ops.arithmetic import AddN, add

Step = tuple[Node, Sequence[bool]]


def backpropagate(
    tape: Recording,
    seeds: Iterable[tuple[Node, Tensor]],
    sources: set[Node],
    consume: bool,
    sparse: bool = False,
) -> dict[Node, Tensor]:
    """The gradient of each source that the seeds reach. `consume` frees records on the way.

    A rule may give `IndexedSlices`. Only with `sparse` does the caller get them as they are.
    """
    steps = _steps_from(sources, tape)
    gradients: dict[Any, Any] = {}
    for node, seed in seeds:
        gradients[node] = _sum(gradients[node], seed) if node in gradients else seed
    alone = (tape,) if consume else None
    has_rules = tape.has_rules

    def take(node: Node | None) -> Tensor | None:
        found = gradients.get(node) if node in sources else gradients.pop(node, None)
        return found if found is None or isinstance(found, Tensor) else _settled(found, False)

    while steps:
        node, needs = steps.pop()
        upstream: Any
        if node.ports is None:
            upstream = gradients.get(node) if node in sources else gradients.pop(node, None)
            if type(upstream) is not EagerTensor and not isinstance(upstream, Tensor):
                if upstream is None:
                    continue
                upstream = _settled(upstream, node.op.gradient is passed_on and not has_rules)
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
    for node, gradient in gradients.items():
        if not isinstance(gradient, Tensor):
            gradients[node] = _settled(gradient, sparse)
    return gradients


class _PartialSum:
    """Gradients of which some are slices. Those are joined once, when the sum is needed."""

    def __init__(self, first: Any) -> None:
        self.dense: Tensor | None = None
        self.slices: list[indexed_slices.IndexedSlices] = []
        self.add(first)

    def add(self, gradient: Any) -> None:
        if isinstance(gradient, Tensor):
            self.dense = gradient if self.dense is None else add(self.dense, gradient)
        else:
            self.slices.append(gradient)


def _sum(first: Any, second: Any) -> Any:
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        return AddN(first, second) if first._dtype is variant else add(first, second)
    total = first if type(first) is _PartialSum else _PartialSum(first)
    total.add(second)
    return total


def _settled(gradient: Any, sparse: bool) -> Any:
    """Slices or a partial sum as a tensor; or as slices, if `sparse` and no term is dense."""
    if type(gradient) is _PartialSum:
        slices = indexed_slices.joined(gradient.slices[::-1])
        if gradient.dense is not None:
            return add(gradient.dense, slices)
        gradient = slices
    return gradient if sparse else gradient._as_tensor()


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
