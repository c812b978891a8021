"""Runs `program.py` on each back end by turns, and makes the figures of the Keras page."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

from benchmarks import machine, tables
from benchmarks.agreement import TRAINING_TOLERANCE, DisagreementError
from benchmarks.engines import ROOT, TENSORFLOW
from benchmarks.process import answer_of

KEY = "keras"
_MODELS = {
    "mlp": "MLP 784-256-128-10; 60,000 rows, batch 128",
    "convnet": "convnet 32-64; 10,000 images, batch 128",
    "lstm": "embedding and LSTM 64; 5,000 × 80 tokens, batch 32",
}
_ENGINES = {"keenflow": "keenflow", "tensorflow": "TensorFlow", "jax": "JAX", "torch": "PyTorch"}
# Each table's heading and target.
_TABLES = [("an epoch, once warm", 1.5), ("from start to the first epoch's end", 1)]
_WARM_UP = 2
_METHOD = """\
`make bench ARGS="--only keras"` writes this section. Hardware: {hardware}.

One program runs on each back end, in one environment, with Adam, an accuracy metric and Keras's
defaults. The last batch is partial. All start from the same weights, and their first epochs' losses
are compared. A warm time is the median of {rounds} epochs from the fourth on, taken by turns.
A start is the median of {starts} processes, each with an empty cache of machine code.
"""
_STARTS = 3


def measure(rounds):
    results = {title: _times(name, rounds) for name, title in _MODELS.items()}
    parts = [_METHOD.format(hardware=machine.describe(), rounds=rounds, starts=_STARTS)]
    for place, (heading, target) in enumerate(_TABLES):
        lines = [_line(title, times[place], target) for title, times in results.items()]
        header = [heading, *_ENGINES.values(), "ratio", "target", "met"]
        parts.append(tables.table(header, lines) + "\n")
    return "\n".join(parts).rstrip()


def _line(title, times, target):
    ratio = min(times[1:]) / times[0]
    cells = [f"{ratio:.2f}×", f"{target:g}×", tables.verdict(ratio >= target)]
    return [title, *map(tables.duration, times), *cells]


def _times(name, rounds):
    """Each engine's warm epoch, and each one's start."""
    starts = []
    for turn in range(_STARTS):
        with ExitStack() as stack:
            started = [_start(name, engine, stack) for engine in _ENGINES]
            processes, losses, seconds = zip(*started, strict=True)
            starts.append(seconds)
            if not max(losses) - min(losses) <= TRAINING_TOLERANCE * min(losses):
                raise DisagreementError(f"{name}: {list(_ENGINES)} give the losses {losses}")
            if not turn:
                epochs = [list(map(_epoch, processes)) for _ in range(_WARM_UP + rounds)]
    print(f"keras-{name}: epochs {epochs}, starts {starts}", file=sys.stderr)
    return [list(map(statistics.median, zip(*x, strict=True))) for x in (epochs[_WARM_UP:], starts)]


def _start(name, engine, stack):
    scratch = stack.enter_context(tempfile.TemporaryDirectory())
    settings = {
        "KEENFLOW_CACHE_DIR": scratch,
        "KERAS_HOME": scratch,
        "PYTHONPATH": str(ROOT / "src"),
        # pip has written the peers' bytecode.
        "PYTHONDONTWRITEBYTECODE": "",
    }
    command = [TENSORFLOW.python, "-m", "benchmarks.fitting.program", name, engine]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    start = time.perf_counter()
    process = subprocess.Popen(
        command, cwd=ROOT, env=os.environ | settings, text=True, bufsize=1, **pipes
    )
    stack.enter_context(process)
    stack.callback(process.kill)
    loss = float(answer_of(process).split()[0])
    return process, loss, time.perf_counter() - start


def _epoch(process):
    process.stdin.write("\n")
    return float(answer_of(process).split()[1])
