"""What a worker holds and does for one client."""

import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.cancellation import CancellationManager
from keenflow.core.contexts import Context
from keenflow.core.devices import CpuDevice, Kernel
from keenflow.core.dtypes import DType
from keenflow.core.effects import Effect
from keenflow.core.op import Op
from keenflow.core.resources import Storage
from keenflow.core.tensor import Array
from keenflow.devices.remote import definitions
from keenflow.devices.remote.peers import Peers, owned
from keenflow.devices.remote.protocol import Entry, Failure, Peer, unavailable
from keenflow.devices.remote.worker_meetings import WorkerRendezvous
from keenflow.ops import random_streams
from keenflow.ops.collective_meetings import Rendezvous
from keenflow.ops.random_streams import Stream

# Skipping an op with one of these is news, even if the cause has been heard.
_LASTING = Effect.WRITE | Effect.IO | Effect.CHECK


class Session:
    """Runs batches on a thread of its own. `send` takes a list of events, from any thread.

    The table has arrays, ops and streams by the client's numbers. What could not be made is a
    `Failure` there, and so is all that depends on it.
    """

    def __init__(self, own: Peer, peers: Peers, send: Callable[[list[Entry]], None]) -> None:
        self.peers = peers
        self._name = own.name
        self._send = send
        self._table: dict[int, Any] = {}
        self._streams: weakref.WeakSet[Stream] = weakref.WeakSet()
        self._device = CpuDevice(own.name)
        # Random streams count by the device's name, which other clients of this worker use too.
        self._device.name = f"{own.name} of {own.session}"
        self._context = Context()
        self._rendezvous = WorkerRendezvous(peers, self._answer)
        self._context._resources[Rendezvous] = self._rendezvous
        self._replies: dict[int, SimpleQueue[Any]] = defaultdict(SimpleQueue)
        self._closed: Failure | None = None
        # Ends the loops of a client that has gone.
        self._ending = CancellationManager()
        self._events: list[Entry] = []
        self._batches: SimpleQueue[tuple[Sequence[Entry], bool]] = SimpleQueue()
        self._lock = threading.Lock()
        threading.Thread(target=self._serve, name="keenflow-session", daemon=True).start()

    def accept(self, batch: Sequence[Entry], notes: Sequence[Entry]) -> None:
        for name, *arguments in notes:
            getattr(self, name)(*arguments)
        if batch:
            self._batches.put((batch, True))

    def close(self) -> None:
        failure = unavailable(f"{self._name} is unavailable: its client has disconnected")
        self.peers.close(failure)
        with self._lock:
            self._closed = failure
            for replies in self._replies.values():
                replies.put(failure)
        self._ending.cancel()
        self._batches.put(((), False))

    def _serve(self) -> None:
        while not self._closed:
            self._run_batch(*self._batches.get())
        self.rewind()
        self._table.clear()
        self._device.close()

    def _run_batch(self, batch: Sequence[Entry], is_the_clients: bool) -> None:
        for name, *arguments in batch:
            if self._closed:
                return
            try:
                getattr(self, name)(*arguments)
            except BaseException as error:
                # Ops report their own errors, so the table cannot be trusted after this one.
                self._events.append(("breakdown", f"{name} failed with {error!r}"))
                break
        if is_the_clients:
            self._events.append(("done",))
        events, self._events = self._events, []
        self._send(events)

    def _answer(self, number: int, answer: Any) -> None:
        self._send([("answer", number, answer)])

    # Notes

    def confirm(self, request: int) -> None:
        self._answer(request, None)

    def reply(self, request: int, reply: Any) -> None:
        with self._lock:
            self._replies[request].put(reply)

    def forget_peer(self, session: str, failure: Failure) -> None:
        self.peers.forget(session, failure)

    # Instructions

    def put(self, number: int, array: Array) -> None:
        self._table[number] = owned(array)

    def free(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            self._table.pop(number, None)

    def define(self, number: int, name: str, data: bytes) -> None:
        try:
            self._table[number] = definitions.loads(data, self._stream)
        except Exception as error:
            self._table[number] = Failure.of(error, f"[Op:{name}] on {self._name}")

    def offer(self, number: int, taker: str, transfer: int) -> None:
        self.peers.offer(taker, transfer, self._table[number])

    def take(self, number: int, source: Peer) -> None:
        self._table[number] = owned(self.peers.take(source, number).result())

    def read(self, request: int, number: int) -> None:
        self._events.append(("answer", request, self._table[number]))

    def measure(self, request: int, number: int) -> None:
        value = self._table[number]
        self._events.append(("answer", request, getattr(value, "shape", value)))

    def count(self, request: int) -> None:
        arrays = [x for x in self._table.values() if type(x) is np.ndarray]
        stored = [x.item().value if _is_variable(x) else x for x in arrays]
        size = sum({id(x): x.nbytes for x in stored if x is not None}.values())
        functions = sum(isinstance(x, Op) and x.body is not None for x in self._table.values())
        self._events.append(("answer", request, (len(arrays), size, functions)))

    def rewind(self) -> None:
        random_streams.rewind(self._device.name, self._streams)

    def run(
        self,
        definition: int,
        attrs: bytes | None,
        inputs: Sequence[int],
        outputs: Sequence[int],
        *types: Sequence[DType],
    ) -> None:
        op, arrays = self._table[definition], [self._table[number] for number in inputs]
        results: Any = _first_failure([op, *arrays])
        if results is None:
            results = self._compute(op, attrs, arrays, self._ending, *types)
            if type(results) is Failure:
                self._events.append(("failure", results, True))
        elif results is op or op.effects & _LASTING:
            self._events.append(("failure", results, False))
        self._store(outputs, results)

    def call(
        self,
        request: int,
        is_managed: bool,
        definition: int,
        attrs: bytes | None,
        inputs: Sequence[int],
        outputs: Sequence[int],
        *types: Sequence[DType],
    ) -> None:
        """`run` for an op that waits for others. It gets a thread, so that the queue moves on."""
        op, arrays = self._table[definition], [self._table[number] for number in inputs]
        # Under a manager, a member that fails is not excused: the client cancels the others.
        manager = self._ending if is_managed else None
        self._table.update(dict.fromkeys(outputs))
        with self._lock:
            replies = self._replies[request]
            if self._closed:
                return

        def work() -> None:
            self._rendezvous.call.number, self._rendezvous.call.replies = request, replies
            failure = _first_failure([op, *arrays])
            results = failure or self._compute(op, attrs, arrays, manager, *types)
            self._batches.put(([("_end_call", request, outputs, results)], False))

        threading.Thread(target=work, name="keenflow-collective", daemon=True).start()

    def _end_call(self, request: int, outputs: Sequence[int], results: Any) -> None:
        with self._lock:
            del self._replies[request]
        # An interrupted client has freed the outputs already.
        if all(number in self._table for number in outputs):
            self._store(outputs, results)
        self._events.append(("answer", request, results if type(results) is Failure else None))

    def _compute(
        self,
        op: Op,
        attrs: bytes | None,
        arrays: Sequence[Array],
        manager: CancellationManager | None,
        *types: Sequence[DType],
    ) -> list[Array] | Failure:
        try:
            given = definitions.loads(attrs, self._stream) if attrs else {}
            kernel = Kernel(op, given, types[0], types[1], self._context, self._device, manager)
            return kernel.run_on_host(arrays)
        except BaseException as error:
            named = "" if "[Op:" in str(error) else f"[Op:{op.name}] "
            return Failure.of(error, f"{named}on {self._name}")

    def _store(self, outputs: Sequence[int], results: Sequence[Array] | Failure) -> None:
        values = [results] * len(outputs) if isinstance(results, Failure) else results
        self._table.update(zip(outputs, values, strict=True))

    def _stream(self, number: int) -> Stream:
        stream: Stream = self._table.setdefault(number, Stream())
        self._streams.add(stream)
        return stream


def _first_failure(values: Sequence[Any]) -> Failure | None:
    return next((value for value in values if type(value) is Failure), None)


def _is_variable(array: Array) -> bool:
    return (
        array.dtype == dtypes.resource._numpy and not array.ndim and type(array.item()) is Storage
    )
