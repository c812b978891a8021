"""`keenflow check`."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from keenflow.cli import app

PROGRAM = """\
import tensorflow as tf
import tensorflow.contrib.slim as slim
from tensorflow import nn as layers, lacking
from tensorflow.math import *
raise SystemExit("é: this never runs")
maths = tf.math
y = tf.nn.relu(tf.absent(1)).numpy() + layers.other + maths.third + maths.log(1.0)
z = tf.float32.as_numpy_dtype, tf.Variable.assign, tf.Variable.fourth, "tf.in_text"
import numpy as np; np.tf.fine
"""
MISSING = [
    (2, "tf.contrib.slim"),
    (3, "tf.lacking"),
    (7, "tf.absent"),
    (7, "tf.math.third"),
    (7, "tf.nn.other"),
    (8, "tf.Variable.fourth"),
]


def test_without_keras_its_names_come_with_advice(tmp_path):
    (tmp_path / "a.py").write_text("import tensorflow as tf\ntf.optimizers.Adam()")
    program = "import sys; sys.modules['keras'] = None; from keenflow.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "check", tmp_path], capture_output=True)
    assert b"pip install 'keenflow[keras]'" in done.stdout


def check(*arguments):
    return CliRunner().invoke(app, ["check", *map(str, arguments)])


@pytest.mark.parametrize(
    "data",
    [
        PROGRAM.encode(),
        PROGRAM.replace("\n", "\r\n").encode("utf-8-sig"),
        PROGRAM.rstrip().encode(),
    ],
)
def test_missing_names_are_listed_with_file_and_line(tmp_path, data):
    (file := tmp_path / "my model.py").write_bytes(data)
    result = check(file)
    assert result.exit_code == 1
    assert result.stdout.splitlines()[:-1] == [f"{file}:{line}: {name}" for line, name in MISSING]


def test_a_folder_is_searched_but_for_environments(tmp_path):
    for name in ("a/b.py", ".git/c.py", "env/d.py"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(
            f"import tensorflow as tf; tf.{'add' if name[0] == 'a' else 'x'}"
        )
    (tmp_path / "env/pyvenv.cfg").touch()
    result = check(tmp_path)
    assert (result.exit_code, result.stdout) == (
        0,
        "keenflow lacks none of 2 TensorFlow names in 1 file(s).\n",
    )


def test_a_notebook_is_one_program(tmp_path):
    sources = [["!pip install x\n", "import tensorflow as tf"], "%%bash\nls (", "%time\ntf.absent"]
    cells = [{"cell_type": "code", "source": source} for source in sources]
    cells.insert(1, {"cell_type": "markdown", "source": "tf.prose"})
    (file := tmp_path / "n.ipynb").write_text(json.dumps({"cells": cells}))
    found = json.loads(check(file, "--json").stdout)["missing"]
    assert found == [{"file": str(file), "cell": 4, "line": 2, "name": "tf.absent"}]


@pytest.mark.parametrize("name", ["n.ipynb", "N.IPYNB"])
def test_a_notebooks_operators_are_not_magics(tmp_path, name):
    cell = {"cell_type": "code", "source": "import tensorflow as tf\n(7\n % tf.absent\n != 0)"}
    (tmp_path / name).write_text(json.dumps({"cells": [cell]}))
    found = json.loads(check(tmp_path, "--json").stdout)["missing"]
    assert [(x["cell"], x["line"], x["name"]) for x in found] == [(1, 3, "tf.absent")]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.py", b"print 'old'"),
        ("a.py", PROGRAM.encode("utf-16")),
        ("a.py", PROGRAM.encode("cp1252")),
        ("a.py", b"(" * 100_000),
        ("a.ipynb", b"[]"),
        ("a.ipynb", b"{"),
    ],
    ids=range(6),
)
def test_a_file_that_python_could_not_run_is_reported(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    result = check(tmp_path)
    assert result.exit_code == 2 and f"{name}: cannot be read" in result.stderr
