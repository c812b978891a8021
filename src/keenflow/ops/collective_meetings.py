"""Where the members of a collective meet, and what becomes of a meeting that goes wrong."""

import abc
import functools
import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from keenflow.core import errors, shapes
from keenflow.core.cancellation import CancellationManager
from keenflow.core.contexts import Context
from keenflow.core.device_spec import DeviceSpec
from keenflow.core.dtypes import DType
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array
from keenflow.ops.accumulate import truncated_quotient

_DEFAULT_TIMEOUT_SECONDS = 300.0
MERGES: dict[str, np.ufunc] = {
    "Add": np.add,
    "Mul": np.multiply,
    "Min": np.minimum,
    "Max": np.maximum,
}


class Ticket(NamedTuple):
    """What one member brings to a meeting, besides its value. All but `member` must agree."""

    group_key: int
    instance_key: int
    group_size: int
    timeout: float
    member: DeviceSpec
    kind: str = ""
    merge: str = ""
    final: str = ""
    dtype: DType | None = None
    shape: Shape = None

    def error(self, kind: type[errors.OpError], problem: str) -> errors.OpError:
        where = f"Collective instance {self.instance_key} of group {self.group_key}"
        return kind(None, None, f"{where}: {problem}")

    def describe(self) -> str:
        work = " ".join(filter(None, (self.kind, self.merge, self.final)))
        given = f"{self.dtype and self.dtype.name}{shapes.show(self.shape)}"
        return f"{self.member.to_string()} has a {work} of {given}"


class Elsewhere(abc.ABC):
    """A member's value in a device's own memory."""

    @abc.abstractmethod
    def to_host(self) -> Array: ...

    @abc.abstractmethod
    def combined(self, tickets: Sequence[Ticket], values: Sequence[Any]) -> Sequence[Any] | None:
        """Each member's result, as a buffer of its device, or None to leave it to the host."""


def timeout_of(timeout_seconds: float) -> float:
    """An op's own limit, or else the default."""
    if timeout_seconds > 0:
        return min(timeout_seconds, threading.TIMEOUT_MAX)
    text = os.environ.get("KEENFLOW_COLLECTIVE_TIMEOUT", _DEFAULT_TIMEOUT_SECONDS)
    try:
        if 0 < float(text) <= threading.TIMEOUT_MAX:
            return float(text)
    except ValueError:
        pass
    raise errors.invalid(f"KEENFLOW_COLLECTIVE_TIMEOUT must be a number of seconds, not {text!r}")


class _Meeting:
    def __init__(self, first: Ticket) -> None:
        self.first = first
        self.tickets: list[Ticket] = []
        self.values: list[Array | None] = []
        self.results: Sequence[Array] = ()
        self.error: errors.OpError | None = None
        self.over = threading.Event()
        self.expires = time.monotonic() + first.timeout


