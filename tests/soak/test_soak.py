"""A seeded share of `make soak`."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.soak import growth, random_programs
from tests.soak.program_steps import STEPS


def run(*arguments):
    root = Path(__file__).parents[2]
    return subprocess.run([sys.executable, *arguments], cwd=root, capture_output=True, text=True)


SHARES = {"op_faults": "12000", "parser_faults": "200", "random_programs": "200", "growth": "0.02"}
# No limit on the time that Ctrl-C takes, but that on a hang.
SHARES["interrupts"] = "inf"


@pytest.mark.parametrize("module", SHARES)
def test_a_share_finds_no_fault(module):
    done = run("-m", f"tests.soak.{module}", SHARES[module])
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("work", growth.USUAL_SIZES)
def test_the_work_that_is_scaled_runs(work, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    work(40)
    assert list(tmp_path.iterdir())


def test_random_programs_use_every_step():
    used = {step for seed in range(400) for step, *_ in random_programs.drawn(seed).steps}
    assert used == set(STEPS)


def test_a_crash_and_a_fault_are_reported_with_their_trial():
    program = """
import os
from tests.soak import isolation
trials = [("fine", lambda _: None), ("odd", str.upper), ("fatal", lambda _: os._exit(3))]
print(isolation.faults_of(lambda: trials))
"""
    assert run("-c", program).stdout.strip() == repr(["it ended with 3\n    fatal", "ODD\n    odd"])
