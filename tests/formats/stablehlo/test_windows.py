"""Random convolutions and pools, with their gradients, as StableHLO under XLA."""

import numpy as np
import pytest

import keenflow as tf
from tests.formats.stablehlo.test_module import results, stablehlo
from tests.jit import test_windows as cases


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("case", cases.RANDOM_CASES)
def test_random_windows_and_their_gradients(case, seed):
    forward, arrays = case(seed)
    if case is cases.random_pool:
        # StableHLO leaves open which of several maxima is chosen, so no two elements are equal.
        (x,) = arrays
        order = np.random.default_rng(seed).permutation(x.size).reshape(x.shape)
        arrays = [(order - x.size // 2 + 0.5).astype(x.dtype)]
    function = cases.with_gradients(forward)
    expected = cases.eager_results(function, arrays)
    for result, wanted in zip(results(function, *arrays), expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)


def test_a_single_window_that_stops_short_of_the_end():
    function = cases.with_gradients(lambda x: tf.nn.max_pool1d(x, 2, 4, "VALID"))
    y, gradient = results(function, np.float32([1, 3, 9, 8, 7]).reshape(1, 5, 1))
    assert (y.ravel().tolist(), gradient.ravel().tolist()) == ([3], [0, -2, 0, 0, 0])


def test_padding_that_depends_on_an_unknown_size_is_refused():
    with pytest.raises(tf.errors.UnimplementedError, match=r"MaxPool.*padding depends"):
        stablehlo(lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME"), tf.TensorSpec([2, None, None, 3]))
