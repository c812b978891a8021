"""What TensorFlow cannot be asked, or only case by case. See also `probes/conversion.py`."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra import numpy as arrays

import keenflow as tf

SHAPES = arrays.array_shapes(min_dims=0, max_dims=4, max_side=3)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    arrays.arrays(
        arrays.integer_dtypes() | arrays.floating_dtypes() | arrays.complex_number_dtypes(), SHAPES
    )
)
def test_an_array_and_its_nested_list_give_the_same_elements(array):
    tensor = tf.constant(array)
    from_list = tf.constant(array.tolist(), tensor.dtype)
    np.testing.assert_array_equal(tensor.numpy(), array)
    np.testing.assert_array_equal(from_list.numpy(), tensor.numpy(), strict=True)


@pytest.mark.parametrize("value", [1e300, [1e300], np.array([1e300]), np.array([1e300 + 1j])])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_overflow_is_infinite_and_silent(value, dtype):
    with warnings.catch_warnings(action="error"), np.errstate(all="raise"):
        tensor = tf.constant(value, dtype)
    assert np.isinf(tensor.numpy()).all()


def test_a_large_uint64_in_a_list_does_not_turn_negative():
    rows = [np.array([2**63], np.uint64)]
    assert tf.constant(rows, tf.uint64).numpy().tolist() == [[2**63]]
    with pytest.raises(ValueError, match="out of range"):
        tf.constant(rows)


def test_a_list_that_holds_itself_is_refused():
    wide, mixed = [], [tf.constant(1)]
    wide += [wide] * 10
    mixed.append(mixed)
    for value in (wide, [wide], mixed):
        with pytest.raises(ValueError, match="nested"):
            tf.convert_to_tensor(value)
