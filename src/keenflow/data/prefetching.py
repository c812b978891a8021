"""Makes rows ahead of their use, on a thread that lives as long as its iterator."""

import atexit
import queue
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from keenflow.core import errors
from keenflow.core.state import changed, local
from keenflow.data.elements import Row
from keenflow.data.pipeline import AUTOTUNE, Pipeline, at_least

# AUTOTUNE keeps about this many bytes ready, in 2 to 64 rows.
_TUNED_BYTES = 32 << 20
_SECONDS_AT_EXIT = 5


class _Producer(threading.Thread):
    """Makes a row for each ticket. Its queues are of the kind that a finalizer may use."""

    def __init__(self, rows: Iterator[Row], size: int) -> None:
        super().__init__(name="keenflow-prefetch", daemon=True)
        self.tickets: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.ready: queue.SimpleQueue[Row | BaseException | None] = queue.SimpleQueue()
        self._rows, self._size = rows, size
        self._context = local.state.eager
        self._wanted = True

    def stop(self) -> None:
        self._wanted = False
        self.tickets.put(None)

    def run(self) -> None:
        rows, self._rows = self._rows, iter(())
        ahead, size = 0, self._size
        with changed(eager=self._context):
            while self._wanted:
                row: Any
                try:
                    row = next(rows, None)
                except BaseException as error:
                    row = error
                self.ready.put(row)
                if row is None:
                    return
                if size == AUTOTUNE:
                    used = 0 if isinstance(row, BaseException) else sum(x.nbytes for x in row)
                    size = min(max(_TUNED_BYTES // (used + 1), 2), 64)
                if (ahead := ahead + 1) >= size:
                    self.tickets.get()


class _Consumer:
    """The thread does not refer to it, so it dies with its iterator, and then stops the thread."""

    def __init__(self, rows: Iterator[Row], size: int) -> None:
        self._producer = _Producer(rows, size)
        weakref.finalize(self, self._producer.stop)

    def __call__(self) -> Row | None:
        producer = self._producer
        if producer.ready.empty() and not producer.is_alive():
            if producer.ident is None:
                producer.start()
            elif producer.ready.empty():
                raise errors.FailedPreconditionError(
                    None, None, "An iterator that prefetches cannot be used after a fork"
                )
        row = producer.ready.get()
        producer.tickets.put(None)
        if isinstance(row, BaseException):
            try:
                raise row
            finally:
                del row  # Its traceback refers to this frame, which would keep the thread alive.
        return row


def prefetched(source: Pipeline, size: int) -> Pipeline:
    if size != AUTOTUNE:
        at_least(0, size, "buffer_size")
    if not size:
        return source
    return Pipeline(
        lambda run: iter(_Consumer(source.start(run), size), None), source.count, source.batch_size
    )


@atexit.register
def _stop_all() -> None:
    """Compiled code must not be running when the interpreter frees it."""
    producers = [x for x in threading.enumerate() if isinstance(x, _Producer)]
    for producer in producers:
        producer.stop()
    for producer in producers:
        producer.join(_SECONDS_AT_EXIT)
