"""The program that runs in an engine's own process and does what the driver asks."""

import gc
import importlib
import os
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

CHECKED_CALLS = 6
WARM_UP_SECONDS = 0.04
BATCH_SECONDS = 0.02
BATCHES_PER_ROUND = 3


class Worker:
    """Holds one case at a time. Each public method is a request that the driver can send."""

    def __init__(self):
        # Waits for queued work. Only an engine on a GPU has any.
        self._drain = lambda: None

    def load(self, engine):
        """Import the engine, and return its version."""
        self._framework = importlib.import_module(engine.framework)
        self._programs = importlib.import_module(f"benchmarks.engines.{engine.programs}")
        self._drain = engine.prepare(self._framework)
        return self._framework.__version__

    def start(self, workload, compiler):
        """Build a case and make its first calls. Return their times, and arrays to compare."""
        return self.check(self._programs.build(self._framework, workload, compiler))

    def first_answer(self, workload):
        """Build a case and call it once. Return its arrays, and the peak resident bytes so far."""
        self._case = self._programs.build(self._framework, workload, None)
        return _as_arrays(self._case.run()), _peak_resident_bytes()

    def measure(self, workload):
        """Let a workload time itself. Return what it gives, and the peak resident bytes so far."""
        return *workload.measure(self._framework), _peak_resident_bytes()

    def later_answers(self):
        """The arrays of the calls that follow `first_answer`, which may take a compiled path."""
        return self.check(self._case)[1]

    def check(self, case):
        """`start`, for a case that is built."""
        self._case = case
        initial = case.parameters()
        seconds, arrays = [], {}
        for call in range(1, CHECKED_CALLS + 1):
            elapsed, result = self._time_calls(1)
            seconds.append(elapsed)
            for index, array in enumerate(_as_arrays(result)):
                arrays[f"result {index} of call {call}"] = array
        # A few steps barely move the weights, so only their change would show a wrong gradient.
        for index, (before, after) in enumerate(zip(initial, case.parameters(), strict=True)):
            arrays[f"change of parameter {index}"] = after - before
        gc.collect()
        return seconds, arrays

    def time_round(self):
        """Return the seconds per call of several batches of calls."""
        calls = max(2, round(BATCH_SECONDS / self._warm_up()))
        samples = []
        for _ in range(BATCHES_PER_ROUND):
            elapsed, result = self._time_calls(calls)
            samples.append(elapsed / calls)
        numbers = [array for array in _as_arrays(result) if array.dtype.kind not in "OS"]
        if not all(np.isfinite(array).all() for array in numbers):
            raise ArithmeticError(f"the timed calls diverged, to {result}")
        return samples

    def memory_growth(self, warm_up_calls, calls):
        """Return how many bytes the resident set grows by over `calls` calls."""
        self._time_calls(warm_up_calls)
        before = _resident_bytes()
        self._time_calls(calls)
        return _resident_bytes() - before

    def _warm_up(self):
        """Wake the engine's threads and refill the caches. Return a rough time per call."""
        deadline = time.perf_counter() + WARM_UP_SECONDS
        calls = 1
        while True:
            elapsed, _ = self._time_calls(calls)
            if time.perf_counter() > deadline:
                return elapsed / calls
            if elapsed < BATCH_SECONDS / 2:
                calls *= 2

    def _time_calls(self, calls):
        run = self._case.run
        start = time.perf_counter()
        for _ in range(calls):
            result = run()
        self._case.wait(result)
        self._drain()
        return time.perf_counter() - start, result


def _as_arrays(result):
    tensors = result if isinstance(result, list | tuple) else [result]
    return [np.asarray(_on_host(tensor)).copy() for tensor in tensors]


def _on_host(tensor):
    """PyTorch and CuPy copy from a card only when told to."""
    return getattr(tensor, "cpu", getattr(tensor, "get", lambda: tensor))()


def _resident_bytes():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE")


def _peak_resident_bytes():
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def serve(connection):
    worker = Worker()
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        connection.send(getattr(worker, method)(*arguments))


if __name__ == "__main__":
    descriptor = int(sys.argv[1])
    # A compiler's subprocess must not hold the connection open after this process dies.
    os.set_inheritable(descriptor, False)
    serve(Connection(descriptor))
