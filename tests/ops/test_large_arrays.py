"""The routines that kernels choose only for larger inputs, against plain definitions."""

import numpy as np
import pytest

import keenflow as tf


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int32", "uint32", "int64"])
@pytest.mark.parametrize("spread", [5, 10**6])
def test_ordering_is_stable(random, dtype, spread):
    x = random.integers(-spread, spread, (3, 200)).astype(dtype if "int" in dtype else "float64")
    if "float" in dtype:
        x = (x / spread).astype(dtype)
        x[0, :6] = np.nan, -np.nan, 0.0, -0.0, np.inf, -np.inf
    np.testing.assert_array_equal(tf.argsort(x), x.argsort(kind="stable"))
    np.testing.assert_array_equal(tf.sort(x), np.sort(x))
    falling = (-x.astype(np.float64)).argsort(kind="stable")
    for k in (1, 40, 199):
        np.testing.assert_array_equal(tf.math.top_k(x, k).indices, falling[:, :k])


@pytest.mark.parametrize(("count", "width"), [(3, 64), (500, 64), (500, 3), (10**5, 64)])
@pytest.mark.parametrize(
    ("name", "combine"), [("add", np.add), ("sub", np.subtract), ("max", np.maximum)]
)
def test_scatters_apply_every_update_in_order(random, count, width, name, combine):
    rows = random.integers(count, size=3000) if count < 10**5 else random.permutation(3000)
    table = random.normal(size=(min(count, 3000), width)).astype(np.float32)
    updates = random.normal(size=(3000, width)).astype(np.float32)
    got = getattr(tf, f"tensor_scatter_nd_{name}")(table, rows[:, None], updates)
    for row, update in zip(rows, updates, strict=True):
        table[row] = combine(table[row], update)
    np.testing.assert_array_equal(got, table)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_large_segment_sums(random, dtype):
    ids, data = random.integers(-1, 9, 3000), random.integers(-9, 9, (3000, 64)).astype(dtype)
    expected = [data[ids == segment].sum(0) for segment in range(10)]
    np.testing.assert_array_equal(tf.math.unsorted_segment_sum(data, ids, 10), expected)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("length", [0, 1, 13, 16])
def test_many_short_searches(random, side, length):
    ordered, values = (
        np.sort(random.integers(9, size=(50, length))),
        random.integers(-1, 10, (50, 3)),
    )
    expected = [np.searchsorted(*pair, side) for pair in zip(ordered, values, strict=True)]
    np.testing.assert_array_equal(tf.searchsorted(ordered, values, side), expected)
