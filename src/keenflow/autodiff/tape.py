"""`tf.GradientTape`."""

import enum
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from keenflow.autodiff.backward import backpropagate
from keenflow.autodiff.recording import Recording, Tapes, with_tape, without_tape
from keenflow.core import errors, nest, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DIFFERENTIABLE
from keenflow.core.state import local
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.ops import creation, gathering, measures, movement
from keenflow.ops.indexed_slices import IndexedSlices
from keenflow.ops.variable import unwrapped

__all__ = ["GradientTape", "UnconnectedGradients"]

# A target, and the gradient that it starts with if it can have one.
_Seed = tuple[Tensor, Tensor | None]


_is_tensor_like = type.__instancecheck__.__get__(TensorLike)


class UnconnectedGradients(enum.Enum):
    """What `gradient` gives for a source that the target does not depend on."""

    NONE = "none"
    ZERO = "zero"


class GradientTape:
    """Records the ops on watched tensors and trainable variables, to differentiate them."""

    # None until the tape is entered, and again once its one gradient is taken.
    _recording: Recording | None = None

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent = persistent
        self._watches_variables = watch_accessed_variables
        self._active = False
        self._variables: dict[int, Any] = {}

    def __enter__(self) -> "GradientTape":
        if self._active:
            raise ValueError("This tape is still recording, so it cannot be entered again.")
        tape = self._recording
        if tape is None:
            tape = self._recording = Recording(self._watches_variables)
            self._variables = tape.variables
        self._active = True
        state = local.state
        outer = state.watcher
        state.watcher = Tapes((tape,)) if outer is None else with_tape(outer, tape)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._active:
            self._stop()

    def __del__(self) -> None:
        self._release()

    def _stop(self) -> None:
        state = local.state
        watcher: Any = state.watcher
        alone = watcher is None or watcher.sole is self._recording
        state.watcher = None if alone else without_tape(watcher, self._recording)
        self._active = False

    def _release(self) -> None:
        tape, self._recording = self._recording, None
        if tape is not None:
            tape.release()

    def watch(self, tensor: Any) -> None:
        """Tracks a tensor, a variable, or a nest of them. Integers have no gradient to track."""
        tape = self._recording
        if tape is None:
            raise RuntimeError(
                "Cannot watch with a tape that is unused or used up. Enter it first."
            )
        for item in _flatten(tensor):
            if type(item) is IndexedSlices:
                item = item.values
            if not isinstance(item, TensorLike):
                raise ValueError(
                    f"Passed in object {item!r} of type {type(item).__name__!r}, "
                    "expected tf.Tensor or tf.Variable."
                )
            if not isinstance(item, Tensor):
                tape.watch_variable(item)
            elif item._dtype in DIFFERENTIABLE:
                tape.watch(item)

    def watched_variables(self) -> tuple[Any, ...]:
        """The variables that the tape watches, in the order in which they were made."""
        return tuple(sorted(self._variables.values(), key=lambda v: v._serial))

    @contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Hides the ops inside from this tape."""
        if not self._active:
            error = RuntimeError if self._recording is None else ValueError
            raise error("Cannot stop a tape that is not recording.")
        self._stop()
        try:
            yield
        finally:
            self.__enter__()

    def reset(self) -> None:
        """Forgets all that was watched and recorded, and goes on recording."""
        if not self._active:
            raise ValueError("Cannot reset a tape that is not recording.")
        self._stop()
        self._release()
        self.__enter__()

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
    ) -> Any:
        """The gradient of the sum of the targets for each source, nested as `sources` is."""
        tape = self._recording
        if tape is None:
            raise RuntimeError(
                "This tape holds no records. Either it was never entered, or it is non-persistent "
                "and has given its one set of gradients; pass persistent=True to compute more."
            )
        zero_if_unconnected = unconnected_gradients is not UnconnectedGradients.NONE and (
            UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
        )
        targets = _tensors(target, "target")
        flat_sources = _tensors(sources, "sources")
        given: list[Any] = [None] * len(targets)
        if output_gradients is not None:
            given = _flatten(output_gradients)
            if len(given) != len(targets):
                raise ValueError(f"Got {len(given)} output_gradients for {len(targets)} targets.")
            if any(seed is None for seed in given):
                raise ValueError("`output_gradients` cannot hold None. Use tf.ones_like(target).")
        if self._active and not self._persistent:
            self._stop()

        seeds = [*map(_seed, targets, given)]
        results = self._backward(tape, seeds, [source._identity() for source in flat_sources])
        if zero_if_unconnected:
            results = [
                creation.zeros_like(source) if result is None else result
                for source, result in zip(flat_sources, results, strict=True)
            ]
        if isinstance(sources, TensorLike):
            return results[0]
        return results if flat_sources is sources else nest.pack_sequence_as(sources, results)

    def jacobian(
        self,
        target: Any,
        sources: Any,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """The derivative of each element of `target` for each element of each source."""
        from keenflow.autodiff import jacobians  # Not needed at start-up.

        return jacobians.jacobian(
            self, target, sources, unconnected_gradients, parallel_iterations, experimental_use_pfor
        )

    def batch_jacobian(
        self,
        target: Any,
        source: Any,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """The Jacobian of each row of `target` for the same row of `source`."""
        from keenflow.autodiff import jacobians

        return jacobians.batch_jacobian(
            self, target, source, unconnected_gradients, parallel_iterations, experimental_use_pfor
        )

    def _backward(
        self, tape: Recording, seeds: Sequence[_Seed], sources: Sequence[Tensor]
    ) -> list[Tensor | None]:
        source_nodes = [tape.node_of(source) for source in sources]
        seeded = [
            (node, seed)
            for target, seed in seeds
            if seed is not None and (node := tape.node_of(target)) is not None
        ]
        consume = not self._persistent
        try:
            found = backpropagate(tape, seeded, set(filter(None, source_nodes)), consume, True)
        finally:
            if consume:
                self._release()
        return [
            _own_seed(source, seeds) if node is None else found.get(node)
            for source, node in zip(sources, source_nodes, strict=True)
        ]


def _seed(target: Any, given: Any) -> _Seed:
    if type(target) is IndexedSlices:
        if isinstance(given, IndexedSlices):
            given = given.values
        elif given is not None:
            given = gathering.gather(seed_for(target, given), target.indices)
        target = to_tensor(target.values)
    return target._identity(), seed_for(target, given)


def _own_seed(source: Tensor, seeds: Sequence[_Seed]) -> Tensor | None:
    """A source that is a target has a gradient, even if the tape does not watch it."""
    own = [seed for target, seed in seeds if target is source and seed is not None]
    return sum(own[1:], own[0]) if own else None


def _flatten(structure: Any) -> list[Any]:
    """The leaves. A flat list of tensors comes back as it is, the usual case."""
    if isinstance(structure, TensorLike):
        return [structure]
    if type(structure) is list and all(map(_is_tensor_like, structure)):
        return structure
    return list(map(unwrapped, nest.flatten(structure)))


def _tensors(structure: Any, argument: str) -> list[Any]:
    leaves = _flatten(structure)
    if leaves is not structure:
        for leaf in leaves:
            if not isinstance(leaf, TensorLike):
                raise TypeError(
                    f"Argument `{argument}` should be a tensor, a variable or a nest of them, "
                    f"but it holds {leaf!r}."
                )
    return leaves


def seed_for(target: Any, given: Any) -> Tensor | None:
    """`given`, or ones for None, as a tensor like `target`, if that can have a gradient."""
    if target._dtype not in DIFFERENTIABLE:
        return None
    if given is None:
        return creation.ones_like(target)
    if isinstance(given, TensorLike) and given._dtype is not target._dtype:
        raise errors.invalid(
            f"Got a {given._dtype.name} tensor in `output_gradients` for a "
            f"{target._dtype.name} target"
        )
    seed = to_tensor(given, target._dtype)
    if seed._shape == target._shape or (
        not shapes.is_known(target._shape) and shapes.compatible(seed._shape, target._shape)
    ):
        return seed
    return movement.broadcast_to(seed, measures.shape(target))
