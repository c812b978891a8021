"""A worker's side of collectives. The client holds the meetings: see `meetings`."""

import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any

from keenflow.core.cancellation import CancellationManager
from keenflow.core.tensor import Array
from keenflow.devices.remote.peers import Peers, owned
from keenflow.devices.remote.protocol import Arrival, Failure, Follow, Lead
from keenflow.ops.collective_meetings import Rendezvous, Ticket


class Call(threading.local):
    """The client's request that a thread is serving, and where the client's replies come."""

    number: int
    replies: SimpleQueue[Lead | Follow | Failure]


class WorkerRendezvous(Rendezvous):
    def __init__(self, peers: Peers, answer: Callable[[int, Any], None]) -> None:
        super().__init__()
        self.call = Call()
        self._peers = peers
        self._answer = answer

    def meet(
        self, ticket: Ticket, value: Array | None, cancellation: CancellationManager | None
    ) -> Array:
        self._answer(self.call.number, Arrival(ticket))
        reply = self.call.replies.get()
        if isinstance(reply, Failure):
            raise reply.error()
        if isinstance(reply, Lead):
            result = self._lead(reply, value, ticket.timeout)
        else:
            self._peers.offer(reply.leader.session, reply.number, value)
            # A value and its result may have the same giver and taker, so their numbers differ.
            result = owned(self._peers.take(reply.leader, ~reply.number, ticket.timeout).result())
        if isinstance(result, Failure):
            raise result.error()
        return result

    def excuse(self, ticket: Ticket, failure: BaseException) -> None:
        self._answer(self.call.number, Arrival(ticket, Failure.of(failure)))

    def _lead(self, plan: Lead, own: Array | None, timeout: float) -> Array | Failure:
        others = {i: party for i, party in enumerate(plan.parties) if i != plan.place}
        takes = {
            i: self._peers.take(x.peer, x.number, timeout) for i, x in others.items() if x.peer
        }
        values = [takes[i].result() if i in takes else x.value for i, x in enumerate(plan.parties)]
        values[plan.place] = own
        results = self._results([party.ticket for party in plan.parties], values)
        for place, party in others.items():
            if party.peer is None:
                self._answer(party.number, results[place])
            else:
                self._peers.offer(party.peer.session, ~party.number, results[place])
        mine: Array | Failure = results[plan.place]
        # A broadcast's result is the sender's value as it arrived.
        return mine if own is not None else owned(mine)

    def _results(self, tickets: Sequence[Ticket], values: Sequence[Any]) -> Sequence[Any]:
        for value in values:
            if isinstance(value, Failure):
                return [value] * len(values)
        try:
            return self._settle(tickets, values)
        except Exception as error:
            return [Failure.of(error)] * len(values)
