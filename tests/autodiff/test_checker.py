"""`runtime.numerical_gradient`."""

import numpy as np
import pytest

import keenflow as tf
from keenflow.runtime import numerical_gradient
from tests.autodiff.ways import compiled

M = [[1.0, 2.0], [3.0, 4.0]]
WAYS = {
    "eager": numerical_gradient,
    "of_function": lambda f, inputs, index: numerical_gradient(tf.function(f), inputs, index),
    "inside_compiled": lambda f, inputs, index: compiled(numerical_gradient)(f, inputs, index),
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(tf.float32, 1e-2), (tf.float64, 1e-9)])
@pytest.mark.parametrize(
    ("f", "inputs", "index", "expected"),
    [
        (tf.multiply, [2, 7], 0, 7),
        (tf.multiply, [2, 7], 1, 2),
        (tf.matmul, [M, [[0.5, -1], [1, 1]]], 0, [[-0.5, 2], [-0.5, 2]]),
    ],
)
def test_it_finds_the_gradient_of_the_chosen_input(
    way, dtype, tolerance, f, inputs, index, expected
):
    found = way(f, [tf.constant(x, dtype) for x in inputs], index)
    assert (found.dtype, found.shape) == (dtype, np.shape(expected))
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def test_each_element_moves_by_a_ten_thousandth_of_itself_or_of_one_at_zero():
    x, seen = np.array([-200.0, 0.0]), []
    numerical_gradient(lambda moved: seen.append(moved.numpy() - x) or moved, [x])
    np.testing.assert_allclose(seen, [[0.02, 0], [-0.02, 0], [0, 1e-4], [0, -1e-4]], rtol=1e-9)


def test_all_the_axes_of_all_the_outputs_are_summed():
    found = numerical_gradient(lambda x: [tf.tile(x, [2, 3]), x * x], [np.array(M)])
    np.testing.assert_allclose(found, 6 + 2 * np.array(M))


def test_an_empty_input_has_an_empty_gradient():
    assert numerical_gradient(tf.exp, [tf.zeros([0, 2])]).shape == [0, 2]


@pytest.mark.parametrize(
    ("f", "inputs", "index", "cause"),
    [
        (tf.exp, [1.0], 1, "no input #1"),
        (tf.square, [1], 0, "not int32"),
        (tf.exp, [np.float16(1)], 0, "not float16"),
        (lambda x: tf.complex(x, x), [1.0], 0, "real outputs"),
    ],
)
def test_what_it_cannot_measure_is_rejected(f, inputs, index, cause):
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        numerical_gradient(f, inputs, index)
