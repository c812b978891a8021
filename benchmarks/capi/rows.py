"""Builds `calls.c` against both libraries, times it, and writes the figures of the C API's page."""

import statistics
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks import agreement, machine, tables
from benchmarks.engines import KEENFLOW
from benchmarks.process import answer_of
from benchmarks.rows import Row
from tests.capi import toolchain

KEY = "capi"
_SOURCE = Path(__file__).with_name("calls.c")
# The title, the op or the function's body, the size of the two matrices, and the target.
_CALLS = [
    ("`AddV2`, 2×2", "AddV2", 2, 0.5),
    ("`MatMul`, 8×8", "MatMul", 8, 0.5),
    ("function `x * y + x`, 8×8", "x * y + x", 8, 1),
    ("function `tanh(x @ y + x) @ y`, 64×64", "tf.tanh(x @ y + x) @ y", 64, 1),
]
_WRITER = """
import sys, keenflow as tf
spec = tf.TensorSpec([{size}, {size}])
trace = tf.function(lambda x, y: {body}, autograph=False).get_concrete_function(spec, spec)
sys.stdout.buffer.write(tf.runtime.Function.from_concrete(trace, "f").serialize())
"""
_METHOD = """\
`make bench ARGS="--only capi"` writes this section. Hardware: {hardware}.

One C program, compiled with TensorFlow's headers, is linked with each library. A call makes an op,
adds two inputs, executes it, and deletes the op and its result. The programs take turns, their
results are compared, and a time is the median of {rounds} turns.
"""


def measure(rounds):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        library = toolchain.build_library(KEENFLOW.python, folder / "library")
        programs = {
            "keenflow": toolchain.compiled(_SOURCE, library, library, tensorflow_headers=True),
            "TensorFlow": toolchain.compiled(_SOURCE, folder),
        }
        lines = [_line(programs, folder, 3 * rounds, *call) for call in _CALLS]
    method = _METHOD.format(hardware=machine.describe(), rounds=3 * rounds)
    return f"{method}\n" + tables.table(["call", *programs, "ratio", "target", "met"], lines)


def _line(programs, folder, rounds, title, work, size, target):
    arguments = [work, str(size)]
    if not work.isidentifier():
        command = [KEENFLOW.python, "-c", _WRITER.format(size=size, body=work)]
        (folder / "f.pb").write_bytes(subprocess.check_output(command))
        arguments = ["f", str(size), folder / "f.pb"]
    with ExitStack() as stack:
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        running, results = {}, {}
        for name, program in programs.items():
            process = subprocess.Popen([program, *arguments], text=True, bufsize=1, **pipes)
            running[name] = stack.enter_context(process)
            results[name] = {"result": np.array(answer_of(process).split(), np.float32)}
        agreement.largest_difference(Row(KEY, title, None, target), results)
        turns = [[_turn(process) for process in running.values()] for _ in range(rounds)]
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    ratio = theirs / ours
    times = map(tables.duration, (ours, theirs))
    return [title, *times, f"{ratio:.2f}×", f"{target:g}×", tables.verdict(ratio >= target)]


def _turn(process):
    process.stdin.write("\n")
    return float(answer_of(process))
