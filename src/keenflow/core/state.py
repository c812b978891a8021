"""What each thread is doing: where its ops go, and who watches them."""

import contextvars
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from keenflow.core.device_spec import ANYWHERE
from keenflow.core.tensor import Tensor

if TYPE_CHECKING:
    from keenflow.core.cancellation import CancellationManager
    from keenflow.core.contexts import Context
    from keenflow.core.devices import Kernel
    from keenflow.core.executors import Executor
    from keenflow.core.op import Op


class Interception(Protocol):
    """A context that gives ops their meaning in place of eager execution, as a trace does."""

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


class Observer(Protocol):
    """Hears of the eager ops and function calls of all threads, as a profiler does."""

    def ran(self, kernel: "Kernel", started_ns: int, ended_ns: int) -> None:
        """Called on the thread that ran the kernel, with times from `time.perf_counter_ns`."""


def quiet_numpy() -> contextvars.Context:
    """A context in which NumPy does not warn of overflow or NaN, as TensorFlow does not.

    Entering it costs a thirtieth of `np.errstate`, and leaves the user's settings alone.
    """
    context = contextvars.Context()
    context.run(np.seterr, all="ignore")
    return context


class ThreadState:
    """The modes of one thread. Change them with `changed`, which keeps `plain` true to them.

    - `plain`: ops run at once on CPU:0 of the default context, unobserved. The short paths ask
      only this, and whether a tape records.
    - `context`: the trace that takes the ops, or None while they run eagerly.
    - `watcher`: None while no tape records.
    - `eager`: the context that runs eager ops, or None for the default one.
    - `device`: all the open device scopes merged. `on_host` says that it means CPU:0.
    - `inner_device`: only the scopes that were opened in the trace.
    - `is_async`: the thread's executor in the default context queues ops.
    - `lanes`: while a function runs op by op, what gives the executor for a device's name.
    - `kernel`: the op that a device is running on this thread.
    """

    __slots__ = (
        "__weakref__",
        "cancellation",
        "context",
        "device",
        "eager",
        "inner_device",
        "is_async",
        "kernel",
        "lanes",
        "on_host",
        "plain",
        "run",
        "watcher",
    )

    def __init__(self) -> None:
        self.context: Interception | None = None
        self.watcher: Watcher | None = None
        self.eager: Context | None = None
        self.device = self.inner_device = ANYWHERE
        self.on_host = True
        self.is_async = False
        self.cancellation: CancellationManager | None = None
        self.lanes: Callable[[str], Executor] | None = None
        self.kernel: Kernel | None = None
        self.run = quiet_numpy().run
        _states.add(weakref.ref(self, _states.discard))
        self.refresh()

    def means_host(self) -> bool:
        """`on_host`, unless no type of device is asked for and the context prefers another."""
        return self.on_host and not (_preferred and self.device.device_type is self.eager is None)

    def refresh(self) -> None:
        self.plain = (
            (self.means_host() if _preferred else self.on_host)
            and self.context is self.eager is self.cancellation is None
            and not self.is_async
        )
        # Last, so that an observer that another thread adds meanwhile is not missed.
        if observers:
            self.plain = False


class _Local(threading.local):
    def __init__(self) -> None:
        self.state = ThreadState()


_states: "set[weakref.ref[ThreadState]]" = set()
observers: list[Observer] = []
_preferred = False
local = _Local()


@contextmanager
def changed(**modes: Any) -> Iterator[None]:
    """Gives fields of this thread's state other values for the block."""
    state = local.state
    previous = [(name, getattr(state, name)) for name in modes]
    try:
        for name, value in modes.items():
            setattr(state, name, value)
        state.refresh()
        yield
    finally:
        for name, value in previous:
            setattr(state, name, value)
        state.refresh()


def switch_context(context: Interception | None) -> AbstractContextManager[None]:
    """Sends this thread's ops to `context`, out of sight of the tapes that are recording now."""
    return changed(context=context, watcher=None, inner_device=ANYWHERE)


def add_observer(observer: Observer) -> None:
    """Takes every thread off the short paths, until the last observer is removed."""
    observers.append(observer)
    for state in _live_states():
        state.plain = False


def remove_observer(observer: Observer) -> None:
    observers.remove(observer)
    for state in _live_states():
        state.refresh()


def prefer_other_devices(is_so: bool) -> None:
    """Whether the default context has, or may yet find, a device that it prefers to the CPU."""
    global _preferred
    _preferred = is_so
    for state in _live_states():
        state.refresh()


def _live_states() -> list[ThreadState]:
    return [state for reference in _states.copy() if (state := reference()) is not None]
