import numpy as np
from typer.testing import CliRunner

import keenflow as tf
from keenflow.cli import app


def facts():
    result = CliRunner().invoke(app, ["doctor"])
    assert result.exit_code == 0, result.output
    return dict(line.split(": ", 1) for line in result.output.splitlines())


def test_it_names_versions_devices_and_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KEENFLOW_CACHE_DIR", str(tmp_path))
    found = facts()
    assert (found["keenflow"], found["cache"]) == (tf.__version__, str(tmp_path))
    assert f"numpy {np.__version__}" in found["libraries"] and "keras" in found["extra keras"]
    assert found["devices"].endswith("CPU:0") and found["features"]


def test_it_says_why_the_cache_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("KEENFLOW_CACHE_DIR", str(tmp_path))
    tmp_path.chmod(0o777)
    assert facts()["cache"] == f"not used: {tmp_path} is not private"


def test_the_version_needs_no_command():
    result = CliRunner().invoke(app, ["--version"])
    assert (result.exit_code, result.output) == (0, f"keenflow {tf.__version__}\n")
