"""Stateful draws in native code, against the same function on the NumPy kernels."""

import os
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import keenflow as tf
from tests.jit.observing import natively, watching


@pytest.fixture(autouse=True)
def no_global_seed():
    tf.random.set_seed(None)
    yield
    tf.random.set_seed(None)


def interpreted(function):
    with mock.patch.dict(os.environ, KEENFLOW_JIT="0"):
        traced = tf.function(function)
        traced()
    return traced


def sequence(traced, count=6):
    tf.random.set_seed(5)
    return np.array([traced() for _ in range(count)])


def dropped_in_a_loop():
    total = tf.zeros([9])
    for step in tf.range(5):
        if step % 2 == 0:
            total = 2 * total + tf.nn.dropout(tf.ones([9]), 0.5, seed=3)
    return total


@pytest.mark.parametrize(
    ("draw", "rtol"),
    [
        (lambda: tf.random.uniform([3, 7], seed=1) + tf.random.uniform([7]), 0),
        (lambda: tf.random.uniform([5], dtype=tf.float64), 0),
        (lambda: tf.random.uniform([5], -4, 9, tf.int64, seed=2), 0),
        (lambda: tf.random.normal([33]), 12 * 2**-23),
        (lambda: tf.random.truncated_normal([33]), 12 * 2**-23),
        (dropped_in_a_loop, 0),
    ],
)
def test_native_code_goes_on_where_the_kernels_stopped(draw, rtol):
    tf.random.set_seed(5)
    expected, traced = sequence(interpreted(draw)), tf.function(draw)
    np.testing.assert_allclose(sequence(traced), expected, rtol)
    with watching() as seen:
        np.testing.assert_allclose(sequence(traced), expected, rtol)
    assert seen.numpy_ops == []


def test_traces_share_code_but_not_their_counters():
    def draw(x, seed):
        return x * tf.random.uniform(tf.shape(x), seed=seed)

    traced = tf.function(draw)
    with watching() as seen:
        got = [[traced(tf.ones([n]), n) for _ in range(2)] for n in range(4, 12)]
    assert len(seen.compiled) == 1
    assert np.array_equal(got[-1], [draw(tf.ones([11]), 11) for _ in range(2)])


def test_a_failed_call_moves_the_counter_once():
    def draw(limit):
        numbers = tf.random.uniform([4], seed=1)
        tf.debugging.assert_less(numbers, limit)
        return numbers

    traced = tf.function(draw, jit_compile=True)
    with pytest.raises(tf.errors.InvalidArgumentError):
        traced(tf.constant(0.0))
    assert np.array_equal(traced(tf.constant(1.0)), [draw(1.0), draw(1.0)][1])


def test_threads_share_out_one_sequence():
    traced = tf.function(lambda: tf.random.uniform([50_000], seed=1)[:2], jit_compile=True)
    expected = sequence(traced, 200).tolist()
    tf.random.set_seed(5)
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda _: traced().numpy().tolist(), range(200)))
    assert sorted(got) == sorted(expected)


def test_unseeded_draws_differ_between_calls_ops_and_turns():
    def draws():
        rows = tf.TensorArray(tf.float64, 4)
        for step in tf.range(4):
            rows = rows.write(step, [tf.random.uniform([5001], dtype=tf.float64) for _ in "ab"])
        return rows.stack()

    numbers = np.array([natively(draws), natively(draws)]).ravel()
    assert len(np.unique(numbers)) == len(numbers)
    # By the Dvoretzky-Kiefer-Wolfowitz bound, uniform numbers fail this once in 10**15 runs.
    assert np.abs(np.sort(numbers) - np.linspace(0, 1, len(numbers))).max() < 0.015
