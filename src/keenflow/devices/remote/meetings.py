"""The client's side of collectives with remote members.

Members meet in the client, which checks that they agree. Their values do not come here: one worker
is told to lead, and the others exchange values and results with it.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from keenflow.core import errors
from keenflow.core.cancellation import CancellationManager
from keenflow.core.contexts import Context
from keenflow.core.devices import Kernel
from keenflow.core.kernels import name_op
from keenflow.core.state import changed
from keenflow.devices.remote.channel import Channel
from keenflow.devices.remote.protocol import Arrival, Failure, Follow, Lead, Party, next_number
from keenflow.graph.ir import Node, Value
from keenflow.ops import collective_meetings
from keenflow.ops.collective_meetings import Rendezvous, Ticket, rendezvous_of
from keenflow.ops.collectives import excusing


class _Awaited(NamedTuple):
    """The result of a member in the client, which the leader will send."""

    leader: Channel
    number: int
    answers: SimpleQueue[Any]


class ClusterRendezvous(Rendezvous):
    """A remote member brings its channel in place of a value, and gets a `Lead` or a `Follow`."""

    def __init__(self, previous: Rendezvous) -> None:
        super().__init__()
        # The meetings that are open go on.
        vars(self).update(vars(previous))
        self._workers: dict[int, list[Channel]] = {}

    def meet(self, ticket: Ticket, value: Any, cancellation: CancellationManager | None) -> Any:
        result: Any = super().meet(ticket, value, cancellation)
        if type(result) is not _Awaited:
            return result
        try:
            answer = result.answers.get(timeout=ticket.timeout)
        except Empty:
            problem = f"{result.leader.peer.name} sent no result in {ticket.timeout:g} s"
            raise ticket.error(errors.DeadlineExceededError, problem) from None
        finally:
            result.leader.close_request(result.number)
        if type(answer) is Failure:
            raise answer.error()
        return np.array(answer, order="C")

    def lose(self, channel: Channel) -> None:
        """A group that has never met may be waiting for any worker, so it fails too."""
        with self._lock:
            for meeting in list(self._open.values()):
                known = self._workers.get(meeting.first.group_key)
                expected = not channel.is_retired if known is None else channel in known
                if expected or any(value is channel for value in meeting.values):
                    self._end(meeting, _lost(meeting.first, channel))

    def _arrive(self, ticket: Ticket, value: Any) -> Any:
        with self._lock:
            for channel in self._workers.get(ticket.group_key, ()):
                if channel.lost is not None and not channel.is_retired:
                    raise _lost(ticket, channel)
            if type(value) is Channel and value.lost is not None:
                raise _lost(ticket, value)
            return super()._arrive(ticket, value)

    def _settle(self, tickets: Sequence[Ticket], values: Sequence[Any]) -> Sequence[Any]:
        remote = [place for place, value in enumerate(values) if type(value) is Channel]
        self._workers[tickets[0].group_key] = [values[place] for place in remote]
        if not remote:
            return super()._settle(tickets, values)
        collective_meetings.check_agreement(tickets)
        # Instances take turns, which spreads the traffic of several over the workers.
        remote.sort(key=lambda place: tickets[place].member)
        head = remote[tickets[0].instance_key % len(remote)]
        leader = values[head]
        parties: list[Party] = []
        results: list[Any] = []
        for ticket, value in zip(tickets, values, strict=True):
            if type(value) is Channel:
                results.append(Follow(leader.peer, next_number()))
                parties.append(Party(ticket, results[-1].number, value.peer, None))
            else:
                results.append(_Awaited(leader, *leader.open_request()))
                parties.append(Party(ticket, results[-1].number, None, value))
        results[head] = Lead(parties, head)
        return results


def install(context: Context) -> ClusterRendezvous:
    rendezvous = rendezvous_of(context)
    if not isinstance(rendezvous, ClusterRendezvous):
        rendezvous = context._resources[Rendezvous] = ClusterRendezvous(rendezvous)
    return rendezvous


def _lost(ticket: Ticket, channel: Channel) -> errors.OpError:
    assert channel.lost is not None
    return ticket.error(errors.UnavailableError, channel.lost.message)


@contextmanager
def attending(
    channel: Channel, kernel: Kernel, inputs: Sequence[Value]
) -> Iterator[Callable[[Sequence[Any]], None]]:
    """Gives what runs a blocking op. If the op never comes to its collective, the others hear."""
    arrivals: list[Arrival] = []
    try:
        yield functools.partial(_attend, channel, kernel, arrivals)
    except errors.OpError as error:
        if arrivals:
            raise name_op(error, kernel.op) from None
        body: Any = kernel.op.body
        nodes = [Node(kernel.op, inputs, kernel.attrs, ())] if body is None else body.graph.nodes
        with changed(kernel=kernel), excusing(nodes):
            raise name_op(error, kernel.op) from None


def _attend(
    channel: Channel, kernel: Kernel, arrivals: list[Arrival], instruction: Sequence[Any]
) -> None:
    """The calling thread stands in for the worker at each meeting, until the op has ended."""
    rendezvous: Any = rendezvous_of(kernel.context)
    number, answers = channel.open_request()
    try:
        channel.send_now("call", number, kernel.cancellation is not None, *instruction)
        while type(answer := answers.get()) is Arrival:
            arrivals.append(answer)
            if answer.failure is not None:
                rendezvous.excuse(answer.ticket, answer.failure.error())
                continue
            try:
                reply = rendezvous.meet(answer.ticket, channel, kernel.cancellation)
            except errors.OpError as error:
                reply = Failure.of(error)
            channel.note("reply", number, reply)
    except BaseException:
        cancelled = errors.CancelledError(None, None, "The client was interrupted")
        channel.note("reply", number, Failure.of(cancelled))
        raise
    finally:
        channel.close_request(number)
    if answer is not None:
        raise channel.fleet.hear(answer)
