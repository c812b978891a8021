"""How memory and time grow: python -m tests.soak.growth SHARE [NAME...]

A share of 1 is the whole of each long run, and ten times each usual size. A smaller one leaves out
the sizes, since they are timed. Each measurement has a new process, since a leak could hide in
memory that earlier work had freed. It needs Linux's /proc.
"""

import ctypes
import gc
import multiprocessing
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import keenflow as tf

_FLAT_MEGABYTES = 2
_MOST_GROWTH = 15


def _megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def _training_step():
    w, b, x = tf.Variable(tf.ones([8, 4])), tf.Variable(tf.zeros([4])), tf.ones([2, 8]) / 8

    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(tf.tanh(x @ w + b)))
        for variable, gradient in zip([w, b], tape.gradient(loss, [w, b]), strict=True):
            variable.assign_sub(0.01 * gradient)
        return loss

    return step


def eager_steps():
    step = _training_step()
    return lambda number: step()


def compiled_steps():
    step = tf.function(_training_step())
    return lambda number: step()


def functions():
    """Each has its own constant, variable and machine code."""

    def make_and_drop(number):
        scale = tf.Variable(2.0)
        function = tf.function(lambda x: tf.tanh(x * number) * scale)
        for _ in range(4):
            function(tf.ones([3]))

    return make_and_drop


def loads():
    model = tf.Module()
    model.w = tf.Variable(tf.ones([256, 256]))
    model.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [2.0]), 0.0)
    specs = [tf.TensorSpec([None, 256]), tf.TensorSpec([], tf.string)]
    model.call = tf.function(lambda x, k: tf.nn.relu(x @ model.w) * model.table.lookup(k), specs)
    tf.saved_model.save(model, "model", model.call)

    def load_and_drop(number):
        serve = tf.saved_model.load("model").signatures["serving_default"]
        for _ in range(4):
            serve(x=tf.ones([2, 256]), k=tf.constant("a"))

    return load_and_drop


def graph(ops):
    """Traced, differentiated, compiled, saved, loaded and run again."""
    model = tf.Module()
    model.weights = [tf.Variable(tf.eye(4)) for _ in range(ops // 10)]

    @tf.function(input_signature=[tf.TensorSpec([2, 4])])
    def call(x):
        with tf.GradientTape() as tape:
            for w in model.weights:
                x = tf.tanh(x @ w) + x
        return tape.gradient(x, model.weights)

    model.call = call
    for _ in range(3):
        call(tf.ones([2, 4]))
    tf.saved_model.save(model, "model")
    tf.saved_model.load("model").call(tf.ones([2, 4]))


def checkpoint(variables):
    """Of 16 KB each, in nested modules: saved, and restored before and after they exist."""

    def build(root):
        root.layers = [tf.Module() for _ in range(variables)]
        for layer in root.layers:
            layer.w = tf.Variable(np.ones([64, 64], "float32"))
        return tf.train.Checkpoint(model=root)

    first, later = build(tf.Module()), tf.Module()
    first.read(first.write("saved")).assert_consumed()
    status = tf.train.Checkpoint(model=later).read("saved")
    build(later)
    status.assert_consumed()


def dataset(records):
    """Written, then read, parsed, cached, shuffled and batched, for two epochs."""
    example = tf.train.Example(features={"feature": {"x": {"float_list": {"value": [1.0] * 64}}}})
    with tf.io.TFRecordWriter("records") as writer:
        for _ in range(records):
            writer.write(example.SerializeToString())
    wanted = {"x": tf.io.FixedLenFeature([64], tf.float32)}
    parsed = tf.data.TFRecordDataset("records").map(lambda x: tf.io.parse_single_example(x, wanted))
    batches = parsed.cache().shuffle(records).batch(32).repeat(2).prefetch(2)
    assert sum(len(batch["x"]) for batch in batches) == 2 * records


LONG_RUNS = {eager_steps: 1_000_000, compiled_steps: 1_000_000, functions: 5000, loads: 500}
USUAL_SIZES = {graph: 2000, checkpoint: 2000, dataset: 20_000}


def _grown(prepare, count):
    """Megabytes gained over `count` rounds, after some that fill the caches."""
    work, levels = prepare(), []
    for rounds in (range(-max(count // 10, 30), 0), range(count)):
        for number in rounds:
            work(number)
        gc.collect()
        # The C library keeps some megabytes of free pages, now more and now fewer.
        ctypes.CDLL(None).malloc_trim(0)
        levels.append(_megabytes("VmRSS"))
    return levels[1] - levels[0]


def _cost(work, size):
    """Processor seconds and peak megabytes, after a small run that loads the modules."""
    work(size // 100 + 10)
    before, started = _megabytes("VmRSS"), time.process_time()
    work(size)
    return time.process_time() - started, _megabytes("VmHWM") - before


def _enter(folder):
    os.chdir(folder)
    os.environ["KEENFLOW_CACHE_DIR"] = f"{folder}/cache"


def _apart(measure, *arguments):
    spawning = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawning, _enter, [folder]) as pool,
    ):
        return pool.submit(measure, *arguments).result()


def main(share, *names):
    share, failing = float(share), False
    for prepare, count in LONG_RUNS.items():
        if prepare.__name__ in names or not names:
            grown = _apart(_grown, prepare, int(count * share))
            print(f"{int(count * share):,} {prepare.__name__}: {grown:+.1f} MB", flush=True)
            failing |= grown > _FLAT_MEGABYTES
    for work, size in USUAL_SIZES.items():
        if work.__name__ in names or (share == 1 and not names):
            usual, tenfold = np.array([_apart(_cost, work, n) for n in (size, 10 * size)])
            figures = [f"{seconds:.2f} s and {peak:.0f} MB" for seconds, peak in (usual, tenfold)]
            growth = tenfold / usual
            print(f"{work.__name__} of {size:,}: {' to '.join(figures)}; {growth.round(1)} times")
            failing |= bool(growth.max() > _MOST_GROWTH)
    return failing


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
