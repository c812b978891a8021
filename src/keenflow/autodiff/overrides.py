"""Gives tensors that are already computed a gradient other than that of the ops that made them."""

from collections.abc import Callable, Sequence
from typing import Any

from keenflow.autodiff.registry import checked_gradient
from keenflow.core import shapes
from keenflow.core.op import Forward, Saved
from keenflow.core.state import local
from keenflow.core.tensor import Tensor
from keenflow.ops import creation, movement

# Takes a gradient for each output, then the tensors that it reads, and gives one for each input.
Backward = Callable[[Sequence[Tensor], Sequence[Tensor]], Sequence[Tensor | None]]


class KeepsOverrides:
    """A context whose ops may be differentiated later, by a tape that is not recording now."""

    def keep_override(
        self, name: str, backward: Backward, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
    ) -> None:
        """Hears that `outputs`, made by the latest ops, have this gradient. It reads nothing."""
        raise NotImplementedError


def override(
    name: str, backward: Backward, inputs: Sequence[Tensor], results: Sequence[Tensor]
) -> list[Tensor]:
    """Tensors equal to `results`, whose gradient goes through `backward` to `inputs` alone."""
    state = local.state
    if isinstance(state.context, KeepsOverrides) and results:
        # New values, since one that is also used elsewhere keeps its ordinary gradient there.
        results = [movement.identity(result._alias(None)) for result in results]
        state.context.keep_override(name, backward, inputs, results)
    return record_override(name, backward, inputs, (), results)


def record_override(
    name: str,
    backward: Backward,
    inputs: Sequence[Tensor],
    reads: Sequence[Tensor],
    results: Sequence[Tensor],
) -> list[Tensor]:
    """`override` for the tapes and accumulators that are watching now. They save `reads`."""
    outputs = [result._alias(None) for result in results]
    watcher: Any = local.state.watcher
    if watcher is not None and any(map(watcher.tracks, inputs)):
        watcher.record(_Override(name, backward, inputs, outputs), [*inputs, *reads], {}, outputs)
    return outputs


class _Override:
    """The op that tapes record. Its inputs are followed by the tensors that `backward` reads."""

    single_output = False
    tangent = None

    def __init__(
        self, name: str, backward: Backward, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
    ) -> None:
        self.name = name
        self._backward = backward
        self._inputs = [(x._dtype, x._shape) for x in inputs]
        self._outputs = [(y._dtype, y._shape) for y in outputs]
        # An unused output gets zeros, whose shape may be known only from the output itself.
        self._keeps_outputs = len(outputs) > 1 and not all(
            shapes.is_known(y._shape) for y in outputs
        )

    def saved(self, tracked: tuple[bool, ...]) -> Saved:
        count = len(self._inputs)
        return Saved(tuple([place >= count for place in range(len(tracked))]), self._keeps_outputs)

    def gradient(
        self, forward: Forward, upstream: Sequence[Tensor | None], needs: Sequence[bool]
    ) -> list[Tensor | None]:
        count = len(self._inputs)
        gradients: list[Tensor | None] = [None] * len(needs)
        if any(needs[:count]):
            given = [self._zeros(forward, i) if g is None else g for i, g in enumerate(upstream)]
            for place, found in enumerate(self._backward(given, forward.inputs[count:])):
                if needs[place]:
                    gradients[place] = checked_gradient(
                        self.name, place, found, *self._inputs[place]
                    )
        return gradients

    def _zeros(self, forward: Forward, index: int) -> Tensor:
        if self._keeps_outputs:
            return creation.zeros_like(forward.output[index])
        dtype, shape = self._outputs[index]
        return creation.zeros(shape, dtype)
