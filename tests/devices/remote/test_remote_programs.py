"""Whole programs, each in a process of its own."""

import re
import subprocess
import sys
from pathlib import Path

from tests.devices.remote.clusters import LIMIT

MANUAL = Path(__file__).parents[3] / "docs" / "cluster.md"
CONNECTED = """
import os, pathlib, sys
import keenflow as tf

tf.config.experimental_connect_to_cluster(sys.argv[1], workers=[0])
"""


def run(folder, code, *arguments):
    script = folder / "program.py"
    script.write_text(code)
    command = [sys.executable, script, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=LIMIT)
    assert done.returncode == 0, done.stderr
    return done


def test_the_manuals_example_runs_as_a_script(tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.S)
    assert run(tmp_path, code).stdout == "[[7.0, 10.0], [15.0, 22.0]]\n"


def test_a_programs_last_ops_run_and_their_errors_are_shown(client, tmp_path):
    code = """
from keenflow.runtime import register_op

touch = pathlib.Path("ran").absolute().touch
op = register_op("Touch", lambda: touch(), inputs="", outputs="", stateful=True)
with tf.device("/job:worker"):
    tf.gather([1.0], 7)
    op()
"""
    assert "Gather" in run(tmp_path, CONNECTED + code, client.scheduler.address).stderr
    assert (tmp_path / "ran").exists()


def test_a_forked_child_is_refused_and_the_parent_goes_on(client, tmp_path):
    code = """
with tf.device("/job:worker"):
    x = tf.constant(1.0)
if os.fork():
    os.wait()
try:
    print(float(x))
except tf.errors.UnavailableError as error:
    print(error.message.split(" is ")[1])
"""
    done = run(tmp_path, CONNECTED + code, client.scheduler.address)
    assert done.stdout == "unavailable in a forked process\n1.0\n"
