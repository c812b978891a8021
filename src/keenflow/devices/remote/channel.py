"""A client's stream of instructions to one worker, sent in batches."""

import asyncio
import os
import threading
import weakref
from collections import deque
from collections.abc import Coroutine
from queue import SimpleQueue
from typing import Any

from distributed.comm import Comm
from distributed.core import send_recv
from distributed.protocol.serialize import ToPickle

from keenflow.devices.remote.fleet import Fleet
from keenflow.devices.remote.protocol import Entry, Failure, Peer, next_number, unavailable

_FULL_COUNT = 1024
_FULL_BYTES = 8 << 20
_BATCHES_IN_FLIGHT = 2
# Work that nobody asks for leaves after a delay. The delay grows while the program only sends, so
# that the number of batches hardly depends on how fast the client is.
_FIRST_DELAY = 0.005
_DELAY_GROWTH = 4
_LONGEST_DELAY = 1.0
_PING_SECONDS = 0.5

_open: "weakref.WeakSet[Channel]" = weakref.WeakSet()


class Channel:
    """It is made on the event loop; then any thread may use it. Once `lost`, it stays so.

    `dropped` takes the numbers of what the worker may free. Appending to it needs no lock.
    """

    def __init__(self, peer: Peer, comms: tuple[Comm, Comm], fleet: Fleet, patience: float) -> None:
        self.peer = peer
        self.fleet = fleet
        self.lost: Failure | None = None
        self.is_retired = False
        self.dropped: deque[int] = deque()
        self._comms = comms
        self._changed = threading.Condition()
        self._batch: list[Entry] = []
        self._notes: list[Entry] = []
        self._count = self._bytes = 0
        self._is_due = False
        # How many instructions have been added and done, and `_added` as each batch left.
        self._added = self._done = 0
        self._in_flight: deque[int] = deque()
        self._requests: dict[int, SimpleQueue[Any]] = {}
        self._delay = _FIRST_DELAY
        self._timer: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()
        self._wake = asyncio.Event()
        jobs = (self._write(), self._read(), self._watch(patience))
        self._tasks = [asyncio.create_task(self._until_lost(job)) for job in jobs]
        fleet.join(self)
        _open.add(self)

    def check(self) -> None:
        if self.lost is not None:
            raise self.fleet.hear(self.lost)

    def add(self, *instruction: Any, size: int = 0) -> None:
        """Queues an instruction. It blocks while the worker is too far behind."""
        with self._changed:
            while self.lost is None and self._is_full():
                self._changed.wait()
            if self.lost is not None:
                return
            self._add_frees()
            self._batch.append(instruction)
            self._added += 1
            self._count += 1
            self._bytes += size
            if self._is_full():
                self.fleet.flush()
            elif self._count == 1 and instruction[0] not in _ANSWERED:
                self._loop.call_soon_threadsafe(self._start_timer)

    def note(self, *note: Any) -> None:
        """Sends something that must not wait behind the worker's ops."""
        if self.lost is None:
            self._loop.call_soon_threadsafe(self._add_note, note)

    def flush(self) -> None:
        if self._batch and self.lost is None:
            self._is_due = True
            self._loop.call_soon_threadsafe(self._wake.set)

    def open_request(self) -> tuple[int, SimpleQueue[Any]]:
        """A number, and where its answers will come. The worker's loss is an answer too."""
        number, answers = next_number(), SimpleQueue[Any]()
        with self._changed:
            self._requests[number] = answers
            if self.lost is not None:
                answers.put(self.lost)
        return number, answers

    def close_request(self, number: int) -> None:
        self._requests.pop(number, None)

    def send_now(self, *instruction: Any) -> None:
        try:
            self.add(*instruction)
        finally:
            self._delay = _FIRST_DELAY
            self.fleet.flush()

    def ask(self, question: str, *arguments: Any) -> Any:
        """The answer or a `Failure`, once all that was queued before has run."""
        number, answers = self.open_request()
        try:
            self.send_now(question, number, *arguments)
            return answers.get()
        finally:
            self.close_request(number)

    def ping(self) -> bool:
        number, answers = self.open_request()
        try:
            self.note("confirm", number)
            return answers.get() is None
        finally:
            self.close_request(number)

    def drain(self) -> None:
        """Returns once the worker has run all that was queued, or is lost."""
        with self._changed:
            added = self._added
            self.fleet.flush()
            self._changed.wait_for(lambda: self._done >= added or self.lost is not None)
            self._delay = _FIRST_DELAY

    def retire(self) -> None:
        """Ends the session, and the worker frees all that it holds for it."""
        self.is_retired = True
        self._lose("it has been disconnected")

    def _is_full(self) -> bool:
        return self._count >= _FULL_COUNT or self._bytes >= _FULL_BYTES

    def _add_frees(self) -> None:
        if self.dropped:
            self._batch.append(("free", [self.dropped.popleft() for _ in range(len(self.dropped))]))

    def _lose(self, cause: str) -> None:
        failure = unavailable(f"{self.peer.name} at {self.peer.address} is unavailable: {cause}")
        with self._changed:
            if self.lost is not None:
                return
            self.lost = failure
            self._batch = []
            # Whatever is dropped from now on needs no freeing.
            self.dropped = deque(maxlen=0)
            if self._done < self._added and not self.is_retired:
                self.fleet.defer(self.peer.session, failure, is_new=True)
            for answers in list(self._requests.values()):
                answers.put(failure)
            self._changed.notify_all()
        self._loop.call_soon_threadsafe(self._stop, failure)

    # On the event loop

    def _stop(self, failure: Failure) -> None:
        for task in self._tasks:
            task.cancel()
        for comm in self._comms:
            comm.abort()
        self.fleet.leave(self, failure)

    def _add_note(self, note: Entry) -> None:
        self._notes.append(note)
        self._wake.set()

    def _start_timer(self) -> None:
        if self._timer is None and self._batch:
            self._timer = self._loop.call_later(self._delay, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        self._delay = min(self._delay * _DELAY_GROWTH, _LONGEST_DELAY)
        self.flush()

    async def _until_lost(self, job: Coroutine[Any, Any, None]) -> None:
        try:
            await job
        except Exception as failure:
            self._lose(str(failure) or type(failure).__name__)

    async def _write(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            await self._send(self._take_batch())

    def _take_batch(self) -> list[Entry]:
        with self._changed:
            if not (self._is_due and self._batch) or len(self._in_flight) >= _BATCHES_IN_FLIGHT:
                return []
            batch, self._batch = self._batch, []
            self._is_due, self._count, self._bytes = False, 0, 0
            self._in_flight.append(self._added)
            self._changed.notify_all()
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        return batch

    async def _send(self, batch: list[Entry]) -> None:
        notes, self._notes = self._notes, []
        if batch or notes:
            self.fleet.round_trips += 1
            size = await self._comms[0].write([ToPickle((batch, notes))], on_error="raise")
            self.fleet.bytes_sent += size

    async def _read(self) -> None:
        while True:
            self._receive(*await self._comms[0].read())

    def _receive(self, events: list[Entry]) -> None:
        for name, *arguments in events:
            getattr(self, f"_on_{name}")(*arguments)

    def _on_answer(self, number: int, answer: Any) -> None:
        self.fleet.bytes_received += getattr(answer, "nbytes", 0)
        answers = self._requests.get(number)
        if answers is not None:
            answers.put(answer)

    def _on_failure(self, failure: Failure, is_new: bool) -> None:
        self.fleet.defer(self.peer.session, failure, is_new)

    def _on_breakdown(self, cause: str) -> None:
        raise RuntimeError(cause)

    def _on_done(self) -> None:
        with self._changed:
            self._done = self._in_flight.popleft()
            self._changed.notify_all()
        self._wake.set()

    async def _watch(self, patience: float) -> None:
        """Silence is counted in turns of this loop, so that a client's own pause is not blamed."""
        while True:
            ping = asyncio.ensure_future(send_recv(self._comms[1], op="ping"))
            self._tasks[3:] = [ping]
            silence = 0.0
            while not ping.done():
                if silence >= patience:
                    raise TimeoutError(f"it has not answered for {patience:g} s")
                await asyncio.wait([ping], timeout=_PING_SECONDS)
                silence += _PING_SECONDS
            ping.result()
            await asyncio.sleep(_PING_SECONDS)
            self._free_if_idle()

    def _free_if_idle(self) -> None:
        with self._changed:
            if not (self._batch or self._in_flight):
                self._delay = _FIRST_DELAY
                self._add_frees()
                self.flush()


# These are sent at once, and so need no timer.
_ANSWERED = frozenset({"read", "measure", "count", "call"})


def _after_fork() -> None:
    """The connections and their thread are the parent's."""
    for channel in _open:
        channel._changed = threading.Condition()
        channel.fleet._unheard = {}
        channel.lost = unavailable(f"{channel.peer.name} is unavailable in a forked process")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
