"""The profiler: it records what all threads run between `start` and `stop`."""

import os
import threading
import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from keenflow.core import errors, spans, state
from keenflow.core.devices import Kernel
from keenflow.core.locks import new_lock
from keenflow.runtime import profiler_files
from keenflow.runtime.profiler_files import Event

_MOST_EVENTS = 1_000_000
_LEVEL_OF_TRACES, _LEVEL_OF_OPS = 1, 2


class ProfilerOptions(NamedTuple):
    """What to record.

    - `host_tracer_level`: 0 is nothing, 1 only `Trace` blocks, 2 and 3 also ops and functions.
    - `python_tracer_level`: must be 0. Python's calls are not traced.
    - `device_tracer_level`: 0 leaves out the ops of devices other than the host's CPUs.
    - `delay_ms`: what begins in this long after `start` is left out.
    """

    host_tracer_level: int = 2
    python_tracer_level: int = 0
    device_tracer_level: int = 1
    delay_ms: int | None = None


class _Session:
    def __init__(self, logdir: Path, options: ProfilerOptions) -> None:
        self.logdir = logdir
        self.options = options
        self.origin_ns = time.perf_counter_ns() + int(1e6 * (options.delay_ms or 0))
        self.events: list[Event] = []
        self.thread_names: dict[int, str] = {}
        self.overflowed = False

    def add(
        self, kind: str, name: str, started_ns: int, ended_ns: int, details: Mapping[str, Any]
    ) -> None:
        if started_ns < self.origin_ns:
            return
        if len(self.events) >= _MOST_EVENTS:
            self.overflowed = True
            return
        thread = threading.get_native_id()
        if thread not in self.thread_names:
            self.thread_names[thread] = threading.current_thread().name
        start, duration = started_ns - self.origin_ns, ended_ns - started_ns
        self.events.append(Event(thread, start, duration, kind, name, details))

    def ran(self, kernel: Kernel, started_ns: int, ended_ns: int) -> None:
        if kernel.device.is_host or self.options.device_tracer_level:
            kind = "op" if kernel.op.body is None else "function"
            self.add(kind, kernel.name, started_ns, ended_ns, {"device": kernel.device.name})


_session: _Session | None = None
_switching = new_lock()


def start(logdir: str | os.PathLike[str], options: ProfilerOptions | None = None) -> None:
    """Starts to profile. The folder is made now, so that a bad one costs no profile."""
    global _session
    options = _checked(ProfilerOptions() if options is None else options)
    with _switching:
        if _session is not None:
            raise errors.AlreadyExistsError(None, None, "Another profiler is running")
        _session = _Session(profiler_files.prepare(logdir), options)
        if options.host_tracer_level >= _LEVEL_OF_OPS:
            spans.listeners.append(_session.add)
            state.add_observer(_session)


def stop(save: bool = True) -> Path | None:
    """Stops, and returns the new folder that holds `trace.json` and `costs.txt`."""
    global _session
    with _switching:
        session, _session = _session, None
        if session is None:
            raise errors.UnavailableError(None, None, "No profiler is running")
        if session.options.host_tracer_level >= _LEVEL_OF_OPS:
            state.remove_observer(session)
            spans.listeners.remove(session.add)
    if not save:
        return None
    # Copies, since an op that another thread has in hand may still report.
    folder = profiler_files.save(session.logdir, session.events.copy(), session.thread_names.copy())
    if session.overflowed:
        message = f"The profile in {folder} holds only the first {_MOST_EVENTS} events."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return folder


def _checked(options: ProfilerOptions) -> ProfilerOptions:
    if not isinstance(options, ProfilerOptions):
        raise TypeError(f"`options` must be a ProfilerOptions, not {options!r}")
    highest = {"host_tracer_level": 3, "python_tracer_level": 1, "device_tracer_level": 1}
    for field, most in highest.items():
        if (level := getattr(options, field)) not in range(most + 1):
            raise errors.invalid(f"{field} must be from 0 to {most}, but is {level!r}")
    if not 0 <= (options.delay_ms or 0) < 1 << 63:
        raise errors.invalid(f"delay_ms must be None or from 0 up, but is {options.delay_ms}")
    if options.python_tracer_level:
        raise NotImplementedError("keenflow has no Python tracer: python_tracer_level must be 0.")
    return options


class Profile:
    """Profiles a `with` block. Afterwards `folder` is what `stop` returned."""

    def __init__(
        self, logdir: str | os.PathLike[str], options: ProfilerOptions | None = None
    ) -> None:
        self._logdir = logdir
        self._options = options
        self.folder: Path | None = None

    def __enter__(self) -> "Profile":
        start(self._logdir, self._options)
        return self

    def __exit__(self, *exception: object) -> None:
        self.folder = stop()


class Trace:
    """Marks a `with` block in the profile, if one is being taken. Keywords become its details."""

    __slots__ = ("_details", "_name", "_started_ns")

    def __init__(self, name: str, **kwargs: Any) -> None:
        self._name = name
        self._details = kwargs
        self._started_ns = 0

    def set_metadata(self, **kwargs: Any) -> None:
        self._details.update(kwargs)

    def __enter__(self) -> "Trace":
        self._started_ns = 0 if _session is None else time.perf_counter_ns()
        return self

    def __exit__(self, *exception: object) -> None:
        session = _session
        if session is not None and session.options.host_tracer_level >= _LEVEL_OF_TRACES:
            ended_ns = time.perf_counter_ns()
            details = {key: profiler_files.plain(value) for key, value in self._details.items()}
            session.add("trace", str(self._name), self._started_ns, ended_ns, details)
