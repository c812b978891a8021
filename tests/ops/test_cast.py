"""A float that no integer can hold has no right cast, but it has the same one everywhere."""

from math import inf, nan

import numpy as np
import pytest

import keenflow as tf
from tests.ops.samples import FLOATS, INTEGERS

SIZES = [inf, nan, 1.5, 300, 7e4, 2.0**31, 3e9, 2.0**32, 5e9, 2.0**63, 1e19, 2.0**64, 1e30]


@pytest.mark.parametrize("target", INTEGERS)
@pytest.mark.parametrize("source", FLOATS)
def test_a_cast_out_of_range_is_the_same_compiled(source, target):
    x = tf.cast([*SIZES, *np.negative(SIZES).tolist()] * 3, source)
    compiled = tf.function(lambda x: tf.cast(x, target), jit_compile=True)(x)
    np.testing.assert_array_equal(tf.cast(x, target), compiled)
    np.testing.assert_array_equal([tf.cast(each, target) for each in x], compiled)