class Rendezvous:
    """The meetings of one context. A cluster puts a subclass here that reaches other processes.

    Members are ordered by their devices' names; those on one device, by their arrival.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._open: dict[tuple[int, int], _Meeting] = {}
        self._sizes: dict[int, int] = {}
        self._aborted: errors.OpError | None = None
        _all.add(self)

    def meet(
        self, ticket: Ticket, value: Array | None, cancellation: CancellationManager | None
    ) -> Array:
        """Waits for the other members, and returns this one's result."""
        meeting, place = self._arrive(ticket, value)
        cancel = functools.partial(
            self._end, meeting, ticket.error(errors.CancelledError, "a member was cancelled")
        )
        try:
            if place == ticket.group_size - 1 and meeting.error is None:
                meeting.results = self._settle(meeting.tickets, meeting.values)
                meeting.over.set()
            with nullcontext() if cancellation is None else cancellation.on_cancel(cancel):
                if not meeting.over.wait(ticket.timeout):
                    self._end(meeting, _timed_out(meeting, ticket))
                    meeting.over.wait()
        except BaseException as failure:
            known = isinstance(failure, errors.OpError)
            meeting.error = failure if known else _member_failed(ticket, failure)  # type: ignore[assignment]
            self._end(meeting, meeting.error)
            meeting.over.set()
            raise
        if meeting.error is not None:
            raise errors.again(meeting.error)
        return meeting.results[place]

    def excuse(self, ticket: Ticket, failure: BaseException) -> None:
        """A member that has failed will not come. The others hear so, now or when they arrive."""
        try:
            meeting, _ = self._arrive(ticket, None)
        except errors.OpError:
            return
        meeting.error = meeting.error or _member_failed(ticket, failure)
        meeting.over.set()

    def fail_waiting(self, error: errors.OpError, chosen: Callable[[Ticket], bool]) -> None:
        """Ends each open meeting whose first ticket is `chosen`."""
        with self._lock:
            for meeting in list(self._open.values()):
                if chosen(meeting.first):
                    self._end(meeting, meeting.first.error(type(error), error.message))

    def abort(self, error: errors.OpError) -> None:
        """Fails every collective, waiting or still to come."""
        with self._lock:
            self._aborted = self._aborted or error
            self.fail_waiting(error, lambda ticket: True)

    def _arrive(self, ticket: Ticket, value: Array | None) -> tuple[_Meeting, int]:
        key = ticket.group_key, ticket.instance_key
        with self._lock:
            if self._aborted is not None:
                raise ticket.error(type(self._aborted), self._aborted.message)
            meeting = self._open.get(key)
            if meeting is not None and meeting.error is not None and _is_stale(meeting, ticket):
                meeting = None
            self._check_size(ticket, meeting)
            if meeting is None:
                meeting = self._open[key] = _Meeting(ticket)
            meeting.tickets.append(ticket)
            meeting.values.append(value)
            if len(meeting.tickets) == ticket.group_size:
                self._sizes[ticket.group_key] = ticket.group_size
                del self._open[key]
            return meeting, len(meeting.tickets) - 1

    def _settle(self, tickets: Sequence[Ticket], values: Sequence[Array | None]) -> Sequence[Array]:
        """Each member's result, in the order of arrival. One computation gives all equal bits."""
        check_agreement(tickets)
        order = sorted(range(len(tickets)), key=lambda place: tickets[place].member)
        given = [value for place in order if (value := values[place]) is not None]
        first: Any = given[0] if given else None
        ordered = [tickets[place] for place in order]
        combined = first.combined(ordered, given) if isinstance(first, Elsewhere) else None
        if combined is None:
            given = [x.to_host() if isinstance(x, Elsewhere) else x for x in given]
            combined = _combine(tickets[0], given)
        results = dict(zip(order, combined, strict=True))
        return [results[place] for place in range(len(tickets))]

    def _check_size(self, ticket: Ticket, meeting: _Meeting | None) -> None:
        size = meeting.first.group_size if meeting else self._sizes.get(ticket.group_key)
        if size not in (None, ticket.group_size):
            problem = f"the group has size {size}, but {ticket.member.to_string()} gives size"
            error = ticket.error(errors.InternalError, f"{problem} {ticket.group_size}")
            if meeting is not None:
                self._end(meeting, error)
            raise errors.again(error)

    def _end(self, meeting: _Meeting, error: errors.OpError | None) -> None:
        """Fails a meeting unless all its members have come. The next arrival starts a new one."""
        key = meeting.first.group_key, meeting.first.instance_key
        with self._lock:
            if self._open.get(key) is meeting:
                del self._open[key]
                meeting.error = meeting.error or error
                meeting.over.set()


def rendezvous_of(context: Context) -> Rendezvous:
    found: Rendezvous = context._resources.get(Rendezvous) or context._resources.setdefault(
        Rendezvous, Rendezvous()
    )
    return found


def abort_collectives(context: Context, error: errors.OpError) -> None:
    """Makes every collective of the context, waiting or still to come, raise `error`."""
    rendezvous_of(context).abort(error)


def _is_stale(meeting: _Meeting, ticket: Ticket) -> bool:
    """A failure is news only to those who have not heard it, and only until they would give up."""
    waiting = {other.member for other in meeting.tickets}
    return ticket.member in waiting or time.monotonic() > meeting.expires


def _member_failed(ticket: Ticket, failure: BaseException) -> errors.OpError:
    cause = f"{type(failure).__name__}: {failure}"
    return ticket.error(errors.AbortedError, f"{ticket.member.to_string()} failed with {cause}")


def _timed_out(meeting: _Meeting, ticket: Ticket) -> errors.OpError:
    present = ", ".join(other.member.to_string() for other in meeting.tickets)
    return ticket.error(
        errors.DeadlineExceededError,
        f"after {ticket.timeout:g} s, only {len(meeting.tickets)} of {ticket.group_size} members "
        f"have joined: {present}",
    )


def check_agreement(tickets: Sequence[Ticket]) -> None:
    first = tickets[0]
    for other in tickets:
        if other[5:] != first[5:]:
            problem = f"the members disagree: {first.describe()}, but {other.describe()}"
            raise first.error(errors.InvalidArgumentError, problem)


def _combine(ticket: Ticket, values: Sequence[Array]) -> Sequence[Array]:
    count = ticket.group_size
    if ticket.kind == "broadcast":
        if len(values) != 1:
            problem = f"a broadcast needs one sender, but has {len(values)}"
            raise ticket.error(errors.InvalidArgumentError, problem)
        return [values[0]] * count
    if ticket.kind == "gather":
        return [np.concatenate(values)] * count
    if ticket.kind == "all-to-all":
        pieces = [np.split(value, count) for value in values]
        return [np.concatenate(column) for column in zip(*pieces, strict=True)]
    total = np.asarray(functools.reduce(MERGES[ticket.merge], values))
    if ticket.final == "Div":
        divisor = np.array(count, total.dtype)
        is_integer = total.dtype.kind in "iu"
        total = truncated_quotient(total, divisor) if is_integer else total / divisor
    return np.split(total, count) if ticket.kind == "reduce-scatter" else [total] * count


_all: "weakref.WeakSet[Rendezvous]" = weakref.WeakSet()


def _after_fork() -> None:
    """The members that were waiting are threads of the parent."""
    for rendezvous in _all:
        rendezvous._lock, rendezvous._open = threading.RLock(), {}


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
