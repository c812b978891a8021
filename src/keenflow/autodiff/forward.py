"""`tf.autodiff.ForwardAccumulator`."""

from typing import Any, Self

from keenflow.autodiff.tangents import Accumulation, Underivable, watcher_of
from keenflow.autodiff.tape import UnconnectedGradients, seed_for
from keenflow.core import nest
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import INEXACT
from keenflow.core.state import local
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.ops.creation import zeros_like


class ForwardAccumulator:
    """Computes, as ops run, their derivatives when `primals` move in the direction `tangents`."""

    def __init__(self, primals: Any, tangents: Any) -> None:
        self._accumulation = Accumulation()
        self._active = False
        flat = nest.flatten(primals)
        if len(set(map(id, flat))) < len(flat):
            raise ValueError(
                "A tensor is given as a primal more than once. Give it once, with the sum of its "
                "tangents."
            )
        self._watch(primals, tangents)

    def _watch(self, primals: Any, tangents: Any) -> None:
        """Adds to the tangents that the primals have."""
        nest.assert_same_structure(primals, tangents, check_types=False)
        for primal, given in zip(nest.flatten(primals), nest.flatten(tangents), strict=True):
            identity = _identity(primal)
            if primal._dtype in INEXACT:
                tangent: Any = seed_for(primal, to_tensor(given, primal._dtype))
                earlier = self._accumulation.tangent_of(identity)
                self._accumulation.give(identity, tangent if earlier is None else earlier + tangent)

    def __enter__(self) -> Self:
        if self._active:
            raise ValueError("This accumulator is still recording, so it cannot be entered again.")
        self._set_active(True)
        return self

    def __exit__(self, *exception: object) -> None:
        self._set_active(False)

    def _set_active(self, active: bool) -> None:
        state, own = local.state, self._accumulation
        watcher: Any = state.watcher
        tapes, accumulators = (watcher.tapes, watcher.accumulators) if watcher else ((), ())
        others = tuple([each for each in accumulators if each is not own])
        state.watcher = watcher_of(tapes, (*others, own) if active else others)
        own.outer_tapes = tapes if active else ()
        self._active = active

    def jvp(
        self,
        primals: Any,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
    ) -> Any:
        """The tangent of each tensor in the nest `primals`, which has been computed already."""
        zero = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO

        def fetch(tensor: Any) -> Tensor | None:
            tangent = self._accumulation.tangent_of(_identity(tensor))
            if isinstance(tangent, Underivable):
                raise LookupError(tangent.message)
            return zeros_like(tensor) if tangent is None and zero else tangent

        return nest.map_structure(fetch, primals)


def _identity(value: Any) -> Tensor:
    if not isinstance(value, TensorLike):
        raise TypeError(f"A primal must be a tensor or a variable, not {value!r}.")
    return value._identity()
