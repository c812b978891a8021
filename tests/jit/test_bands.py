"""Passes over rows that run a block at a time."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import keenflow as tf
from tests.jit.fences import fencing_every_buffer
from tests.jit.observing import compiling_for, natively, on_threads, plan_of, targets, watching
from tests.jit.test_kernels import whole_numbers


def layer_norm(x):
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-5)


def standardized(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


ROW_FUNCTIONS = {
    "softmax": (tf.nn.softmax, lambda x: special.softmax(x, -1)),
    "log_softmax": (tf.nn.log_softmax, lambda x: special.log_softmax(x, -1)),
    "layer norm": (layer_norm, standardized),
    "gelu sum": (
        lambda x: tf.reduce_sum(tf.nn.gelu(layer_norm(x)), -1),
        lambda x: (standardized(x) * special.ndtr(standardized(x))).sum(-1),
    ),
}


@pytest.mark.parametrize("shape", [(67, 1001), (3, 7, 60, 37)])
@pytest.mark.parametrize("name", ROW_FUNCTIONS)
def test_a_function_of_rows_is_one_kernel_with_no_temporaries(name, shape):
    function, exact = ROW_FUNCTIONS[name]
    x = np.random.default_rng(0).normal(1, 2, shape).astype(np.float32)
    plan = plan_of(function, x)
    assert (len(plan.kernels), plan.arena_bytes) == (1, 0)
    with fencing_every_buffer():
        result = natively(function, x)
    np.testing.assert_allclose(result, exact(x.astype(np.float64)), rtol=1e-5, atol=1e-5)


def test_one_band_serves_every_batch_and_length():
    spec = tf.TensorSpec([None, 4, None, None], tf.float64)
    function = tf.function(lambda x: tf.nn.softmax(x + x[:, :1, :1]), [spec], jit_compile=True)
    sizes = [(8, 40, 300), (9, 41, 301), (10, 43, 302), (2, 2, 40), (3, 5, 77), (2, 3, 9000)]
    with watching() as seen:
        for batch, queries, keys in sizes:
            x = np.random.default_rng(0).normal(size=(batch, 4, queries, keys))
            np.testing.assert_allclose(function(x), special.softmax(x + x[:, :1, :1], -1))
    assert (len(seen.compiled), seen.numpy_ops) == (3, [])
    assert any(kernel.band for kernel in seen.compiled[-1][0].plan.kernels)
    x = np.zeros((2, 4, 9000, 4))
    with watching() as seen:
        np.testing.assert_array_equal(function(x), x + 0.25)
    assert len(seen.compiled) == 1


# Some keep to their rows and some do not. The values stay small whole numbers.
STEPS = [
    lambda x, y, v: x - tf.reduce_max(y, -1, True),
    lambda x, y, v: x + tf.reduce_sum(x * y, -1, True) % 5,
    lambda x, y, v: x + tf.reduce_sum(y, [1, 2], True) % 5,
    lambda x, y, v: x + tf.reduce_sum(y, 1, True) % 5,
    lambda x, y, v: x - tf.reduce_min(y, 0, True),
    lambda x, y, v: x * tf.reduce_max(y, -1, True)[::-1] % 7,
    lambda x, y, v: x[..., ::-1] + y,
    lambda x, y, v: x[:, ::-1] - y,
    lambda x, y, v: x + y[:1],
    lambda x, y, v: x + y[:, :1, :1],
    lambda x, y, v: tf.where(x > y, x * y % 3, y),
    lambda x, y, v: tf.reshape(tf.reshape(x, [-1, x.shape[-1]]) % 4, x.shape) + y,
    lambda x, y, v: x + tf.reshape(tf.reduce_max(tf.reshape(y, [x.shape[0], -1]), 1), [-1, 1, 1]),
    lambda x, y, v: x + tf.cast(tf.range(x.shape[1])[:, None] % 3, x.dtype),
    lambda x, y, v: v.assign(x - tf.reduce_max(v, -1, True)) + y,
    lambda x, y, v: x + v[::-1],
    lambda x, y, v: x + v,
]


@settings(max_examples=60)
@given(
    st.sampled_from([(32, 32, 32), (17, 19, 103), (64, 2, 300), (1, 257, 130), (150, 30, 8)]),
    st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 3)), min_size=2, max_size=7),
    st.sampled_from(list(targets())),
    st.sampled_from([1, 2, 3]),
    st.booleans(),
)
def test_random_passes_match_eager_execution(shape, steps, target, threads, looped):
    def once(x, variable):
        values = [x]
        for step, back in steps:
            values.append(step(values[-1], values[max(0, len(values) - 1 - back)], variable))
        return values[-1] % 9, values[len(values) // 2] % 9

    def program(x, variable):
        if not looped:
            return once(x, variable)
        state = (0, x, x)
        return tf.while_loop(
            lambda n, *_: n < 2, lambda n, x, _: (n + 1, *once(x, variable)), state
        )

    outcomes = []
    for run in (program, tf.function(program, jit_compile=True)):
        variable = tf.Variable(whole_numbers(shape, np.float64, 1))
        with compiling_for(target), on_threads(threads), fencing_every_buffer():
            outcomes.append([*run(tf.constant(whole_numbers(shape, np.float64)), variable)[-2:]])
        outcomes[-1].append(variable)
    np.testing.assert_array_equal(*outcomes)
