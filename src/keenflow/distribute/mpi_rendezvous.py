"""Takes the collective ops of one reserved group to the ranks of the MPI job."""

from collections.abc import Callable

import numpy as np

from keenflow.core import errors
from keenflow.core.cancellation import CancellationManager
from keenflow.core.contexts import Context
from keenflow.core.tensor import Array
from keenflow.distribute.mpi_world import Wait, World
from keenflow.ops.collective_meetings import Rendezvous, Ticket, rendezvous_of

GROUP_KEY = 0x4D5049  # "MPI"


class MpiRendezvous(Rendezvous):
    """Ranks meet in the order of their calls. Other groups meet where they did before."""

    def __init__(self, world: World, local: Rendezvous) -> None:
        super().__init__()
        self._world = world
        self._local = local

    def meet(
        self, ticket: Ticket, value: Array | None, cancellation: CancellationManager | None
    ) -> Array:
        if ticket.group_key != GROUP_KEY:
            return self._local.meet(ticket, value, cancellation)
        world, wait, label = self._world, Wait(ticket.timeout, cancellation), _label(ticket)
        if value is None:
            assert ticket.dtype is not None
            value = np.empty(ticket.shape, ticket.dtype._numpy)
        if ticket.group_size == world.size:
            if ticket.kind == "broadcast":
                return world.broadcast(value, label, wait)
            if ticket.kind == "gather":
                return world.gather(value, label, wait)
            if ticket.merge == "Add" and (ticket.final == "Id" or value.dtype.kind not in "iu"):
                total = world.sum(value, label, wait)
                if ticket.final == "Div":
                    total /= world.size
                return total if ticket.kind == "reduce" else np.split(total, world.size)[world.rank]
        problem = "this group key is reserved for MultiWorkerMirroredStrategy"
        raise ticket.error(errors.InvalidArgumentError, problem)

    def excuse(self, ticket: Ticket, failure: BaseException) -> None:
        if ticket.group_key == GROUP_KEY:
            self._world.abandon(failure)
        else:
            self._local.excuse(ticket, failure)

    def fail_waiting(self, error: errors.OpError, chosen: Callable[[Ticket], bool]) -> None:
        self._local.fail_waiting(error, chosen)

    def abort(self, error: errors.OpError) -> None:
        self._local.abort(error)
        self._world.abandon(error)


def _label(ticket: Ticket) -> str:
    """The instance key of a bucket is a checksum of the shapes in it, and else 0."""
    work = "mean" if ticket.final == "Div" else "sum" if ticket.kind == "reduce" else ticket.kind
    is_backward = ticket.instance_key < 0
    layout = -1 - ticket.instance_key if is_backward else ticket.instance_key
    batch = f" (in a list whose shapes and dtypes have the checksum {layout:x})" if layout else ""
    return f"a {'backward ' if is_backward else ''}{work}{batch}"


def connect(context: Context, world: World) -> None:
    local = rendezvous_of(context)
    if not isinstance(local, MpiRendezvous):
        context._resources[Rendezvous] = MpiRendezvous(world, local)
