"""What each thread is doing: the context that its ops go to, and the tapes that watch them."""

import contextvars
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from keenflow.core.tensor import Tensor

if TYPE_CHECKING:
    from keenflow.core.op import Op


class Context(Protocol):
    """Gives ops their meaning in place of eager execution, as a trace does."""

    def execute(
        self, op: "Op", inputs: Sequence[Tensor], attrs: Mapping[str, Any]
    ) -> Sequence[Tensor]:
        """Runs or records an op. `inputs` is flat, and `attrs` has its defaults filled in."""

    def variable_created(self, variable: Any) -> None:
        """Hears of a variable made in this context. It may refuse by raising."""

    def variable_read(self, variable: Any) -> None:
        """Hears that a trainable variable is about to be read."""

    def evaluate(self, tensor: Tensor) -> Tensor:
        """Computes one of this context's tensors now, for a variable's initial value."""


class Watcher(Protocol):
    """The tapes that are recording on a thread."""

    def record(
        self,
        op: "Op",
        inputs: Sequence[Tensor],
        attrs: Mapping[str, Any],
        outputs: Sequence[Tensor],
    ) -> None:
        """Hears of an op that has run, if any of its inputs has a place on some tape."""

    def record_one(
        self, op: "Op", inputs: Sequence[Tensor], attrs: Mapping[str, Any], output: Tensor
    ) -> None:
        """`record` for an op that always has exactly one output."""

    def variable_read(self, variable: Any) -> None:
        """Hears that a trainable variable is about to be read."""

    def record_read(
        self, op: "Op", variable: Any, attrs: Mapping[str, Any], output: Tensor
    ) -> None:
        """`variable_read` if it is trainable, then `record_one` for the eager op that read it."""


def quiet_numpy() -> contextvars.Context:
    """A context in which NumPy does not warn of overflow or NaN, as TensorFlow does not.

    Entering it costs a thirtieth of `np.errstate`, and leaves the user's settings alone.
    """
    context = contextvars.Context()
    context.run(np.seterr, all="ignore")
    return context


class ThreadState:
    """`context` is None while ops run eagerly, and `watcher` is None while no tape records."""

    __slots__ = ("context", "run", "watcher")

    def __init__(self) -> None:
        self.context: Context | None = None
        self.watcher: Watcher | None = None
        self.run = quiet_numpy().run


class _Local(threading.local):
    def __init__(self) -> None:
        self.state = ThreadState()


local = _Local()


@contextmanager
def switch_context(context: Context | None) -> Iterator[None]:
    """Sends this thread's ops to `context`, out of sight of the tapes that are recording now."""
    state = local.state
    previous = state.context, state.watcher
    state.context, state.watcher = context, None
    try:
        yield
    finally:
        state.context, state.watcher = previous
