"""Reductions and the kernels built on them, at sizes that the records are too small to reach."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import keenflow as tf

# On each side of the sizes at which the kernels change their method.
SIZES = st.sampled_from([1, 2, 3, 10, 256, 257, 700, 2049])
quick = settings(max_examples=150, deadline=None, derandomize=True)


@st.composite
def arrays_and_axes(draw):
    shape = draw(st.lists(SIZES, min_size=1, max_size=4).filter(lambda s: math.prod(s) < 10**5))
    axes = draw(st.lists(st.integers(0, len(shape) - 1), unique=True))
    order = draw(st.permutations(range(len(shape))))
    values = np.random.RandomState(0).uniform(1, 2, [shape[axis] for axis in order])
    # A transposed tensor is a view, so this varies the layout in memory.
    x = tf.transpose(tf.constant(values, tf.float32), np.argsort(order))
    return x, axes, draw(st.booleans())


@quick
@given(arrays_and_axes(), st.sampled_from(["sum", "mean", "max", "min"]))
def test_reductions_match_double_precision(case, kind):
    x, axes, keepdims = case
    result = getattr(tf, f"reduce_{kind}")(x, axes, keepdims).numpy()
    expected = getattr(np, kind)(x.numpy().astype(np.float64), tuple(axes), keepdims=keepdims)
    assert (result.shape, result.dtype) == (expected.shape, np.float32)
    np.testing.assert_allclose(result, expected, rtol=1e-6)


@quick
@given(arrays_and_axes(), st.sampled_from(["sum", "max", "min"]), st.integers(0, 10**5))
def test_one_nan_spoils_only_its_own_result(case, kind, place):
    x, axes, keepdims = case
    values = x.numpy()
    values.flat[place % values.size] = np.nan
    result = getattr(tf, f"reduce_{kind}")(values, axes, keepdims).numpy()
    np.testing.assert_array_equal(
        np.isnan(result), np.isnan(values).any(tuple(axes), keepdims=keepdims)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
@pytest.mark.parametrize(
    ("shape", "axis"), [((10**6, 2), 0), ((2, 10**6), 1), ((2, 5 * 10**5, 2), 1), ((10**6,), 0)]
)
def test_long_sums_do_not_drift(shape, axis, dtype):
    """Adding 0.1 a million times in sequence is one part in a hundred off."""
    result = tf.reduce_sum(np.full(shape, 0.1, dtype), axis).numpy()
    np.testing.assert_allclose(result, float(np.float32(0.1)) * shape[axis], rtol=5e-6)


def test_half_mean_of_more_elements_than_a_half_can_count():
    x = tf.ones(2**17, tf.float16)
    with tf.GradientTape() as tape:
        tape.watch(x)
        mean = tf.reduce_mean(x)
    assert mean.numpy() == 1
    assert (tape.gradient(mean, x, tf.constant(2**10, tf.float16)).numpy() == 2**-7).all()


@pytest.mark.parametrize("shape", [[3], [None], None])
@pytest.mark.parametrize("values", [[2, 3, 5], [0, 3, 5], [0, 3, 0], [0, 0, 0]])
def test_second_derivatives_of_a_product(values, shape):
    @tf.function(input_signature=[tf.TensorSpec(shape)])
    def hessian_times(x):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                product = tf.reduce_prod(x)
            first = inner.gradient(product, x)
        return outer.gradient(first, x, tf.constant([1.0, 10.0, 100.0]))

    a, b, c = values
    expected = [10 * c + 100 * b, c + 100 * a, b + 10 * a]
    np.testing.assert_allclose(hessian_times(np.float32(values)).numpy(), expected, rtol=1e-6)


def test_gradient_of_a_product_that_overflows():
    x = tf.constant([2.0**100, 2.0**90])
    with tf.GradientTape() as tape:
        tape.watch(x)
        product = tf.reduce_prod(x)
    assert tape.gradient(product, x).numpy().tolist() == [2.0**90, 2.0**100]


@pytest.mark.parametrize("scale", [1, 29, 31, 1000])
@pytest.mark.parametrize("shape", [(128, 10), (3000, 3), (4, 3000)])
def test_cross_entropies_match_double_precision(shape, scale):
    generator = np.random.RandomState(0)
    logits = generator.uniform(-scale, scale, shape).astype(np.float32)
    labels = generator.randint(shape[1], size=shape[0])
    wide = logits.astype(np.float64)
    expected = np.logaddexp.reduce(wide, 1) - wide[np.arange(shape[0]), labels]
    for loss in (
        tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits),
        tf.nn.softmax_cross_entropy_with_logits(tf.one_hot(labels, shape[1]), logits),
    ):
        np.testing.assert_allclose(loss.numpy(), expected, rtol=1e-6, atol=1e-6)
        assert (loss.numpy() >= 0).all()


@pytest.mark.parametrize("labels", [(3, 2), (1, 3), (6,)])
def test_labels_of_a_wrong_shape_are_refused_when_the_function_runs(labels):
    signature = [tf.TensorSpec(None, tf.int32), tf.TensorSpec(None)]
    loss = tf.function(tf.nn.sparse_softmax_cross_entropy_with_logits, input_signature=signature)
    with pytest.raises(tf.errors.InvalidArgumentError):
        loss(tf.zeros(labels, tf.int32), tf.zeros((2, 3, 4)))


def test_relu_of_a_large_tensor():
    values = np.linspace(-1, 1, 600_000, dtype=np.float32)
    np.testing.assert_array_equal(tf.nn.relu(values).numpy(), np.where(values > 0, values, 0))
