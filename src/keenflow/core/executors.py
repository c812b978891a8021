"""Executors run ops at once, or in order on a thread of their own."""

import atexit
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from keenflow.core import errors
from keenflow.core.locks import new_lock

_IDLE_SECONDS = 1.0
_EXIT_SECONDS = 10.0
_asynchronous: "weakref.WeakSet[Executor]" = weakref.WeakSet()


class Task:
    """An op in a queue. It ends with its results or with an error, whatever happens."""

    __slots__ = ("done", "error", "may_block", "results", "work")

    def __init__(self, work: Callable[[], Sequence[Any]], may_block: bool) -> None:
        self.may_block = may_block
        self.work: Callable[[], Sequence[Any]] | None = work
        self.done = threading.Event()
        self.results: Sequence[Any] = ()
        self.error: errors.OpError | None = None

    def run(self) -> errors.OpError | None:
        assert self.work is not None
        try:
            self.results = self.work()
        except errors.OpError as error:
            return errors.again(error)
        except BaseException as failure:
            return errors.UnknownError(None, None, f"{type(failure).__name__}: {failure}")
        return None

    def finish(self, error: errors.OpError | None) -> None:
        self.work, self.error = None, error
        self.done.set()

    def result(self, index: int) -> Any:
        self.done.wait()
        if self.error is not None:
            raise errors.again(self.error)
        return self.results[index]


class Executor:
    """A synchronous executor runs each op before it returns. An asynchronous one queues it.

    After a queued op fails, the rest of the queue is dropped, and new ops and `wait` raise its
    error until `clear_error`. With an `in_flight_limit` above 0, a full queue blocks its caller.
    """

    def __init__(self, asynchronous: bool = False, in_flight_limit: int = 0) -> None:
        if in_flight_limit < 0:
            raise errors.invalid(f"in_flight_limit must not be negative, but is {in_flight_limit}")
        self._is_async = bool(asynchronous)
        self._limit = in_flight_limit
        # The op that is running stays at the front until it ends.
        self._queue: deque[Task] = deque()
        self._changed = threading.Condition(new_lock())
        self._worker: threading.Thread | None = None
        self._error: errors.OpError | None = None
        self._on_error: Callable[[], None] | None = None
        if asynchronous:
            _asynchronous.add(self)

    @property
    def is_async(self) -> bool:
        return self._is_async

    def wait(self) -> None:
        """Returns once every queued op has ended, or raises the error of the one that failed."""
        with self._changed:
            self._drain()
            self._raise_error()

    def submit(self, work: Callable[[], Any]) -> None:
        """Calls `work` as if it were an op: now, or behind the ops in the queue."""
        if self._queues():
            self._submit(work)
        else:
            work()

    def clear_error(self) -> None:
        """Accepts ops again. The outputs of failed and dropped ops keep their error."""
        with self._changed:
            self._error = None

    def _take_error(self) -> errors.OpError | None:
        """`wait` and `clear_error` as one step, so that only one caller gets the error."""
        with self._changed:
            self._drain()
            error, self._error = self._error, None
        return error

    def _queues(self) -> bool:
        """False on the worker itself, where a kernel would wait for ops that are behind it."""
        return self._is_async and threading.current_thread() is not self._worker

    def _settle(self) -> None:
        """`wait`, but an error stays with the executor."""
        with self._changed:
            self._drain()

    def _come_to_rest(self, timeout: float) -> None:
        with self._changed:
            if self._queues():
                self._changed.wait_for(lambda: not self._queue or self._queue[0].may_block, timeout)

    def _may_block(self) -> bool:
        """Whether an op in the queue may wait for one on another device or thread."""
        with self._changed:
            return any(task.may_block for task in self._queue)

    def _submit(self, work: Callable[[], Sequence[Any]], may_block: bool = False) -> Task:
        task = Task(work, may_block)
        with self._changed:
            self._changed.wait_for(lambda: not 0 < self._limit <= len(self._queue))
            self._raise_error()
            if self._worker is None:
                worker = threading.Thread(target=self._serve, name="keenflow-async", daemon=True)
                worker.start()
                self._worker = worker
            self._queue.append(task)
            self._changed.notify_all()
        return task

    def _drain(self) -> None:
        if self._queues():
            self._changed.wait_for(lambda: not self._queue)

    def _raise_error(self) -> None:
        if self._error is not None:
            raise errors.again(self._error)

    def _serve(self) -> None:
        while True:
            with self._changed:
                # Ctrl-C can come between a thread's start and its appointment.
                if self._worker is not threading.current_thread():
                    return
                if not self._changed.wait_for(lambda: self._queue, _IDLE_SECONDS):
                    self._worker = None
                    return
            error = self._queue[0].run()
            with self._changed:
                if error is None:
                    self._queue.popleft().finish(None)
                else:
                    self._fail(error)
                self._changed.notify_all()
            if error is not None and self._on_error is not None:
                self._on_error()

    def _fail(self, error: errors.OpError) -> None:
        self._error = error
        while self._queue:
            self._queue.popleft().finish(error)


@atexit.register
def rest_before_exit() -> None:
    """OpenBLAS can hang when it is unloaded while another thread is inside a product."""
    deadline = time.monotonic() + _EXIT_SECONDS
    for executor in list(_asynchronous):
        executor._come_to_rest(deadline - time.monotonic())


def _after_fork() -> None:
    """The workers are gone, so what they had queued would never end."""
    for executor in _asynchronous:
        executor._changed, executor._worker = threading.Condition(new_lock()), None
        for task in executor._queue:
            task.done._at_fork_reinit()  # type: ignore[attr-defined]
        if executor._queue:
            executor._fail(errors.AbortedError(None, None, "The process forked while ops ran"))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
