"""A seeded share of `make soak`."""

import subprocess
import sys
from pathlib import Path

import pytest


def run(*arguments):
    root = Path(__file__).parents[2]
    return subprocess.run([sys.executable, *arguments], cwd=root, capture_output=True, text=True)


@pytest.mark.parametrize(("module", "count"), [("op_faults", "12000"), ("parser_faults", "200")])
def test_no_input_crashes_hangs_or_leaks_a_foreign_error(module, count):
    done = run("-m", f"tests.soak.{module}", count)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_crash_and_a_fault_are_reported_with_their_trial():
    program = """
import os
from tests.soak import isolation
trials = [("fine", lambda _: None), ("odd", str.upper), ("fatal", lambda _: os._exit(3))]
print(isolation.faults_of(lambda: trials))
"""
    assert run("-c", program).stdout.strip() == repr(["it ended with 3\n    fatal", "ODD\n    odd"])
