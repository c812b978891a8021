"""Starts an engine's process, and lets it run only while it serves a request."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import tempfile
from pathlib import Path

from benchmarks.engines import ROOT


class EngineError(Exception):
    """An engine's process failed."""


def answer_of(process):
    """The next line of a program that talks through pipes."""
    line = process.stdout.readline()
    if not line:
        raise EngineError(f"{process.args} failed: {process.stderr.read()}")
    return line


class EngineProcess:
    """A worker that is suspended between requests, so its idle threads cannot slow another."""

    def __init__(self, engine, cache=None):
        """keenflow keeps its machine code in the folder `cache`, or else in a new one."""
        self.engine = engine
        self._scratch = tempfile.TemporaryDirectory(prefix=f"bench-{engine.name}-")
        scratch = Path(self._scratch.name)
        self._log = scratch / "log"
        cold_caches = {
            "KEENFLOW_CACHE_DIR": str(cache or scratch / "keenflow"),
            "TORCHINDUCTOR_CACHE_DIR": str(scratch / "inductor"),
            "TMPDIR": str(scratch),  # where torch.compile keeps its precompiled headers
        }
        self._connection, worker_end = multiprocessing.Pipe()
        with worker_end, self._log.open("w") as log:
            self._process = subprocess.Popen(
                [engine.python, "-m", "benchmarks.worker", str(worker_end.fileno())],
                cwd=ROOT,
                env=os.environ | cold_caches,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[worker_end.fileno()],
                process_group=0,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._signal_group(signal.SIGKILL)
        self._process.wait()
        self._connection.close()
        self._scratch.cleanup()

    def request(self, method, *arguments):
        """Call a method of `Worker` in the engine's process, and return its result."""
        self._signal_group(signal.SIGCONT)
        try:
            self._connection.send((method, arguments))
            reply = self._connection.recv()
        except (EOFError, ConnectionError):
            raise EngineError(
                f"{self.engine.name} ended with status {self._process.wait()} in {method}:\n"
                + self._log.read_text(errors="replace")[-6000:]
            ) from None
        self._signal_group(signal.SIGSTOP)
        return reply

    def _signal_group(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)
