"""Measures each distributed row, and checks that those who are compared computed the same."""

import os
import pickle
import statistics
import subprocess
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from benchmarks import agreement, speed
from benchmarks.engines import KEENFLOW, ROOT, TENSORFLOW
from benchmarks.process import EngineError, EngineProcess
from benchmarks.rows import Row
from benchmarks.tables import duration
from benchmarks.workloads import AllReduce, Mlp, ParallelAdds

ADDS = ParallelAdds(size=8, count=500)
SMALL_MLP = Mlp((784, 128, 10), 32)
LARGE_MLP = Mlp((512, 512, 512, 10), 4096)
LARGE_SUM = AllReduce(elements=4 << 20)
REMOTE_OPS = 1000

# MPICH's usual launcher and UCX's TCP transport listen on every interface. These open no port.
_LAUNCHER = KEENFLOW.python.with_name("mpiexec.gforker")
_ENVIRONMENT = {
    "MPIR_CVAR_CH4_NETMOD": "ucx",
    "UCX_TLS": "self,sm",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
_JOB_SECONDS = 600


@dataclass(frozen=True)
class Outcome:
    """A line of the table, and the figures that the estimate needs."""

    work: str
    ours: str
    theirs: str
    ratio: str
    target: str
    met: bool
    figures: dict[str, float] = field(default_factory=dict)


def _job(name, *arguments, ranks=None, engine=KEENFLOW):
    """The result of a program of `jobs`."""
    with tempfile.TemporaryDirectory(prefix="bench-job-") as folder:
        request, result = Path(folder, "request"), Path(folder, "result")
        request.write_bytes(pickle.dumps((name, arguments)))
        launcher = [_LAUNCHER, "-n", str(ranks)] if ranks else []
        job = subprocess.run(
            [*launcher, engine.python, "-m", "benchmarks.distributed.jobs", request],
            cwd=ROOT,
            env=os.environ | _ENVIRONMENT | {"KEENFLOW_CACHE_DIR": folder},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_JOB_SECONDS,
        )
        if job.returncode or not result.exists():
            raise EngineError(f"{name} ended with status {job.returncode}:\n{job.stderr[-6000:]}")
        return pickle.loads(result.read_bytes())


def _against_tensorflow(row, rounds, calls=1):
    engines = [replace(engine, programs="tf_distributed") for engine in (KEENFLOW, TENSORFLOW)]
    with EngineProcess(engines[0]) as first, EngineProcess(engines[1]) as second:
        for process in (first, second):
            process.request("load", process.engine)
        timings = speed.measure_row(row, [first, second], rounds).timings
    ours, theirs = (timings[engine].per_call / calls for engine in engines)
    return Outcome(
        row.title,
        duration(ours),
        f"TensorFlow {duration(theirs)}",
        f"{theirs / ours:.2f}× as fast",
        f"{row.target:g}×",
        theirs / ours >= row.target,
    )


def parallel(key, rounds):
    title = f"add, {ADDS.size}×{ADDS.size}, on a parallel device of two CPUs"
    return _against_tensorflow(Row(key, title, ADDS, 5), rounds, ADDS.count)


def mirrored(key, rounds):
    title = f"mirrored step on two logical CPUs, {_describe(SMALL_MLP)}"
    return _against_tensorflow(Row(key, title, SMALL_MLP, 2), rounds)


def all_reduce(key, rounds):
    row = Row(key, f"all-reduce of {LARGE_SUM.elements * 4 >> 20} MB on two ranks", LARGE_SUM, 1.2)
    seconds, sums = _job("mpi_all_reduce", LARGE_SUM, 20 * rounds, 1, ranks=2)
    gloo, gloo_sum = _job("gloo_all_reduce", LARGE_SUM, 10 * rounds, ranks=2, engine=TENSORFLOW)
    latencies, _ = _job("mpi_all_reduce", AllReduce(elements=1), 10 * rounds, 100, ranks=2)
    sums |= gloo_sum | {"NumPy": np.sum(LARGE_SUM.inputs(), axis=0)}
    agreement.largest_difference(row, {name: {"sum": total} for name, total in sums.items()})
    ratio = seconds["keenflow"] / seconds["mpi4py"]
    return Outcome(
        row.title,
        duration(seconds["keenflow"]),
        f"mpi4py {duration(seconds['mpi4py'])}, gloo {duration(gloo['gloo'])}",
        f"{ratio:.2f}× mpi4py's time",
        f"within {row.target:g}×",
        ratio <= row.target,
        {
            "large sum": seconds["keenflow"],
            "scalar sum": latencies["keenflow"],
            "bare scalar sum": latencies["mpi4py"],
        },
    )


def scaling(key, rounds):
    row = Row(key, f"step on two ranks of one thread, {_describe(LARGE_MLP)}", LARGE_MLP, 1.7)
    samples, arrays = {1: [], 2: []}, {}
    # The two jobs take turns, so that a slow spell of the machine falls on both.
    for _ in range(rounds):
        for ranks, found in samples.items():
            result = _job("mpi_training", LARGE_MLP, 8, ranks=ranks)
            step, reductions, arrays[f"{ranks} ranks"] = result
            found.append(step)
        agreement.largest_difference(row, arrays)
    one, two = map(statistics.median, samples.values())
    return Outcome(
        row.title,
        duration(two),
        f"one rank {duration(one)}",
        f"{one / two:.2f}× as fast",
        f"{row.target:g}×",
        one / two >= row.target,
        {"step on one rank": one, "reductions": reductions},
    )


def round_trips(key, rounds):
    limit = 20
    trips, total = _job("remote_chain", REMOTE_OPS)
    if total != REMOTE_OPS:
        raise agreement.DisagreementError(f"{key}: {REMOTE_OPS} ones add up to {total}")
    work = f"{REMOTE_OPS:,} dependent small remote ops, then one read"
    return Outcome(work, f"{trips} round trips", "", "", f"under {limit}", trips < limit)


def _describe(mlp):
    return f"MLP {'-'.join(map(str, mlp.widths))}, batch {mlp.batch:,}"


ROWS = {
    f"distributed-{measure.__name__.replace('_', '-')}": measure
    for measure in (parallel, mirrored, all_reduce, scaling, round_trips)
}
