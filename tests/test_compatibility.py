"""docs/compatibility.md says what the code has."""

import subprocess
import sys

import pytest

from tests import compatibility


def test_the_page_is_current():
    # In a process of its own, since other tests register ops.
    command = [sys.executable, "-m", "tests.compatibility", "-"]
    page = subprocess.check_output(command, cwd=compatibility.PAGE.parents[1], encoding="utf-8")
    assert compatibility.PAGE.read_text("utf-8") == page, "run `make compatibility`"


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ("abc", "abc", ("3 of 3", "all")),
        ("abx", "abc", ("2 of 3", "all but `c`")),
        ("b", "abc", ("1 of 3", "only `b`")),
        ("ba", None, ("2", "`a b`")),
    ],
)
def test_a_namespace_is_described_by_its_shorter_list(ours, theirs, expected):
    assert compatibility.describe(set(ours), theirs and set(theirs)) == expected
