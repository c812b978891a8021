"""`MultiWorkerMirroredStrategy` on real ranks, which run the programs of `ranks.py`."""

import functools
import os
import re
import shutil
import subprocess
import sys
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from keenflow.distribute.mpi_world import Wait, World

ROOT = Path(__file__).parents[2]
MPIEXEC = Path(sys.executable).with_name("mpiexec")
NO_NETWORK = ["unshare", "--map-root-user", "--net"]
SHARED_MEMORY_ONLY = {"MPIR_CVAR_CH4_NETMOD": "ucx", "UCX_TLS": "self,sm"}
# Unbuffered, a traceback is written word by word, and another rank's may come between the words.
WHOLE_LINES = {"PYTHONUNBUFFERED": ""}
PROGRAMS = """
    reductions kept_results gathers gradients variables sparse_rows loops buckets mismatches forked
"""


@functools.cache
def launcher():
    """`mpiexec` listens on every interface, so it gets a network of its own, which has none.

    Where that is not allowed, `mpiexec.gforker` serves. It opens no port.
    """
    if shutil.which("unshare") and not subprocess.run([*NO_NETWORK, "true"]).returncode:
        return [*NO_NETWORK, MPIEXEC]
    return [MPIEXEC.with_suffix(".gforker")]


def launch(count, *arguments):
    """The job's exit status and all that it wrote. A hang is a `TimeoutExpired`."""
    with subprocess.Popen(
        [*launcher(), "-n", str(count), sys.executable, *arguments],
        cwd=ROOT,
        env=os.environ | SHARED_MEMORY_ONLY | WHOLE_LINES,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as job:
        try:
            output, _ = job.communicate(timeout=240)
        except BaseException:
            job.terminate()  # The launcher ends its ranks.
            raise
    return job.returncode, output


def run(count, programs):
    return launch(count, "-m", "tests.distribute.ranks", *programs.split())


@pytest.mark.parametrize(
    ("count", "programs"),
    [(2, f"{PROGRAMS} another_cluster digits"), (3, PROGRAMS)],
    ids=["2", "3"],
)
def test_every_rank_passes(count, programs):
    status, output = run(count, programs)
    assert status == 0, output
    for program in programs.split():
        assert output.count(f"passed {program}.") == count, output


@pytest.mark.parametrize(
    ("program", "report"),
    [
        ("killed", "Killed|EXIT CODE: 9"),
        ("raising", "AbortedError: .* rank 1 failed with KeyError: 'missing'"),
        ("exiting", "AbortedError: .* rank 1 failed with SystemExit"),
        ("failing_op", "AbortedError: .* rank 1 failed with InvalidArgumentError"),
        ("stuck", "DeadlineExceededError: .* rank 0 gave up on the others after 1 s"),
    ],
)
def test_a_rank_lost_in_mid_step_ends_the_job_with_an_error(program, report):
    status, output = run(2, program)
    # gforker reports a rank's death by a signal, but not in its status.
    assert status != 0 or (program == "killed" and MPIEXEC not in launcher()), output
    assert re.search(report, output), output
    assert "rank 1 finished step 2" in output
    assert "finished step 3" not in output


MANUAL = re.findall(r"```py\n(.*?)```", (ROOT / "docs/distributed.md").read_text("utf-8"), re.S)


@pytest.mark.parametrize("code", MANUAL, ids=range(len(MANUAL)))
def test_the_manuals_programs_run(code, tmp_path):
    """They set up their whole process, so `test_docs` cannot run them."""
    assert "assert " in code
    (tmp_path / "train.py").write_text(code)
    status, output = launch(2 if "MultiWorker" in code else 1, tmp_path / "train.py")
    assert status == 0, output


class LateRank:
    """A job of one. Like mpi4py's, its reduction keeps no buffer alive, and it reads them late."""

    rank, size = 0, 1

    def Iallreduce(self, sent, received, op=None):
        source, target = weakref.ref(sent), weakref.ref(received)
        return SimpleNamespace(Test=lambda: np.copyto(target(), source()) or True)


def test_the_copy_of_a_strided_value_lasts_until_its_sum_is_done():
    mpi = SimpleNamespace(
        COMM_WORLD=SimpleNamespace(Dup=LateRank), MAX=None, Is_finalized=lambda: True
    )
    value = np.arange(6.0).reshape(2, 3).T
    np.testing.assert_array_equal(World(mpi).sum(value, "a sum", Wait(1)), value)
