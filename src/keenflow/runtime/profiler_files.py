"""What a profile is saved as: a Chrome trace, and a table of where the time went."""

import datetime
import errno
import json
import math
import os
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from keenflow.core import errors

_ERRORS = {
    errno.EACCES: errors.PermissionDeniedError,
    errno.EPERM: errors.PermissionDeniedError,
    errno.EROFS: errors.PermissionDeniedError,
    errno.ENOSPC: errors.ResourceExhaustedError,
}


class Event(NamedTuple):
    """A stretch of one thread's time, in nanoseconds from the start of the profile."""

    thread: int
    start: int
    duration: int
    kind: str
    name: str
    details: Mapping[str, Any]


def plain(value: Any) -> Any:
    """The value if JSON can hold it, else its text."""
    fits = type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value))
    return value if fits else str(value)


def prepare(logdir: str | os.PathLike[str]) -> Path:
    """Makes the folder under which TensorFlow keeps its profiles."""
    parent = Path(os.fsdecode(logdir)).absolute() / "plugins" / "profile"
    with _writing(parent):
        parent.mkdir(parents=True, exist_ok=True)
    return parent


def save(parent: Path, events: list[Event], thread_names: Mapping[int, str]) -> Path:
    """Writes a new folder, which appears whole or not at all."""
    # An event comes before those that it encloses.
    events.sort(key=lambda event: (event.thread, event.start, -event.duration))
    name = f"{datetime.datetime.now():%Y_%m_%d_%H_%M_%S_%f}_{os.getpid()}"
    draft = parent / f".{name}"
    with _writing(parent):
        draft.mkdir(parents=True)
        try:
            _write(draft / "trace.json", _chrome_trace(events, thread_names))
            _write(draft / "costs.txt", _cost_table(events))
            return draft.rename(parent / name)
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            raise


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        kind = _ERRORS.get(failure.errno or 0, errors.FailedPreconditionError)
        raise kind(None, None, f"Cannot write a profile under {folder}: {failure}") from None


def _write(path: Path, pieces: Iterator[str]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())


def _chrome_trace(events: Sequence[Event], thread_names: Mapping[int, str]) -> Iterator[str]:
    """Names as metadata ("M") events, and a complete ("X") event, in microseconds, for each."""
    pid = os.getpid()
    yield '{"displayTimeUnit": "ns", "traceEvents": [\n'
    yield json.dumps({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": "keenflow"}})
    for tid, name in thread_names.items():
        record = {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}
        yield ",\n" + json.dumps(record)
    for event in events:
        record = {
            "ph": "X",
            "name": event.name,
            "cat": event.kind,
            "pid": pid,
            "tid": event.thread,
            "ts": event.start / 1000,
            "dur": event.duration / 1000,
            "args": event.details,
        }
        yield ",\n" + json.dumps(record)
    yield "\n]}\n"


def _cost_table(events: Sequence[Event]) -> Iterator[str]:
    """A row for each kind and name, by self time: its own, less that of the events in it."""
    calls: Counter[tuple[str, str]] = Counter()
    total: Counter[tuple[str, str]] = Counter()
    own: Counter[tuple[str, str]] = Counter()
    around: list[Event] = []
    for event in events:
        while around and not _encloses(around[-1], event):
            around.pop()
        if around:
            own[around[-1].kind, around[-1].name] -= event.duration
        around.append(event)
        key = event.kind, event.name
        calls[key] += 1
        total[key] += event.duration
        own[key] += event.duration
    whole = own.total() or 1
    yield f"{'self ms':>11} {'share':>6} {'total ms':>11} {'calls':>8} {'mean us':>11}  "
    yield f"{'kind':<8}  name\n"
    for key, cost in own.most_common():
        kind, name = key
        yield (
            f"{cost / 1e6:11.3f} {cost / whole:6.1%} {total[key] / 1e6:11.3f} {calls[key]:8} "
            f"{total[key] / calls[key] / 1e3:11.1f}  {kind:<8}  {' '.join(name.split())}\n"
        )


def _encloses(outer: Event, inner: Event) -> bool:
    ends_later = outer.start + outer.duration >= inner.start + inner.duration
    return outer.thread == inner.thread and ends_later
