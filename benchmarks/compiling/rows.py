"""Measures what compiling costs. keenflow gets a new process for each figure."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from typing import Any, NamedTuple

from benchmarks import agreement
from benchmarks.compiling import graphs, varying
from benchmarks.compiling.starting import FirstCalls
from benchmarks.engines import KEENFLOW, ROOT, TENSORFLOW
from benchmarks.process import EngineProcess
from benchmarks.rows import Row

FEW_OPS, MANY_OPS = 5_000, 50_000
NETWORK = "ResNet50"
# TensorFlow takes over half a minute to trace this loop for each length.
_LEFT_OUT = {("lstm", "plain")}


class Measured(NamedTuple):
    figure: Any
    results: dict
    peak_bytes: int


@contextmanager
def _started(engine, cache=None):
    """Gives the function that measures a workload in a new process."""
    with EngineProcess(engine, cache) as process:
        process.request("load", engine)
        yield lambda workload: Measured(*process.request("measure", workload))


def _alone(engine, workload, cache=None):
    with _started(engine, cache) as measure:
        return measure(workload)


def _check(workload, ours, theirs):
    results = {KEENFLOW.name: ours.results, TENSORFLOW.name: theirs.results}
    difference = agreement.largest_difference(Row(repr(workload), "", workload, 1), results)
    print(f"{workload}: differ by {difference:.0e}", file=sys.stderr)


@contextmanager
def _exported(module, *arguments):
    """A folder into which the module has saved its models."""
    # As after an installation, keenflow's modules have their bytecode.
    subprocess.run([KEENFLOW.python, "-m", "compileall", "-q", "src", "benchmarks"], cwd=ROOT)
    with tempfile.TemporaryDirectory() as folder:
        command = [TENSORFLOW.python, "-m", module, *arguments, folder]
        subprocess.run(command, cwd=ROOT, capture_output=True, check=True)
        yield folder


def _side_by_side(workloads):
    """Each workload, with its seconds in keenflow and in TensorFlow."""
    with _started(TENSORFLOW) as in_tensorflow:
        for workload in workloads:
            ours, theirs = _alone(KEENFLOW, workload), in_tensorflow(workload)
            _check(workload, ours, theirs)
            yield workload, ours.figure, theirs.figure


def varying_sizes():
    pairs = [(model, way) for model in varying.MODELS for way in varying.WAYS]
    with _exported(varying.__name__) as folder:
        calls = [varying.VaryingCalls(*pair, folder) for pair in pairs if pair not in _LEFT_OUT]
        return list(_side_by_side(calls))


def large_graphs():
    """For each form: its seconds in both at `FEW_OPS`, and in keenflow at `MANY_OPS`."""
    small = list(_side_by_side(graphs.LargeGraph(form, FEW_OPS) for form in graphs.FORMS))
    return [
        (graph.form, ours, theirs, _alone(KEENFLOW, graphs.LargeGraph(graph.form, MANY_OPS)).figure)
        for graph, ours, theirs in small
    ]


def network_start():
    """keenflow on an empty cache and on the one that it filled, then TensorFlow."""
    with (
        _exported("benchmarks.networks.export", NETWORK) as folder,
        tempfile.TemporaryDirectory() as cache,
    ):
        workload = FirstCalls(folder)
        cold, warm = (_alone(KEENFLOW, workload, cache) for _ in range(2))
        theirs = _alone(TENSORFLOW, workload)
    for ours in (cold, warm):
        _check(workload, ours, theirs)
    return cold, warm, theirs


ROWS = {
    "compiling-sizes": varying_sizes,
    "compiling-graphs": large_graphs,
    "compiling-start": network_start,
}
