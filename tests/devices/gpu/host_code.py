"""Compiles generated CUDA C for the host, so that its index arithmetic and formulas can be run."""

import ctypes
import functools
import re
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
_COMPILER = ["c++", "-std=c++20", "-shared", "-fPIC", "-pipe", "-ffp-contract=off", "-x", "c++"]


def _library(source, *options, mode=ctypes.RTLD_LOCAL):
    """Its functions keep the GIL, since all of them share `threadIdx`."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/code.so"
        command = [*_COMPILER, "-", *options, "-o", path]
        done = subprocess.run(command, input=source, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return ctypes.PyDLL(path, mode)


@functools.cache
def _launch():
    launch = _library((HERE / "threads.cpp").read_text(), "-O2", mode=ctypes.RTLD_GLOBAL).launch
    launch.argtypes = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint, ctypes.c_bool
    launch.restype = ctypes.c_bool
    return launch


def kernels_of(source):
    """By name, what takes the count of blocks and the bytes of the parameter."""
    launch = _launch()
    bodies = dict(re.findall(r"(\w+)\(Words<\d+> p\) \{\n(.*?)\n\}", source, re.DOTALL))
    entries = [f'extern "C" void run_{x}(void* words) {{ call({x}, words); }}' for x in bodies]
    source = source.replace("extern __shared__ uint64 rows[];", "")
    parts = [(HERE / "on_host.h").read_text(), "extern unsigned long long rows[];", source]
    library = _library("\n".join([*parts, *entries]), "-nostdlib", "-lm", "-lgcc")

    def run(name, blocks, words):
        entry = ctypes.cast(library[f"run_{name}"], ctypes.c_void_p)
        is_uniform = launch(entry, words, blocks, "__syncthreads" in bodies[name])
        assert is_uniform, f"only some threads of {name} reach a barrier"

    return {name: functools.partial(run, name) for name in bodies}
