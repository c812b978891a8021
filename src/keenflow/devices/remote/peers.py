"""Moves arrays between workers: one offers an array under a number, and the other takes it."""

import asyncio
from collections import defaultdict
from concurrent.futures import Future
from typing import Any

import numpy as np

from keenflow.devices.remote.protocol import Failure, Peer, unavailable

TAKE = "keenflow_take"


class Peers:
    """One session's part in transfers. What moves is an array, None or a `Failure`.

    `offer` and `take` are for any thread. The rest runs on the worker's event loop.
    """

    def __init__(self, rpc: Any, own: Peer) -> None:
        self._rpc = rpc
        self._own = own
        self._loop = asyncio.get_running_loop()
        # By the session that is to take them, then by number.
        self._offers: dict[str, dict[int, asyncio.Future[Any]]] = defaultdict(
            lambda: defaultdict(self._loop.create_future)
        )
        self._takes: dict[asyncio.Task[Any], str] = {}
        self._gone: dict[str, Failure] = {}
        self._closed: Failure | None = None

    def offer(self, taker: str, number: int, value: Any) -> None:
        self._loop.call_soon_threadsafe(self._offer, taker, number, value)

    def take(self, source: Peer, number: int, timeout: float | None = None) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(self._take(source, number, timeout), self._loop)

    async def hand_over(self, taker: str, number: int) -> Any:
        if failure := self._ended(taker):
            return failure
        offers = self._offers[taker]
        value = await offers[number]
        del offers[number]
        return value

    def forget(self, session: str, failure: Failure) -> None:
        """Ends all transfers to and from a session that is no more."""
        self._gone[session] = failure
        for offer in self._offers.pop(session, {}).values():
            if not offer.done():
                offer.set_result(failure)
        for task, source in self._takes.items():
            if source == session:
                task.cancel()

    def close(self, failure: Failure) -> None:
        self._closed = failure
        for session in {*self._offers, *self._takes.values()}:
            self.forget(session, failure)

    def _ended(self, session: str) -> Failure | None:
        return self._closed or self._gone.get(session)

    def _offer(self, taker: str, number: int, value: Any) -> None:
        if not self._ended(taker) and not self._offers[taker][number].done():
            self._offers[taker][number].set_result(value)

    async def _take(self, source: Peer, number: int, timeout: float | None) -> Any:
        if failure := self._ended(source.session):
            return failure
        task = asyncio.current_task()
        assert task is not None
        self._takes[task] = source.session
        try:
            async with asyncio.timeout(timeout):
                (value,) = await getattr(self._rpc(source.address), TAKE)(
                    session=source.session, taker=self._own.session, number=number
                )
        except (Exception, asyncio.CancelledError) as error:
            return self._ended(source.session) or unavailable(
                f"{self._own.name} cannot get a tensor from {source.name}: {error!r}"
            )
        finally:
            del self._takes[task]
        return value


def owned(value: Any) -> Any:
    """An array that has arrived is a view of its whole message, and may not be aligned."""
    return np.array(value, order="C") if type(value) is np.ndarray else value
