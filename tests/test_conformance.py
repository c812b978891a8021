"""The runner behind `make conformance`, on a suite of its own."""

import pytest
import typer

from conformance import __main__ as command
from conformance import running
from conformance.suites import Suite

_TESTS = """
import pytest, tensorflow as tf

@pytest.fixture
def broken_afterwards():
    yield
    raise RuntimeError

def test_passes(): assert tf.add(1, 2) == 3
def test_fails(): assert tf.add(1, 2) == 4
def test_skips(): pytest.skip()
def test_breaks(broken_afterwards): pass
"""


@pytest.fixture
def suite(tmp_path, monkeypatch):
    (tmp_path / "a_test.py").write_text(_TESTS)
    (tmp_path / "b_test.py").write_text("import no_such_module")
    monkeypatch.setattr(running, "LOGS", tmp_path / "logs")
    return Suite("small", tmp_path, "*_test.py", least=1)


def test_too_few_passes_fail_the_command(suite, monkeypatch, capsys):
    monkeypatch.setattr(command, "SUITES", [suite, suite._replace(name="strict", least=2)])
    with pytest.raises(typer.Exit) as ended:
        command.main()
    printed = capsys.readouterr()
    assert ended.value.exit_code == 1
    assert printed.err == "Too few tests passed: strict\n"
    assert "small on keenflow: 1 passed, 3 failed, 1 skipped" in printed.out
    for name in ("a_test.test_fails", "a_test.test_breaks", "b_test"):
        assert f"  fails: {name}\n" in printed.out


def test_absent_files_are_an_error(suite):
    with pytest.raises(FileNotFoundError, match="nets"):
        suite._replace(patterns="*_test.py nets/*_test.py").files()
