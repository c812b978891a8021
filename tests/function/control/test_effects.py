"""Printing, callbacks and devices within functions and their control flow."""

import logging
import sys

import numpy as np
import pytest

import keenflow as tf
from keenflow import runtime
from tests.core.fakes import BOX, BoxDevice


@pytest.mark.parametrize("jit_compile", [False, True])
def test_effects_keep_program_order(capsys, jit_compile):
    v = tf.Variable(1.0)

    def double():
        print("python", float(v))
        v.assign(v * 2)

    @tf.function(jit_compile=jit_compile)
    def run():
        v.assign(1.0)
        tf.print("before", v, output_stream=sys.stdout)
        for _ in tf.range(2):
            v.assign_add(1.0)
            tf.py_function(double, [], [])
        tf.print("after", v + 1, output_stream=sys.stdout)

    for _ in range(4):
        run()
        assert capsys.readouterr().out == "before 1\npython 2.0\npython 5.0\nafter 11\n"


def test_print_goes_to_standard_error_or_a_log(capsys, caplog):
    tf.print(tf.constant([1 + 2j]))
    assert capsys.readouterr() == ("", "[(1,2)]\n")
    tf.print("50%", tf.ones([]), output_stream=logging.warning)
    assert caplog.messages == ["50% 1"]


def test_a_first_gradient_does_not_run_a_py_function_again():
    factors = iter([2.0, 3.0])

    @tf.function
    def scaled(x):
        return tf.py_function(lambda y: y * next(factors), [x], tf.float32)

    x = tf.Variable(1.0)
    for expected in (2.0, 3.0):
        with tf.GradientTape() as tape:
            y = scaled(x)
        assert tape.gradient(y, x) == expected


def test_a_numpy_function_shares_no_memory_with_tensors():
    kept = np.zeros(2, np.float32)

    def meddle(array):
        array += 1
        return kept

    x = tf.zeros([2])
    y = tf.numpy_function(meddle, [x], tf.float32)
    kept += 1
    assert x.numpy().tolist() == y.numpy().tolist() == [0, 0]


def test_a_callbacks_error_names_its_line():
    def fail():
        raise KeyError("lost")

    with pytest.raises(tf.errors.UnknownError, match=r'(?s)KeyError.*raise KeyError\("lost"\)'):
        tf.function(lambda: tf.py_function(fail, [], []))()


def _nested_on(device):
    @tf.function
    def run(x):
        for i in tf.range(3):
            if i > 0:
                with tf.device(device):
                    x = tf.exp(x)
        return x

    return run


def test_a_device_in_a_branch_runs_its_ops():
    context, box = runtime.Context(), BoxDevice()
    context.add_device(box)
    with context:
        for _ in range(3):
            np.testing.assert_allclose(_nested_on(BOX)(tf.zeros([])), np.e, 1e-6)
        assert box.counts["Exp"] == 6


def test_a_missing_device_in_a_branch_is_refused():
    with (
        runtime.Context(soft_placement=False),
        pytest.raises(tf.errors.InvalidArgumentError, match="GPU:7"),
    ):
        _nested_on("GPU:7")(tf.zeros([]))
