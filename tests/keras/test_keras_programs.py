"""Keras programs, each in a process of its own, since the alias cannot be undone."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def python(tmp_path):
    def run(*arguments, **variables):
        settings = os.environ | {"KERAS_HOME": str(tmp_path)} | variables
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=ROOT, env=settings, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    return run


def test_a_training_step_is_one_native_call(python):
    log = python("-m", "tests.keras.compiling", KEENFLOW_DEBUG="1", KEENFLOW_JIT="1").stderr
    found = re.findall(r"compiled (\w+) .*native calls (\d+), kernels \d+, NumPy ops (.*)", log)
    assert found == [("one_step_on_data", "1", "0")] * 3


def test_tensorboard_reads_the_scalars_of_a_program_that_imports_tensorflow(python, tmp_path):
    program = tmp_path / "train.py"
    program.write_text("""
import sys
import tensorflow as tf
from tensorflow.keras import callbacks, layers

model = tf.keras.Sequential([layers.Dense(1, use_bias=False, kernel_initializer="zeros")])
model.compile(tf.optimizers.SGD(0.25), "mse")
model.fit(tf.ones([1, 1]), tf.ones([1]), epochs=3, callbacks=[callbacks.TensorBoard(sys.argv[1])])
""")
    python("-m", "keenflow", "run", program, tmp_path)
    reading = """
import sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

events = EventAccumulator(sys.argv[1]).Reload()
print([(x.step, make_ndarray(x.tensor_proto).item()) for x in events.Tensors("epoch_loss")])
"""
    # Each step halves the error.
    assert (
        python("-c", reading, tmp_path / "train").stdout == "[(0, 1.0), (1, 0.25), (2, 0.0625)]\n"
    )
