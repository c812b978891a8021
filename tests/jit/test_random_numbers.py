"""Compiled draws against the NumPy kernels, which the op records hold to TensorFlow's numbers."""

import numpy as np
import pytest

import keenflow as tf
from tests.jit.observing import compiling_for, natively, targets, watching

_random = tf.random
EXACT = {
    "float32": lambda shape, seed: _random.stateless_uniform(shape, seed),
    "float64": lambda shape, seed: _random.stateless_uniform(shape, seed, dtype=tf.float64),
    "int32": lambda shape, seed: _random.stateless_uniform(shape, seed, -(2**31), 9, tf.int32),
    "int64": lambda shape, seed: _random.stateless_uniform(shape, seed, -5, 2**63 - 1, tf.int64),
    "bits": lambda shape, seed: _random.stateless_uniform(shape, seed, None, None, tf.uint64),
}


def assert_equal_to_rounding(got, expected):
    # A logarithm, a root, a sine and a product, each within 3 units in the last place.
    np.testing.assert_allclose(got, expected, rtol=12 * np.finfo(got.dtype).eps)


@pytest.mark.parametrize("shape", [(), (0, 3), (7, 143)])
@pytest.mark.parametrize("kind", EXACT)
def test_uniform_numbers_are_the_same_to_the_bit(kind, shape):
    seed = np.array([-3, 2**40])
    got = natively(lambda seed: EXACT[kind](shape, seed), seed)
    assert np.array_equal(got, EXACT[kind](shape, seed))


@pytest.mark.parametrize("target", targets())
@pytest.mark.parametrize("dtype", [tf.float32, tf.float64])
@pytest.mark.parametrize("draw", [_random.stateless_normal, _random.stateless_truncated_normal])
def test_normal_numbers_are_the_same_to_rounding(draw, dtype, target):
    seed = np.array([1, -2], np.int32)
    with compiling_for(target):
        got = natively(lambda seed: draw([20_001], seed, dtype=dtype), seed)
    assert_equal_to_rounding(got, draw([20_001], seed, dtype=dtype).numpy())


def test_a_generator_carries_into_the_upper_half_of_its_counter():
    compiled, eager = (_random.Generator.from_state([-3, 7, 11], "philox") for _ in range(2))
    for _ in range(2):
        assert np.array_equal(natively(lambda: compiled.uniform([40])), eager.uniform([40]))
        assert np.array_equal(compiled.state, eager.state)


def test_one_version_serves_every_length():
    def draw(x):
        return _random.stateless_uniform(tf.shape(x), [1, 2])

    traced = tf.function(draw, [tf.TensorSpec([None, 3])])
    with watching() as seen:
        for x in (tf.zeros([length, 3]) for length in range(4, 20)):
            assert np.array_equal(traced(x), draw(x))
    assert len(seen.compiled) == 1


def test_bad_arguments_are_reported_by_compiled_code():
    @tf.function(jit_compile=True)
    def draw(high, alg):
        return _random.stateless_uniform([2], [1, 2], 5, high, tf.int32, alg=alg)

    with pytest.raises(tf.errors.InvalidArgumentError, match="minval must be less than maxval"):
        draw(tf.constant(5), tf.constant(1))
    for threefry in 2, tf.constant(2):
        with pytest.raises(tf.errors.UnimplementedError, match="ThreeFry"):
            draw(tf.constant(6), threefry)
