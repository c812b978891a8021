"""Installs keenflow as users do, and runs its jobs: python -m tests.installing PYTHON...

For each interpreter, a wheel and a git URL of the last commit are installed outside the checkout:
with no extra, and then with each one alone. The oldest libraries that `pyproject.toml` allows get
a turn under the first interpreter. It needs the network, and so is not part of `make test`.
"""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def _example(page, containing=""):
    blocks = re.findall(r"```py(?:thon)?\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
    return next(block for block in blocks if containing in block)


# It reaches each library that every user gets.
MAIN_JOB = f"""{_example("README.md")}
model = tf.Module()
model.w, model.step = w, step
tf.saved_model.save(model, "model", tf.function(lambda: w * 2, []))
assert tf.saved_model.load("model").w == w
assert tf.function(lambda x: x if x > 0 else -x)(tf.constant(-2)) == 2
assert tf.math.lgamma(tf.constant(1.0, tf.bfloat16)) == 0
assert tf.strings.regex_replace("ab", "a", "b") == "bb"
assert tf.strings.to_hash_bucket_strong("a", 1, [1, 2]) == 0
tf.test.TestCase().assertAllClose(w, 1)
"""
RUN = "python job.py"
CLI = "keenflow run job.py && keenflow inspect model && keenflow doctor"
C_JOB = f"""keenflow build-capi c && cc '{ROOT}/examples/parallel_training.c' -Ic/include -Lc/lib \
-ltensorflow -o train && ./train"""
IMAGE_JOB = """import keenflow as tf
assert tf.io.decode_png(tf.io.encode_png(tf.ones([2, 3, 1], tf.uint8))).shape == [2, 3, 1]
"""
# This needs no card.
GPU_JOB = """import cupy, nvmath, keenflow as tf
from keenflow.jit.cuda import nvrtc
source = tf.function(tf.tanh).experimental_get_compiler_ir(tf.ones([99]))(stage="cuda")
assert nvrtc.machine_code(source, "sm_90")
"""
# For each extra: a program, and the command that runs it.
JOBS = {
    "capi": ("", C_JOB),
    "cluster": (_example("docs/cluster.md"), RUN),
    "gpu": (GPU_JOB, RUN),
    "image": (IMAGE_JOB, RUN),
    "keras": (_example("README.md", "keras"), RUN),
    "mpi": (_example("docs/distributed.md", "MultiWorker"), f"mpiexec.gforker -n 2 {RUN}"),
    "demo": ((ROOT / "examples/digits.py").read_text("utf-8"), RUN),
}
# What asks for an extra. The GPU's message needs a driver, so `make test` has it instead.
ASKING = {
    "cluster": "tf.config.experimental_connect_to_cluster('tcp://127.0.0.1:1')",
    "image": "tf.io.encode_png(tf.ones([2, 3, 1], tf.uint8))",
    "keras": "tf.keras",
    "mpi": "tf.distribute.MultiWorkerMirroredStrategy()",
}


def _uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], check=True)


def _run(place, program, command):
    (place / "job.py").write_text(program, "utf-8")
    settings = {"PATH": f"{place}/env/bin:{os.environ['PATH']}", "UCX_TLS": "self,sm"}
    environment = {k: x for k, x in os.environ.items() if k != "PYTHONPATH"} | settings
    options = {"capture_output": True, "text": True, "timeout": 600}
    return subprocess.run(command, shell=True, cwd=place, env=environment, **options)


def _fault(python, source, extra, oldest):
    with tempfile.TemporaryDirectory() as folder:
        place = Path(folder)
        wanted = [f"keenflow[{extra}] @ {source}", "--only-binary", ":all:"]
        wanted += ["--no-binary", "keenflow"] if source.startswith("git") else []
        if oldest:
            wanted += [*PROJECT["dependencies"], *PROJECT["optional-dependencies"].get(extra, [])]
            wanted += ["--resolution", "lowest-direct"]
        try:
            _uv("venv", "--python", python, place / "env")
            _uv("pip", "install", "--python", place / "env", *wanted)
        except subprocess.CalledProcessError:
            return "it does not install"
        done = _run(place, *JOBS.get(extra, (MAIN_JOB, CLI)))
        if done.returncode:
            return (done.stdout + done.stderr)[-1500:]
        for lacking, line in () if extra else ASKING.items():
            message = _run(place, f"import keenflow as tf\n{line}", RUN).stderr
            if f"pip install 'keenflow[{lacking}]'" not in message:
                return f"without {lacking}: {message[-500:]}"
    return None


def main(*pythons):
    failing = False
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "clone", "--quiet", ROOT, folder], check=True)
        _uv("build", "--directory", folder)
        (wheel,) = Path(folder).glob("dist/*.whl")
        turns = [(python, False) for python in pythons] + [(pythons[0], True)]
        for python, oldest in turns:
            cases = [(wheel.as_uri(), extra) for extra in ("", *JOBS)]
            for source, extra in (
                cases if oldest else [(f"git+{Path(folder).as_uri()}", ""), *cases]
            ):
                fault = _fault(python, source, extra, oldest)
                how = ("git" if source.startswith("git") else "wheel") + ", oldest" * oldest
                print(f"{python}, {how} [{extra}]: {fault or 'runs'}", flush=True)
                failing |= fault is not None
    return failing


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
