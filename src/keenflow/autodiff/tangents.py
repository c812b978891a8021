"""Forward mode: gives the outputs of each op their tangents, as soon as it has run.

A tangent is kept on its tensor's node, so it is freed with the tensor or with the accumulator.
While an accumulator computes tangents, only the tapes and accumulators outside it are watching.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from keenflow.autodiff.backward import backpropagate
from keenflow.autodiff.recording import Node, Recording, Tapes, node_for, with_tape
from keenflow.autodiff.registry import NoGradientWrittenError, gradient_of
from keenflow.core.dtypes import DIFFERENTIABLE, resource, variant
from keenflow.core.op import Op, Ran, not_differentiable
from keenflow.core.state import local
from keenflow.core.tensor import Tensor
from keenflow.ops.creation import ones_like, zeros_like


class Underivable(NamedTuple):
    """Stands for a tangent that needs a gradient which nobody wrote. Asking for it is the error."""

    message: str


Tangent = Tensor | Underivable | None


class Accumulation:
    """The key of one accumulator's tangents, and the tapes that were recording when it began."""

    __slots__ = ("__weakref__", "outer_tapes")

    outer_tapes: tuple[Recording, ...]

    def tangent_of(self, tensor: Tensor) -> Tangent:
        tangents = getattr(tensor._node, "tangents", None)
        found: Tangent = None if tangents is None else tangents.get(self)
        return found

    def give(self, tensor: Tensor, tangent: Tangent) -> None:
        node = node_for(tensor)
        if not hasattr(node, "tangents"):
            node.tangents = WeakKeyDictionary()
        node.tangents[self] = tangent


def watcher_of(tapes: tuple[Recording, ...], accumulators: tuple[Accumulation, ...]) -> Any:
    if accumulators:
        return _Accumulating(tapes, accumulators)
    return Tapes(tapes) if tapes else None


class _Accumulating(Tapes):
    """The `Watcher` of a thread that has accumulators, outermost first."""

    __slots__ = ("accumulators",)

    def __init__(self, tapes: tuple[Recording, ...], accumulators: tuple[Accumulation, ...]):
        self.tapes, self.accumulators, self.sole = tapes, accumulators, None

    def with_tapes(self, tapes: tuple[Recording, ...]) -> Tapes:
        return _Accumulating(tapes, self.accumulators)

    def tracks(self, tensor: Tensor) -> bool:
        return super().tracks(tensor) or any(
            each.tangent_of(tensor) is not None for each in self.accumulators
        )

    def record(
        self, op: Op, inputs: Sequence[Tensor], attrs: Mapping[str, Any], outputs: Sequence[Tensor]
    ) -> None:
        super().record(op, inputs, attrs, outputs)
        if op.gradient is not_differentiable:
            return
        if not any(output._dtype in DIFFERENTIABLE for output in outputs):
            return
        ran = Ran(inputs, attrs, outputs[0] if op.single_output else outputs)
        state = local.state
        previous = state.watcher
        try:
            for depth, accumulation in enumerate(self.accumulators):
                given = [accumulation.tangent_of(x) for x in inputs]
                if all(tangent is None for tangent in given):
                    continue
                tapes = tuple([tape for tape in self.tapes if tape in accumulation.outer_tapes])
                state.watcher = watcher_of(tapes, self.accumulators[:depth])
                for index, tangent in enumerate(_push(op, ran, given, outputs)):
                    if tangent is not None and outputs[index]._dtype in DIFFERENTIABLE:
                        accumulation.give(outputs[index], tangent)
                        if not op.single_output:
                            _share_with_saved(outputs[index]._node, index)
        finally:
            state.watcher = previous


def _share_with_saved(port: Node, index: int) -> None:
    """A tape's copy of an output must have its tangents even after the output is dropped."""
    for node in getattr(port, "parents", ()):
        if node.result is not None:
            node_for(node.result[index]).tangents = port.tangents


def _push(op: Op, ran: Ran, given: list[Any], outputs: Sequence[Tensor]) -> Sequence[Tangent]:
    for tangent in given:
        if type(tangent) is Underivable:
            return [tangent] * len(outputs)
    if op.tangent is not None:
        found = op.tangent(ran, *given)
        return [found] if op.single_output else found
    try:
        return _transpose(op, ran, given, outputs)
    except NoGradientWrittenError as error:
        return [Underivable(str(error))] * len(outputs)


def _transpose(
    op: Op, ran: Ran, given: Sequence[Tensor | None], outputs: Sequence[Tensor]
) -> list[Tensor | None]:
    """A gradient is linear in what comes from upstream, so its own gradient is the tangent."""
    rule = gradient_of(op)
    upstream = [_stand_in(output, ran.inputs, given) for output in outputs]
    tape = Recording(watches_variables=False)
    for tensor in upstream:
        if tensor is not None:
            tape.watch(tensor)
    sources = [None if tensor is None else tensor._node for tensor in upstream]
    state = local.state
    outer = state.watcher
    try:
        state.watcher = with_tape(outer, tape)
        needs = [tangent is not None for tangent in given]
        gradients = rule(ran, upstream[0] if op.single_output else upstream, needs)
        state.watcher = outer
        seeds = [
            (node, tangent)
            for gradient, tangent in zip(gradients, given, strict=False)
            if gradient is not None and tangent is not None and (node := tape.node_of(gradient))
        ]
        found = backpropagate(tape, seeds, set(filter(None, sources)), consume=True)
    finally:
        state.watcher = outer
        tape.release()
    return [None if node is None else found.get(node) for node in sources]


def _stand_in(
    output: Tensor, inputs: Sequence[Tensor], given: Sequence[Tensor | None]
) -> Tensor | None:
    """Some upstream gradient for an output. That of a handle is like its variable."""
    if output._dtype is variant:
        return zeros_like(output)._alias(None)
    if output._dtype is not resource:
        return ones_like(output)._alias(None) if output._dtype in DIFFERENTIABLE else None
    for x, tangent in zip(inputs, given, strict=True):
        if x._dtype is resource and tangent is not None:
            return ones_like(tangent)._alias(None)
    return None
