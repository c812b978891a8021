"""The wheel is complete and pure Python, and importing it stays light."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src"


def run_python(*arguments, **options):
    process = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=300, **options
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    # Build from a copy: setuptools reuses an old build/ folder, which would hide a missing file.
    project = tmp_path_factory.mktemp("project")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, project)
    shutil.copytree(SOURCE, project / "src", ignore=shutil.ignore_patterns("*.egg-info"))
    run_python("-m", "build", "--wheel", "--no-isolation", cwd=project)
    (path,) = (project / "dist").glob("*.whl")
    with zipfile.ZipFile(path) as archive:
        yield archive


def test_wheel_is_for_any_platform(wheel):
    assert wheel.filename.endswith("-py3-none-any.whl")


def test_wheel_holds_every_module_and_the_typing_marker_and_nothing_else(wheel):
    sources = [path for kind in ("py", "pyi", "ll", "c", "h") for path in SOURCE.rglob(f"*.{kind}")]
    modules = {path.relative_to(SOURCE).as_posix() for path in sources}
    packaged = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert packaged == modules | {"keenflow/py.typed", "keenflow-stubs/py.typed"}


def test_wheel_runs_away_from_the_source_tree(wheel, tmp_path):
    wheel.extractall(tmp_path)
    program = "import keenflow as tf; print(tf.__file__); print((tf.constant(2) * 3).numpy())"
    output = run_python("-c", program, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    location, product = output.splitlines()
    assert Path(location).is_relative_to(tmp_path)
    assert product == "6"


def test_an_eager_op_loads_no_heavy_library():
    program = "import sys, keenflow as tf; tf.tanh(tf.ones([2, 2])).numpy(); print(*sys.modules)"
    loaded = set(run_python("-c", program).split())
    assert "keenflow" in loaded
    assert not loaded & {"llvmlite", "ml_dtypes", "tensorflow", "torch", "jax"}


@pytest.mark.parametrize(
    "value", ["np.ones(300, ml_dtypes.bfloat16)", "[ml_dtypes.bfloat16(1)] * 300"]
)
def test_bfloat16_works_when_it_first_arrives_from_numpy(value):
    imports = "import ml_dtypes, numpy as np, keenflow as tf"
    program = f"{imports}; x = tf.reduce_sum({value}); print(x.dtype.name, float(x))"
    assert run_python("-c", program).split() == ["bfloat16", "300.0"]


def test_a_python_without_the_gil_is_refused():
    program = "import sys; sys._is_gil_enabled = lambda: False; import keenflow"
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "ImportError: keenflow needs the GIL" in process.stderr
