"""Compiled functions among many threads and processes."""

import multiprocessing
import os
import subprocess
import sys

import numpy as np
import pytest

import keenflow as tf
from tests.threads import together

SHARING = """
import sys, keenflow as tf
v = tf.Variable(tf.range(10))
print(flush=True)
sys.stdin.read()
for n in range(2, 12):
    assert int(tf.function(lambda: tf.reduce_sum(v * n), jit_compile=True)()) == 45 * n
"""


SIZES = pytest.mark.parametrize("size", [1, 100_000], ids=["holding the GIL", "releasing it"])


def add_on_eight_threads(size, **options):
    """Thread n adds n a hundred times. Gives the variable, and the totals that each thread read."""
    total = tf.Variable(tf.zeros([size], tf.int32))
    add = tf.function(lambda step: total.assign_add(tf.fill([size], step))[0], **options)
    jobs = [lambda n=n: [int(add(tf.constant(n))) for _ in range(100)] for n in range(1, 9)]
    return total, np.array(together(*jobs))


@SIZES
def test_eight_threads_lose_no_update_from_the_trace_on(size):
    total, seen = add_on_eight_threads(size)
    np.testing.assert_array_equal(total, np.full(size, 3600))
    # An interpreted call adds and reads in two ops, so two threads may read the same total.
    assert (range(1, 9) <= np.diff(seen, prepend=0).T).all()


@SIZES
def test_no_thread_comes_between_a_compiled_update_and_its_read(size):
    total, seen = add_on_eight_threads(size, jit_compile=True)
    np.testing.assert_array_equal(total, np.full(size, 3600))
    assert np.unique(seen).size == 800


CHILD = """
import multiprocessing, sys, keenflow as tf

@tf.function(jit_compile=True)
def corner(x):
    return (x @ x)[0, 0]

if __name__ == "__main__":
    inputs = [tf.fill([300, 300], float(n)) for n in (1, 2, 3)]
    corner(inputs[0])
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        print(*map(int, pool.map(corner, inputs)))
"""


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_pool_of_processes_takes_a_compiled_function_and_tensors(method, tmp_path):
    (tmp_path / "main.py").write_text(CHILD)
    command = [sys.executable, tmp_path / "main.py", method]
    assert subprocess.check_output(command, timeout=120).split() == [b"300", b"1200", b"2700"]


def test_processes_that_fill_one_cache_at_once(tmp_path):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    options["env"] = os.environ | {"KEENFLOW_CACHE_DIR": str(tmp_path / "cache")}
    processes = [subprocess.Popen([sys.executable, "-c", SHARING], **options) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    for process in processes:
        with process:
            assert process.wait(120) == 0
    # One entry for each function, and one for the thread pool.
    assert len(list((tmp_path / "cache").iterdir())) == 11
