"""Summary writers, and each thread's default writer, step and condition."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from keenflow.core.contexts import current_context
from keenflow.core.resources import make_handle
from keenflow.core.state import local
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.formats.events import EventFile
from keenflow.formats.summary_ops import FlushSummaryWriter
from keenflow.function.modes import init_scope
from keenflow.graph.traced_tensor import TracedTensor

_MAX_QUEUE, _FLUSH_MILLIS = 10, 120_000


class _Defaults(threading.local):
    writer: "_FileWriter | None" = None
    step: Any = None
    condition: Any = True


defaults = _Defaults()


class SummaryWriter:
    """Where summaries go. This one drops them."""

    def set_as_default(self, step: Any = None) -> None:
        """For this thread, from now on."""

    @contextmanager
    def as_default(self, step: Any = None) -> Iterator[Any]:
        yield

    def init(self) -> None:
        """A writer is ready once it is made."""

    def flush(self) -> None:
        """Writes out what is queued."""

    def close(self) -> None:
        """Flushes, and takes no more."""


class _FileWriter(SummaryWriter):
    def __init__(self, file: EventFile) -> None:
        self._file = file
        self.handle: Tensor = make_handle(file)

    def set_as_default(self, step: Any = None) -> None:
        if self._file.is_closed:
            raise RuntimeError("This SummaryWriter is already closed.")
        defaults.writer = self
        if step is not None:
            defaults.step = step

    @contextmanager
    def as_default(self, step: Any = None) -> Iterator["SummaryWriter"]:
        """For this thread, within the block, whose end flushes."""
        outer_writer, outer_step = defaults.writer, defaults.step
        self.set_as_default(step)
        try:
            yield self
        finally:
            defaults.writer = outer_writer
            if step is not None:
                defaults.step = outer_step
            self.flush()

    def init(self) -> None:
        if self._file.is_closed:
            raise RuntimeError("This SummaryWriter is already closed.")

    def flush(self) -> None:
        FlushSummaryWriter(self.handle)

    def close(self) -> None:
        if local.state.context is not None:
            raise NotImplementedError("A SummaryWriter cannot be closed in a tf.function.")
        current_context().executor.wait()
        self._file.close()


def create_file_writer(
    logdir: Any,
    max_queue: Any = None,
    flush_millis: Any = None,
    filename_suffix: Any = None,
    name: str | None = None,
    experimental_trackable: bool = False,
    experimental_mesh: None = None,
) -> SummaryWriter:
    """Starts a new event file in `logdir`, at once even while a function is traced."""
    if experimental_trackable or experimental_mesh is not None:
        raise NotImplementedError(
            "keenflow's create_file_writer has no `experimental_trackable` or `experimental_mesh`."
        )
    if logdir is None:
        raise ValueError("create_file_writer needs a `logdir`.")
    file = EventFile(
        _setting(logdir, None),
        int(_setting(max_queue, _MAX_QUEUE)),
        int(_setting(flush_millis, _FLUSH_MILLIS)),
        os.fsdecode(_setting(filename_suffix, ".v2")),
    )
    return _FileWriter(file)


def _setting(given: Any, default: Any) -> Any:
    if isinstance(given, TracedTensor):
        raise ValueError(f"create_file_writer runs at once, so it cannot take {given!r}.")
    if isinstance(given, TensorLike):
        with init_scope():
            return given.numpy()  # type: ignore[attr-defined]
    return default if given is None else given


def create_noop_writer() -> SummaryWriter:
    return SummaryWriter()


def flush(writer: SummaryWriter | None = None, name: str | None = None) -> None:
    """Flushes `writer`, or else the default one if there is one."""
    writer = defaults.writer if writer is None else writer
    if writer is not None:
        if not isinstance(writer, SummaryWriter):
            raise ValueError(f"flush takes a SummaryWriter, not {writer!r}.")
        writer.flush()


def get_step() -> Any:
    return defaults.step


def set_step(step: Any) -> None:
    """The step of this thread's summaries that give none. A variable is read at each of them."""
    defaults.step = step


@contextmanager
def record_if(condition: Any) -> Iterator[None]:
    """`condition` is a bool, a tensor, or a function that gives one for each summary."""
    outer, defaults.condition = defaults.condition, condition
    try:
        yield
    finally:
        defaults.condition = outer
