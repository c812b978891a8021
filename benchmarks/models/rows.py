"""Measures each real model in a new process of each engine."""

import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace

from benchmarks import agreement, tables
from benchmarks.engines import KEENFLOW, ROOT, TENSORFLOW
from benchmarks.footprint import MEGABYTE
from benchmarks.models import cases
from benchmarks.process import EngineError, EngineProcess
from benchmarks.rows import Row

KEY = "models"


@dataclass(frozen=True)
class Figures:
    first_answer: float
    peak_megabytes: float
    per_call: float


@dataclass(frozen=True)
class Outcome:
    name: str
    ours: Figures
    theirs: Figures | None
    """None if TensorFlow cannot run the model."""
    largest_difference: float


def measure_all(rounds):
    models = cases.find()
    if not models:
        print(f"{KEY}: skipped, since {cases.FOLDER} has no models", file=sys.stderr)
        return []
    # As after an installation: bytecode is written, and the libraries are in the page cache.
    subprocess.run([KEENFLOW.python, "-m", "compileall", "-q", "src", "benchmarks"], cwd=ROOT)
    for engine in (KEENFLOW, TENSORFLOW):
        with EngineProcess(engine) as process:
            process.request("load", engine)
    outcomes = []
    for model in models:
        outcomes.append(outcome := measure(model, rounds))
        first = [tables.duration(x.first_answer) for x in (outcome.ours, outcome.theirs) if x]
        print(f"{KEY}: {outcome.name}: first answer in {' and '.join(first)}", file=sys.stderr)
    return outcomes


def measure(model, rounds):
    name = model.folder.name
    row = Row(name, name, model, 1)
    starts, first = {}, {"the recorded answer": _named(model.expected())}
    with ExitStack() as stack:
        for engine in (KEENFLOW, TENSORFLOW):
            launched = time.perf_counter()
            process = stack.enter_context(EngineProcess(engine))
            process.request("load", replace(engine, programs="models"))
            try:
                arrays, peak_bytes = process.request("first_answer", model)
            except EngineError as error:
                if engine == KEENFLOW:
                    raise
                reason = str(error).strip().splitlines()[-1]
                print(f"{KEY}: {name}: TensorFlow fails: {reason:.200}", file=sys.stderr)
                continue
            starts[process] = time.perf_counter() - launched, peak_bytes / MEGABYTE
            first[engine.name] = _named(arrays)
        later = {x.engine.name: x.request("later_answers") for x in starts}
        difference = max(agreement.largest_difference(row, each) for each in (first, later))
        samples = {process: [] for process in starts}
        for _ in range(rounds):
            for process in starts:
                samples[process] += process.request("time_round")
    figures = {x.engine: Figures(*starts[x], statistics.median(samples[x])) for x in starts}
    return Outcome(name, figures[KEENFLOW], figures.get(TENSORFLOW), difference)


def _named(arrays):
    """A file holds strings at a fixed width, and a tensor as objects."""
    return {
        f"output {place}": array.astype(object) if array.dtype.kind == "S" else array
        for place, array in enumerate(arrays)
    }
