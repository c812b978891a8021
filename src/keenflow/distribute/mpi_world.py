"""Collectives on arrays between the ranks of an MPI job, none of which waits for ever.

MPI does not check that ranks agree, and tells none of them that another has left. So the ranks
compare a description before each collective, and one that fails or exits sends the others a notice.
"""

import atexit
import functools
import hashlib
import os
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from keenflow.core import dtypes, errors, shapes
from keenflow.core.tensor import Array

_TEXT_BYTES = 512
# Yielding the core may give it to another program for far longer than most waits take.
_KEEP_CORE_SECONDS = 0.0005
# A rank that has waited this long for the others to arrive stops spinning.
_SPIN_SECONDS = 0.02
_NAP_SECONDS = 0.0005
# How long a rank that leaves a broken job waits for the others to report their errors.
_FAREWELL_SECONDS = 10.0
_LARGE_BYTES = 1 << 17
_SPARES_KEPT = 8


class Wait(NamedTuple):
    """When to give up on the other ranks."""

    seconds: float
    cancellation: Any = None


@functools.cache
def world() -> "World":
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise ImportError(
            "MultiWorkerMirroredStrategy needs mpi4py and an MPI library. Install them with "
            f"`pip install 'keenflow[mpi]'`. ({error})"
        ) from error
    return World(MPI)


