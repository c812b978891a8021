"""What the records cannot show of `tf.linalg`."""

import pytest

import keenflow as tf


@pytest.mark.parametrize(
    ("select", "bounds", "error"),
    [
        ("i", None, ValueError),
        ("i", (2, 1), tf.errors.InvalidArgumentError),
        ("v", (1.0, 1.0), tf.errors.InvalidArgumentError),
    ],
)
def test_a_selection_of_eigenvalues_needs_a_range(select, bounds, error):
    with pytest.raises(error, match="select_range"):
        tf.linalg.eigh_tridiagonal([1.0, 2, 3], [1.0, 1], select=select, select_range=bounds)
