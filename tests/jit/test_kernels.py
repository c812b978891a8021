"""Generated kernels at sizes that cross their tile, block and thread boundaries."""

import ctypes
import itertools
import mmap

import numpy as np
import pytest

import keenflow as tf
from keenflow.core.tensor import wrap
from tests.jit.observing import compiling_for, natively, targets, watching


def whole_numbers(shape, dtype=np.float32, seed=0):
    """Values whose sums and products are exact."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


def fenced(array, at_end):
    """The array as a tensor against a page that ends the process when it is touched."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for start in (0, page + room):
        address = ctypes.c_void_p(memory.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    inside = np.ndarray(array.shape, array.dtype, memory, page + at_end * (room - array.nbytes))
    inside[...] = array
    return wrap(inside, tf.as_dtype(array.dtype))


PRODUCTS = [(2, 3, 2), (1, 50, 70), (7, 1, 9), (33, 20, 1), (37, 300, 10), (300, 17, 129)]
PRODUCTS += [(64, 64, 64), (50, 530, 75), (531, 270, 200), (25, 259, 1101), (1, 203, 70)]


@pytest.mark.parametrize("target", targets())
@pytest.mark.parametrize(("rows", "depth", "columns"), PRODUCTS)
def test_matmul_with_each_transposition_and_an_epilogue(rows, depth, columns, target):
    a, b = whole_numbers((rows, depth)), whole_numbers((depth, columns), seed=1)
    bias = whole_numbers(columns)

    def products(a, a_t, b, b_t, bias):
        return [
            tf.nn.relu(tf.matmul(x, y, x is a_t, y is b_t) + bias)
            for x, y in itertools.product((a, a_t), (b, b_t))
        ]

    function = tf.function(products, jit_compile=True)
    for at_end in (False, True):
        with compiling_for(target), watching() as seen:
            results = function(*(fenced(x, at_end) for x in (a, a.T, b, b.T, bias)))
        assert seen.numpy_ops == []
        for result in results:
            np.testing.assert_array_equal(result, np.maximum(a @ b + bias, 0), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize("transposed", [False, True])
def test_one_matmul_serves_all_sizes(dtype, transposed):
    specs = [tf.TensorSpec([None, None], dtype)] * 2
    function = tf.function(
        lambda a, b: tf.matmul(a, b, transposed, transposed), specs, jit_compile=True
    )
    sizes = [(3, 4, 5), (6, 7, 8), (40, 50, 60), *(p for p in PRODUCTS if 1 not in p)]
    with watching() as seen:
        for rows, depth, columns in sizes:
            a, b = whole_numbers((rows, depth), dtype), whole_numbers((depth, columns), dtype, 1)
            result = function(*(fenced(x.T if transposed else x, True) for x in (a, b)))
            np.testing.assert_array_equal(result, a @ b, strict=True)
    assert (len(seen.compiled), seen.numpy_ops) == (3, [])


def test_code_that_was_made_for_few_rows_does_not_serve_very_many():
    w = whole_numbers((400, 400))
    spec = tf.TensorSpec([None, 400])
    function = tf.function(lambda x: x @ w, [spec], jit_compile=True)
    counts = []
    with watching() as seen:
        for rows in (2, 3, 4, 100, 1000, 2000):
            x = whole_numbers((rows, 400))
            np.testing.assert_array_equal(function(x), x @ w)
            counts.append(len(seen.compiled))
    assert counts[2:] == [counts[2] + more for more in (0, 0, 1, 1)]


@pytest.mark.parametrize(
    ("left", "right"),
    [((5, 9, 20), (20, 33)), ((9, 20), (5, 20, 33)), ((3, 1, 40, 20), (4, 20, 70))],
)
def test_matmul_broadcasts_batches(left, right):
    a, b = whole_numbers(left), whole_numbers(right)
    np.testing.assert_array_equal(natively(tf.matmul, a, b), a @ b, strict=True)


@pytest.mark.parametrize("target", ["host", *list(targets())[1:2]])
@pytest.mark.parametrize("shape", [(3, 5, 7), (70, 33, 67), (1031, 1, 130), (2, 3, 40_003)])
def test_reductions_over_every_set_of_axes(shape, target):
    x = whole_numbers(shape)
    every = [axes for count in (1, 2, 3) for axes in itertools.combinations(range(3), count)]
    function = tf.function(
        lambda x: [(tf.reduce_sum(x * 2, a), tf.reduce_max(x - 9, a)) for a in every],
        jit_compile=True,
    )
    with compiling_for(target), watching() as seen:
        results = function(fenced(x, True))
    assert seen.numpy_ops == []
    for axes, (total, greatest) in zip(every, results, strict=True):
        np.testing.assert_array_equal(total, 2 * x.sum(axes), strict=True)
        np.testing.assert_array_equal(greatest, x.max(axes) - 9, strict=True)


@pytest.mark.parametrize(("shape", "axis"), [((8_000_000,), 0), ((2_000_000, 3), 0)])
def test_long_float32_sums_stay_accurate(shape, axis):
    total = natively(lambda x: tf.reduce_sum(x, axis), np.full(shape, 0.1, np.float32))
    np.testing.assert_allclose(total, 0.1 * shape[0], rtol=5e-6)


@pytest.mark.parametrize("size", [1, 15, 16, 17, 100_003])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
def test_elementwise_loops_stay_inside_their_arrays(size, dtype):
    x = whole_numbers(size, dtype)
    function = tf.function(lambda x: (x * x[::-1] + 1, x[::2] > 0), jit_compile=True)
    for at_end in (False, True):
        product, positive = function(fenced(x, at_end))
        np.testing.assert_array_equal(product, x * x[::-1] + 1, strict=True)
        np.testing.assert_array_equal(positive, x[::2] > 0, strict=True)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_the_smallest_integer_over_minus_one_wraps_around(dtype):
    x, y = np.array([np.iinfo(dtype).min, 7], dtype), np.array([-1, -2], dtype)
    quotient, remainder = natively(lambda x, y: (x // y, x % y), x, y)
    assert (quotient.tolist(), remainder.tolist()) == ([np.iinfo(dtype).min, -4], [0, -1])
