"""What TensorFlow's recorded numbers cannot show: threads, processes, memory and unseeded draws."""

import os
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import keenflow as tf
from keenflow.ops.philox import Philox


@pytest.fixture(autouse=True)
def no_global_seed():
    tf.random.set_seed(None)
    yield
    tf.random.set_seed(None)


@pytest.mark.parametrize("count", [1, 50, 500])
@pytest.mark.parametrize(
    ("place", "expected"),
    [
        # The known answers published with the algorithm.
        (Philox(0, 0, 0), [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        (
            Philox(0x299F31D0A4093822, 0x0370734413198A2E, 0x85A308D3243F6A88),
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_philox_known_answers(place, expected, count):
    assert place.blocks(count)[0].tolist() == expected


@pytest.mark.parametrize("seed", [None, 2])
def test_threads_share_out_one_sequence(seed):
    def draw(_):
        return tf.random.uniform([2], seed=seed).numpy().tolist()

    tf.random.set_seed(1)
    in_order = list(map(draw, range(1000)))
    tf.random.set_seed(1)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            at_once = list(pool.map(draw, range(1000)))
    finally:
        sys.setswitchinterval(interval)
    assert sorted(at_once) == sorted(in_order)


def test_a_failed_op_does_not_use_up_the_global_sequence():
    tf.random.set_seed(1)
    expected = tf.random.uniform([2]).numpy()
    tf.random.set_seed(1)
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.random.uniform([-1])
    np.testing.assert_array_equal(tf.random.uniform([2]).numpy(), expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_unseeded_numbers_differ_after_fork():
    tf.random.uniform([1])
    read, write = os.pipe()
    child = os.fork()
    if not child:
        try:
            os.write(write, tf.random.uniform([8]).numpy().tobytes())
        finally:
            os._exit(0)
    os.close(write)
    with os.fdopen(read, "rb") as pipe:
        theirs = pipe.read()
    os.waitpid(child, 0)
    assert len(theirs) == 32
    assert theirs != tf.random.uniform([8]).numpy().tobytes()


def test_an_unseeded_function_draws_anew_on_each_call():
    draw = tf.function(lambda: [tf.random.uniform([8]), tf.random.uniform([8])])
    assert len({x.numpy().tobytes() for _ in range(5) for x in draw()}) == 10


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("name", "mean", "deviation"),
    [("uniform", 0.5, 12**-0.5), ("normal", 0, 1), ("truncated_normal", 0, 0.879626)],
)
def test_unseeded_moments(name, mean, deviation, dtype):
    x = getattr(tf.random, name)([100_000], dtype=dtype).numpy()
    # More than nine standard errors.
    assert x.mean() == pytest.approx(mean, abs=0.03 * deviation)
    assert x.std() == pytest.approx(deviation, rel=0.03)


def test_draws_under_a_global_seed_keep_nothing():
    tf.random.set_seed(1)
    tf.random.uniform([1])
    tracemalloc.start()
    try:
        for _ in range(1000):
            tf.random.uniform([1])
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 50_000
