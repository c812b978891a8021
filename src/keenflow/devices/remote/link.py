"""The client's use of Dask: its event loop, the scheduler's list of workers, and connections."""

import asyncio
import functools
import os
import pickle
import threading
from collections.abc import Coroutine, Mapping
from typing import Any, NamedTuple, TypeVar

from distributed.comm import Comm, connect
from distributed.core import send_recv

from keenflow.core import errors
from keenflow.core.locks import new_lock
from keenflow.core.version import VERSION
from keenflow.devices.remote import worker
from keenflow.devices.remote.protocol import Peer

DEFAULT_PATIENCE_SECONDS = 20.0

_T = TypeVar("_T")
_lock = new_lock()


@functools.cache
def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="keenflow-cluster", daemon=True).start()
    return loop


def event_loop() -> asyncio.AbstractEventLoop:
    """It is not the Dask client's, so closing that client strands no request."""
    with _lock:
        return _start_loop()


def complete(work: Coroutine[Any, Any, _T]) -> _T:
    return asyncio.run_coroutine_threadsafe(work, event_loop()).result()


class Link(NamedTuple):
    """How to reach a cluster. `arguments` are Dask's, and carry its TLS settings."""

    scheduler: str
    arguments: Mapping[str, Any]
    patience: float

    @property
    def _time_to_connect(self) -> float:
        """A new worker must import keenflow, however short the limit on silence is."""
        return max(self.patience, DEFAULT_PATIENCE_SECONDS)

    async def workers(self) -> dict[str, Any]:
        """Each worker's name in Dask, by its address."""
        try:
            async with asyncio.timeout(self._time_to_connect):
                comm = await self._connect(self.scheduler)
                identity = await send_recv(comm, op="identity", close=True)
        except OSError as failure:
            raise self._unreachable("the scheduler", self.scheduler, failure) from failure
        if identity.get("type") != "Scheduler":
            raise errors.invalid(f"{self.scheduler} is not the address of a Dask scheduler")
        return {address: found["name"] for address, found in identity["workers"].items()}

    async def open(self, peer: Peer) -> tuple[Comm, Comm]:
        """Starts a session. Pings have the second connection, so that no tensor holds them up."""
        comms = []
        try:
            async with asyncio.timeout(self._time_to_connect):
                for _ in range(2):
                    comms.append(await self._connect(peer.address))
                await _install(peer, comms[1])
                await send_recv(comms[0], op=worker.SERVE, peer=tuple(peer))
        except BaseException as failure:
            for comm in comms:
                comm.abort()
            if isinstance(failure, OSError):
                raise self._unreachable(peer.name, peer.address, failure) from failure
            raise
        return comms[0], comms[1]

    async def _connect(self, address: str) -> Comm:
        comm: Comm = await connect(address, self._time_to_connect, **self.arguments)
        # Arrays are not copied to be sent, and Dask's helper thread is gone when Python exits.
        comm.allow_offload = False
        return comm

    def _unreachable(self, what: str, address: str, failure: OSError) -> errors.OpError:
        cause = str(failure) or f"no answer in {self._time_to_connect:g} s"
        return errors.UnavailableError(None, None, f"Cannot reach {what} at {address}: {cause}")


_INSTALL = pickle.dumps(worker.install)


async def _install(peer: Peer, comm: Comm) -> None:
    try:
        response = await send_recv(comm, op="run", function=_INSTALL)
    except (ImportError, AttributeError) as failure:
        # Dask answers with what a function raises, but raises what keeps it from being unpickled.
        response = {"exception_text": repr(failure)}
    if response.get("result") != VERSION:
        found = response.get("exception_text") or f"it has {response.get('result')}"
        raise errors.FailedPreconditionError(
            None, None, f"The worker at {peer.address} needs keenflow {VERSION}, but {found}"
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_loop.cache_clear)
