"""Runs one suite in a process of its own, on keenflow or on TensorFlow."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from conformance.suites import HERE, PACKAGES, Suite

LOGS = HERE.parent / "build" / "conformance"

# TensorFlow's environment borrows the libraries under test. Its own packages come first.
_BORROWING = "import sys, pytest; sys.path.append(sys.argv.pop(1)); sys.exit(pytest.main())"
_PYTEST = {
    "keenflow": [sys.executable, "-m", "keenflow", "run", "-m", "pytest"],
    "tensorflow": [HERE.parent / ".venv-peers" / "bin" / "python", "-c", _BORROWING, PACKAGES],
}


class Outcome(NamedTuple):
    passed: set[str]
    failed: set[str]
    skipped: set[str]
    seconds: float
    log: Path


def run(suite: Suite, engine: str) -> Outcome:
    LOGS.mkdir(parents=True, exist_ok=True)
    log = LOGS / f"{suite.name}-{engine}.log"
    with tempfile.TemporaryDirectory() as scratch, log.open("w") as output:
        report = Path(scratch, "report.xml")
        options = ["-c", HERE / "pytest.ini", "--rootdir", suite.folder, "--junitxml", report]
        started = time.perf_counter()
        subprocess.run(
            [*_PYTEST[engine], *options, *suite.files()],
            cwd=scratch,
            env={**os.environ, "EINOPS_TEST_BACKENDS": "tensorflow", "TEST_TMPDIR": scratch},
            stdout=output,
            stderr=subprocess.STDOUT,
            check=False,
        )
        seconds = time.perf_counter() - started
        if not report.exists():
            sys.exit(f"{suite.name} did not finish on {engine}. See {log}.")
        return Outcome(*read_report(report), seconds, log)


def read_report(report: Path) -> tuple[set[str], set[str], set[str]]:
    """The names of the tests that passed, that failed, and that were skipped."""
    seen, failed, skipped = set(), set(), set()
    for case in ElementTree.parse(report).iter("testcase"):
        name = f"{case.get('classname')}.{case.get('name')}".lstrip(".")
        tags = {child.tag for child in case}
        seen.add(name)
        if tags & {"failure", "error"}:
            failed.add(name)
        elif "skipped" in tags:
            skipped.add(name)
    return seen - failed - skipped, failed, skipped - failed
