"""Builds and runs C programs, on keenflow's library or on TensorFlow's. It imports neither."""

import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
# Each prints what it sees, and the `.out` file beside it has what it printed on TensorFlow.
PROGRAMS = sorted((HERE / "programs").glob("*.c"))
# These use what TensorFlow lacks or gets wrong. They check themselves.
OWN_PROGRAMS = sorted((HERE / "own_programs").glob("*.c"))

_AS_C = ["cc", "-std=gnu11", "-Wall", "-Werror"]
# Some of TensorFlow's headers are C++, so a program is in what the two languages share.
_AS_CPP = ["c++", "-std=gnu++17", "-w", "-x", "c++"]


def tensorflow_folder():
    return Path(importlib.util.find_spec("tensorflow").origin).parent


def build_library(python, out):
    subprocess.run([python, "-m", "keenflow", "build-capi", out], check=True, capture_output=True)
    return Path(out)


def compiled(source, folder, library=None, tensorflow_headers=False):
    """`library` is a folder that `build-capi` wrote, or None for TensorFlow's own library."""
    if library is None or tensorflow_headers:
        command = [*_AS_CPP, f"-I{tensorflow_folder() / 'include'}"]
    else:
        command = [*_AS_C, f"-I{library / 'include'}"]
    program = Path(folder, Path(source).stem)
    command += ["-O1", "-pthread", f"-I{HERE}", source, "-o", program, "-lm"]
    if library is None:
        command += [f"-L{tensorflow_folder()}", f"-Wl,-rpath,{tensorflow_folder()}"]
        command += ["-l:libtensorflow_cc.so.2", "-l:libtensorflow_framework.so.2"]
        command += ["-Wl,--allow-shlib-undefined"]
        # The usual linker takes ten times as long over libraries of that size.
        command += ["-fuse-ld=gold"] * bool(shutil.which("ld.gold"))
    else:
        command += [f"-L{library / 'lib'}", "-ltensorflow"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return program


def run(program, *arguments):
    """With no variable set but the one for the compiler's cache, and in `tests/` as its folder."""
    cache = {name: os.environ[name] for name in {"KEENFLOW_CACHE_DIR"} & os.environ.keys()}
    done = subprocess.run(
        [program, *arguments], cwd=HERE.parent, env=cache, capture_output=True, timeout=300
    )
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
    return done.stdout.decode()
