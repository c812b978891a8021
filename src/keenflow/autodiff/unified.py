"""`runtime.Tape`: a tape that takes its gradients from a registry."""

import functools
from typing import Any, Self

from keenflow.autodiff.recording import Recording
from keenflow.autodiff.registry import GradientRegistry
from keenflow.autodiff.tape import GradientTape, UnconnectedGradients
from keenflow.core import errors, nest
from keenflow.core.op import Gradient, Op


class _RegistryRecording(Recording):
    __slots__ = ("registry",)

    has_rules = True

    def __init__(self, watches_variables: bool, registry: GradientRegistry) -> None:
        super().__init__(watches_variables)
        self.registry = registry

    def rule_for(self, op: Op) -> Gradient:
        # A custom gradient and a copy between devices are not ops that one could register.
        if not isinstance(op, Op) or op.name.startswith("_"):
            return super().rule_for(op)
        return functools.partial(self.registry._gradient, op)


class Tape(GradientTape):
    """A `tf.GradientTape` that looks each op up in `registry`, eagerly or in any trace.

    Without a registry, every op has its usual gradient. It can watch before it is entered.
    """

    def __init__(
        self,
        registry: GradientRegistry | None = None,
        *,
        persistent: bool = False,
        watch_accessed_variables: bool = True,
    ) -> None:
        if not isinstance(registry, GradientRegistry | None):
            raise TypeError(f"A Tape takes a GradientRegistry or None, not {registry!r}.")
        super().__init__(persistent, watch_accessed_variables)
        self._registry = registry
        self._begin()

    def _begin(self) -> None:
        watches, registry = self._watches_variables, self._registry
        tape = Recording(watches) if registry is None else _RegistryRecording(watches, registry)
        self._recording, self._variables = tape, tape.variables

    def __enter__(self) -> Self:
        if self._recording is None:
            self._begin()
        super().__enter__()
        return self

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
    ) -> Any:
        """As for `tf.GradientTape`, but a wrong count of `output_gradients` is an op error."""
        if output_gradients is not None:
            given, wanted = len(nest.flatten(output_gradients)), len(nest.flatten(target))
            if given != wanted:
                raise errors.invalid(f"Got {given} output_gradients for {wanted} targets")
        return super().gradient(target, sources, output_gradients, unconnected_gradients)