class World:
    """After a mismatch, which all ranks see, it stays usable. After any other failure it is not."""

    def __init__(self, mpi: Any) -> None:
        self._mpi = mpi
        # Its own communicator, so that the program can use mpi4py as well.
        self._ranks = mpi.COMM_WORLD.Dup()
        self._exits = mpi.COMM_WORLD.Dup()
        self.rank: int = self._ranks.rank
        self.size: int = self._ranks.size
        self._lock = threading.Lock()
        # How many collectives this rank has been through.
        self.finished = 0
        self._broken: errors.OpError | None = None
        self._mismatch = ""
        # What each rank that left said, and how many collectives it had finished by then.
        self._notices: list[tuple[int, str]] = []
        self._unfinished: list[Any] = []
        self._spares: deque[Array] = deque(maxlen=_SPARES_KEPT)
        self._process = os.getpid()
        atexit.register(self._leave)

    def sum(self, value: Array, label: str, wait: Wait) -> Array:
        """The sum, in an array that the caller may overwrite. MPI reads `value` where it is."""
        # MPI has no 16-bit floats.
        wide = value.astype(np.float32) if value.dtype.itemsize == 2 else value
        with self._meeting(label, value, wait) as complete:
            total = self._empty(wide.shape, wide.dtype)
            complete(self._ranks.Iallreduce, _dense(wide), total)
        return total

    def gather(self, value: Array, label: str, wait: Wait) -> Array:
        with self._meeting(label, value, wait) as complete:
            rows = self._empty((self.size * len(value), *value.shape[1:]), value.dtype)
            complete(self._ranks.Iallgather, _bytes(value), _bytes(rows))
        return rows

    def broadcast(self, value: Array, label: str, wait: Wait) -> Array:
        """Rank 0's value. That of another rank gives only the shape and the dtype."""
        with self._meeting(label, value, wait) as complete:
            if value.dtype != object:
                shared = _dense(value) if self.rank == 0 else np.empty(value.shape, value.dtype)
                complete(self._ranks.Ibcast, _bytes(shared))
                return shared
            ends = np.cumsum([0, *map(len, value.flat)], dtype=np.int64)
            complete(self._ranks.Ibcast, ends)
            text = bytearray(b"".join(value.flat) if self.rank == 0 else int(ends[-1]))
            complete(self._ranks.Ibcast, text)
        strings = [bytes(text[ends[i] : ends[i + 1]]) for i in range(value.size)]
        return np.array(strings, object).reshape(value.shape)

    def abandon(self, failure: BaseException) -> None:
        """This rank has failed, and may have skipped collectives that the others wait in."""
        is_known_to_all = self._mismatch and self._mismatch in str(failure)
        if self.size > 1 and os.getpid() == self._process and not is_known_to_all:
            cause = f"rank {self.rank} failed with {type(failure).__name__}: {failure}"
            self._break(errors.AbortedError(None, None, f"MPI {cause}"), cause)

    @contextmanager
    def _meeting(self, label: str, value: Array, wait: Wait) -> Iterator[Callable[..., None]]:
        """Inside, all ranks have come with one label, dtype and shape. It yields `_complete`."""
        text = f"{label} of {dtypes.as_dtype(value.dtype).name}{shapes.show(value.shape)}"
        # Before the lock, which may be held by a thread that the child does not have.
        if os.getpid() != self._process:
            raise errors.FailedPreconditionError(None, None, "A forked child is no MPI rank")
        with self._lock:
            if self._broken is not None:
                raise errors.again(self._broken)
            try:
                unlike = self._compare(text, wait)
                if not unlike:
                    yield functools.partial(self._complete, text, wait)
            except BaseException as failure:
                self.abandon(failure)
                raise
            self.finished += 1
            if unlike:
                self._mismatch = f"The MPI ranks disagree: {unlike}"
                raise errors.invalid(self._mismatch)

    def _compare(self, text: str, wait: Wait) -> str:
        """How the ranks' texts differ. It sends 16 bytes unless they do."""
        digest = int.from_bytes(hashlib.blake2b(text.encode(), digest_size=7).digest())
        own, greatest = np.array([digest, -digest]), np.empty(2, np.int64)
        self._complete(text, wait, self._ranks.Iallreduce, own, greatest, self._mpi.MAX, naps=True)
        if greatest[0] == -greatest[1]:
            return ""
        texts = np.zeros(self.size, f"S{_TEXT_BYTES}")
        sent = np.array(text.encode(), texts.dtype)
        self._complete(text, wait, self._ranks.Iallgather, _bytes(sent), _bytes(texts))
        other = int(np.argmax(texts != texts[0]))
        return f"rank 0 has {texts[0].decode()}, but rank {other} has {texts[other].decode()}"

    def _complete(
        self, text: str, wait: Wait, start: Callable[..., Any], *arguments: Any, naps: bool = False
    ) -> None:
        """Data moves only while this tests the request, so only a wait for arrivals `naps`."""
        request = start(*arguments)
        # MPI may use the buffers even after a wait is given up, and `Iallreduce` keeps none alive.
        self._unfinished.append((request, arguments))
        started = time.monotonic()
        while not request.Test():
            waited = time.monotonic() - started
            if waited < _KEEP_CORE_SECONDS:
                continue
            if waited < _SPIN_SECONDS:
                os.sched_yield()
                continue
            self._check_others(text, wait, waited)
            time.sleep(_NAP_SECONDS if naps else 0)
        self._unfinished.pop()

    def _check_others(self, text: str, wait: Wait, waited: float) -> None:
        self._read_notices()
        causes = [cause for finished, cause in self._notices if finished <= self.finished]
        kind: type[errors.OpError]
        if causes:
            kind, cause = errors.AbortedError, causes[0]
        elif wait.cancellation is not None and wait.cancellation.is_cancelled:
            kind, cause = errors.CancelledError, f"rank {self.rank} was cancelled"
        elif waited > wait.seconds:
            kind = errors.DeadlineExceededError
            cause = f"rank {self.rank} gave up on the others after {wait.seconds:g} s"
        elif self._broken is not None:
            raise errors.again(self._broken)
        else:
            return
        error = kind(None, None, f"Among {self.size} MPI ranks, {text} cannot finish: {cause}")
        self._break(error, cause)
        raise errors.again(error)

    def _read_notices(self) -> None:
        while self._ranks.Iprobe():
            notice = bytearray(_TEXT_BYTES)
            self._ranks.Recv(notice)
            finished, _, cause = notice.rstrip(b"\0").decode(errors="replace").partition(" ")
            self._notices.append((int(finished), cause))

    def _break(self, error: errors.OpError, cause: str) -> None:
        if self._broken is None:
            self._broken = error
            self._tell_others(cause)

    def _tell_others(self, cause: str) -> None:
        """A message this short leaves at once, whether or not its receiver is listening."""
        notice = f"{self.finished} {cause}".encode(errors="replace")[:_TEXT_BYTES]
        for rank in range(self.size):
            if rank != self.rank:
                self._unfinished.insert(0, self._ranks.Isend(notice, rank))

    def _leave(self) -> None:
        """At exit. MPI's own ending waits for all ranks, even for one that waits for this one."""
        if os.getpid() != self._process or self._mpi.Is_finalized() or self.size == 1:
            return
        crash = getattr(sys, "last_value", None)
        if crash is not None:
            self.abandon(crash)
        if self._broken is None:
            self._tell_others(f"rank {self.rank} has exited")
        all_left = self._exits.Ibarrier()
        deadline = time.monotonic() + _FAREWELL_SECONDS
        while not all_left.Test():
            self._read_notices()
            if self._broken is not None and time.monotonic() > deadline:
                print(f"Ending the MPI job: {self._broken.message}", file=sys.stderr, flush=True)
                sys.stdout.flush()
                self._ranks.Abort(1)
            time.sleep(_NAP_SECONDS)
        self._read_notices()

    def _empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """Large results reuse the memory of dropped ones: new pages cost as much as the sum."""
        size = shapes.element_count(shape) * dtype.itemsize
        if size < _LARGE_BYTES:
            return np.empty(shape, dtype)
        for _ in range(len(self._spares)):
            memory = self._spares.popleft()
            if memory.size == size:
                break
            self._spares.append(memory)
        else:
            memory = np.empty(size, np.uint8)
        # Through a memoryview, so that every view of the result keeps `lease` alive.
        lease = np.frombuffer(memory.data, np.uint8)
        weakref.finalize(lease, self._spares.append, memory)
        return lease.view(dtype).reshape(shape)


def _dense(array: Array) -> Array:
    return np.require(array, requirements=["C", "A"])


def _bytes(array: Array) -> Array:
    return _dense(array).reshape(-1).view(np.uint8)
