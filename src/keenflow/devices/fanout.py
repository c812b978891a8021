"""Runs one op on several devices at the same time, so that one failure ends them all."""

import functools
import threading
import time
from collections.abc import Sequence

from keenflow.core import errors
from keenflow.core.locks import new_lock
from keenflow.core.tensor import Tensor
from keenflow.runtime import CancellationManager, Executor, OpCall

_AT_ONCE = Executor()


class Fanout:
    """One thread for each device. Calls start on all of them in the same order."""

    def __init__(self, devices: Sequence[str]) -> None:
        self._devices = devices
        self._threads = [Executor(asynchronous=True) for _ in devices]
        self._order = new_lock()

    def start(self, call: OpCall, inputs: Sequence[Sequence[Tensor]]) -> "Run":
        """`inputs` has a list for each device."""
        # What the caller has queued may write a variable that this call reads.
        call.context.executor.wait()
        run = Run(call, len(self._devices))
        with self._order:
            for place, thread in enumerate(self._threads):
                thread.submit(
                    functools.partial(run.serve, place, self._devices[place], inputs[place])
                )
        return run

    def wait(self) -> None:
        for thread in self._threads:
            thread.wait()


class Run:
    """A call that has been started. `seconds` is how long its quickest part took."""

    def __init__(self, call: OpCall, count: int) -> None:
        self.seconds = float("inf")
        self._call = call
        self._manager = CancellationManager()
        self._outputs: list[Sequence[Tensor]] = [()] * count
        self._failures: list[BaseException] = []
        self._left = count
        self._lock = threading.Lock()
        self._done = threading.Event()
        if call.cancellation is not None and not call.cancellation.register(self._manager.cancel):
            self._manager.cancel()

    def serve(self, place: int, device: str, inputs: Sequence[Tensor]) -> None:
        call, started = self._call, time.perf_counter()
        try:
            outputs = call.replay(device, inputs, executor=_AT_ONCE, cancellation=self._manager)
            if call.may_block:
                # A remote device has only begun, and its failure must free the others.
                for physical in call.context.devices():
                    if physical.name == device:
                        physical.wait()
            self._outputs[place] = outputs
        except BaseException as failure:
            self._failures.append(failure)
            self._manager.cancel()
        finally:
            with self._lock:
                self.seconds = min(self.seconds, time.perf_counter() - started)
                self._left -= 1
                if not self._left:
                    if call.cancellation is not None:
                        call.cancellation.deregister(self._manager.cancel)
                    self._done.set()

    def result(self) -> Sequence[Sequence[Tensor]]:
        """Each device's outputs; or the error that came first, which the others followed from."""
        try:
            self._done.wait()
        except BaseException:
            self._manager.cancel()
            raise
        for failure in sorted(self._failures, key=lambda x: isinstance(x, errors.CancelledError)):
            raise failure
        return self._outputs
