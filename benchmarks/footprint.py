"""Measures start-up time, and memory at start-up and over a long run. Needs Linux's /proc."""

import os
import re
import statistics
import subprocess
import time
from dataclasses import dataclass

from benchmarks.engines import KEENFLOW
from benchmarks.process import EngineError, EngineProcess
from benchmarks.workloads import Mlp

MEGABYTE = 1e6

STARTUP_RUNS = 3
STARTUP_TARGET = 10
STARTUP_MEGABYTES = 60

LONG_RUN = Mlp((16, 32, 4), 8)
LONG_RUN_WARM_UP_STEPS = 2_000
LONG_RUN_STEPS = 100_000
FLAT_MEGABYTES = 1

# The process reports its own peak: the one that wait4 gives includes the parent's memory.
_STARTUP_PROGRAM = """
import {framework} as tf
assert (tf.constant([1.0, 2.0]) + 1.0).numpy().tolist() == [2.0, 3.0]
print(open("/proc/self/status").read())
"""


@dataclass(frozen=True)
class Startup:
    seconds: float
    peak_megabytes: float


def measure_startup(engines):
    """Start Python, import, run one op and exit, in each engine by turns."""
    runs = {engine: [] for engine in engines}
    for _ in range(STARTUP_RUNS):
        for engine in engines:
            runs[engine].append(_start_once(engine))
    return {
        engine: Startup(
            statistics.median(run.seconds for run in runs[engine]),
            statistics.median(run.peak_megabytes for run in runs[engine]),
        )
        for engine in engines
    }


def _start_once(engine):
    command = [engine.python, "-c", _STARTUP_PROGRAM.format(framework=engine.framework)]
    # pip writes bytecode for the peers; an editable install has none until an import may write it.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    start = time.perf_counter()
    process = subprocess.run(command, capture_output=True, text=True, env=environment)
    seconds = time.perf_counter() - start
    if process.returncode:
        raise EngineError(f"{engine.name} failed to start:\n{process.stderr}")
    peak_kibibytes = int(re.search(r"VmHWM:\s+(\d+)", process.stdout)[1])
    return Startup(seconds, peak_kibibytes * 1024 / MEGABYTE)


def measure_memory_growth():
    """Return the megabytes that keenflow grows by over a long run, eager and compiled."""
    growth = {}
    for mode, compiler in (("eager", None), ("compiled", KEENFLOW.compiler)):
        # A new process each time, since a leak could hide in memory that earlier work had freed.
        with EngineProcess(KEENFLOW) as process:
            process.request("load", KEENFLOW)
            process.request("start", LONG_RUN, compiler)
            grown = process.request("memory_growth", LONG_RUN_WARM_UP_STEPS, LONG_RUN_STEPS)
        growth[mode] = grown / MEGABYTE
    return growth
