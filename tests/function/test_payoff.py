"""When calls whose shapes never come back are compiled."""

import numpy as np
import pytest

import keenflow as tf
from keenflow.function import payoff
from keenflow.function.payoff import repays
from tests.jit.observing import watching


@pytest.fixture(autouse=True)
def _reckoning_as_for_a_user(_compiling_always_repays, monkeypatch):
    monkeypatch.setattr(payoff, "repays", repays)


def calls_that_compile(function, width, sizes):
    function, found = tf.function(function, [tf.TensorSpec([None, width])]), []
    with watching() as seen:
        for call, size in enumerate(sizes, 1):
            before = len(seen.compiled)
            np.testing.assert_array_equal(function(tf.ones([size, width]))[0], np.full(width, 3))
            found += [call] * (len(seen.compiled) - before)
    return found


def affine(x):
    return x * 2 + 1


def test_small_work_on_sizes_that_do_not_come_back_is_not_compiled():
    assert calls_that_compile(affine, 4, range(1, 201)) == []


def test_small_work_is_compiled_for_all_sizes_once_one_has_come_back_twice():
    assert calls_that_compile(affine, 4, [2, 3, 4, 5, 3, 6, 3, *range(7, 50)]) == [7]


def test_large_work_is_compiled_at_the_third_size():
    assert calls_that_compile(affine, 4096, range(100, 110)) == [3]


def test_work_that_grows_is_compiled_once_it_is_large():
    (call,) = calls_that_compile(affine, 8192, range(2, 102))
    assert 3 < call < 100


def test_one_call_that_general_code_cannot_serve_is_interpreted():
    assert calls_that_compile(affine, 4096, [100, 101, 102, 1, 103]) == [3]
    assert calls_that_compile(affine, 4096, [100, 101, 102, 1, 1, 1]) == [3, 6]


def test_a_long_run_of_small_calls_is_compiled_in_the_end():
    def many_ops(x):
        for _ in range(100):
            x = x * 3 - 2
        return x + 2

    (call,) = calls_that_compile(many_ops, 1, range(2, 1600))
    assert call > 200


def test_a_call_that_fails_while_it_is_weighed_raises_the_ops_error():
    function = tf.function(lambda x: tf.reshape(x, [2, -1]), [tf.TensorSpec([None])])
    for size in range(3, 30, 2):
        with pytest.raises(tf.errors.InvalidArgumentError, match="Reshape"):
            function(tf.ones(size))


@pytest.mark.parametrize(("size", "compiles"), [(4, False), (1 << 20, True)])
def test_a_datasets_function_is_compiled_only_if_its_calls_have_cost_enough(size, compiles):
    dataset = tf.data.Dataset.from_tensors(tf.ones(size)).repeat(70).map(affine)
    with watching() as seen:
        assert [float(x[-1]) for x in dataset] == [3] * 70
    assert bool(seen.compiled) == compiles


def test_a_loop_that_a_compiled_function_leaves_to_python_has_its_body_compiled():
    def body(i, x, found):
        return i + 1, affine(x), tf.unique(x).y

    @tf.function(jit_compile=True)
    def collect(x):
        shapes = [tf.TensorShape(each) for each in ([], [2], [None])]
        return tf.while_loop(lambda i, *_: i < 6, body, [0, x, x[:0]], shapes)[2] + 1

    with watching() as seen:
        collect(tf.zeros(2))
        np.testing.assert_array_equal(collect(tf.zeros(2)), [32])
    assert len(seen.compiled) > 1
