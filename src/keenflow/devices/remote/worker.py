"""The two handlers that keenflow adds to a Dask worker."""

import asyncio
from collections.abc import Sequence
from typing import Any

from distributed.comm import Comm
from distributed.core import Status
from distributed.protocol.serialize import ToPickle

from keenflow.core.version import VERSION
from keenflow.devices.remote.peers import TAKE, Peers
from keenflow.devices.remote.protocol import Entry, Peer, unavailable
from keenflow.devices.remote.session import Session

SERVE = "keenflow_serve"


def install(dask_worker: Any) -> str:
    """Each client has this run in each worker. Dask fills in the argument by its name."""
    if SERVE not in dask_worker.handlers:
        host = _Host(dask_worker.rpc)
        dask_worker.handlers.update({SERVE: host.serve, TAKE: host.hand_over})
    return VERSION


class _Host:
    def __init__(self, rpc: Any) -> None:
        self._rpc = rpc
        self._sessions: dict[str, Session] = {}

    async def serve(self, comm: Comm, peer: Sequence[str]) -> Status:
        """A session lasts as long as its connection, so a client that dies leaves nothing."""
        own, loop = Peer(*peer), asyncio.get_running_loop()
        outbox: asyncio.Queue[list[Entry]] = asyncio.Queue()

        def send(events: list[Entry]) -> None:
            loop.call_soon_threadsafe(outbox.put_nowait, events)

        session = self._sessions[own.session] = Session(own, Peers(self._rpc, own), send)
        writer = asyncio.create_task(_write(comm, outbox))
        try:
            await comm.write("ready")
            while True:
                session.accept(*(await comm.read())[0])
        except OSError:
            return Status.dont_reply
        finally:
            del self._sessions[own.session]
            session.close()
            writer.cancel()
            comm.abort()

    async def hand_over(self, session: str, taker: str, number: int) -> list[Any]:
        found = self._sessions.get(session)
        if found is None:
            return [ToPickle(unavailable("The worker that held the tensor has been replaced"))]
        return [ToPickle(await found.peers.hand_over(taker, number))]


async def _write(comm: Comm, outbox: "asyncio.Queue[list[Entry]]") -> None:
    try:
        while True:
            await comm.write([ToPickle(await outbox.get())], on_error="raise")
    except OSError:
        pass
    finally:
        comm.abort()
