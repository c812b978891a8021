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


@pytest.mark.parametrize("dtype", ["int8", "int64", "float32"])
@pytest.mark.parametrize(("shape", "axis"), [((9001, 3), 1), ((9001, 3), 0), ((2, 3001, 2), 1)])
@pytest.mark.parametrize("name", ["sum", "prod", "max", "min"])
def test_reductions_of_short_rows(random, name, shape, axis, dtype):
    # Odd integers and float signs have exact products that are not zero.
    x = random.choice(range(-99, 99, 2) if "int" in dtype else [-1, 1], shape).astype(dtype)
    expected = getattr(np, name)(x, axis, keepdims=True).astype(dtype)
    np.testing.assert_array_equal(
        getattr(tf, f"reduce_{name}")(x, axis, True), expected, strict=True
    )


@pytest.mark.parametrize("dtype", ["int8", "float64"])
@pytest.mark.parametrize(("name", "empty"), [("sum", 0), ("prod", 1), ("max", 0), ("min", 0)])
def test_long_sorted_segments(random, name, empty, dtype):
    ids = np.sort(random.choice([1, 2, 5], 200))
    x = random.choice([-2, -1, 1], 200).astype(dtype)
    runs = [getattr(np, name)(x[ids == n]) if n in ids else empty for n in range(6)]
    found = getattr(tf.math, f"segment_{name}")(x, ids)
    np.testing.assert_array_equal(found, np.array(runs).astype(dtype), strict=True)


@pytest.mark.parametrize("count", [3, 40])
def test_partitions_keep_their_order(random, count):
    x, ids = random.normal(size=(500, 2)), random.integers(count, size=500, dtype=np.int32)
    for number, part in enumerate(tf.dynamic_partition(x, ids, count)):
        np.testing.assert_array_equal(part, x[ids == number])


@pytest.mark.parametrize("spoilt", [False, True])
def test_local_response_reaches_only_neighbours(random, spoilt):
    x = random.normal(size=(1, 2, 2, 9)).astype(np.float32)
    x[0, 0, 0, 0] = np.nan if spoilt else 1
    sums = np.stack([np.square(x[..., max(c - 2, 0) : c + 3]).sum(-1) for c in range(9)], -1)
    np.testing.assert_allclose(
        tf.nn.local_response_normalization(x, 2), x / (1 + sums) ** 0.5, 1e-5
    )
