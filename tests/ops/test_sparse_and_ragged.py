"""What the records cannot show of sparse and ragged tensors."""

import itertools

import numpy as np
import pytest

import keenflow as tf

ROWS = [[1, 2, 3, 4], [], [5], [6, 7]]


@pytest.mark.parametrize(
    "function",
    [
        tf.argmax,
        tf.nn.log_softmax,
        lambda x: tf.pad(x, [[1, 1]] * 2),
        lambda x: tf.reshape(x, [-1]),
    ],
)
def test_an_op_on_dense_tensors_says_what_it_was_given(function):
    with pytest.raises(ValueError, match=r"not a SparseTensor.*tf\.sparse\.to_dense"):
        function(tf.sparse.eye(2))
    with pytest.raises(ValueError, match=r"not a RaggedTensor.*to_tensor"):
        function(tf.ragged.constant(ROWS))


def test_a_dense_shape_may_have_more_elements_than_int64_counts():
    big = 2**40
    x = tf.SparseTensor([[big - 1, 0], [3, big - 1], [3, 5]], [1, 2, 3], [big, big])
    assert tf.sparse.reorder(x).values.numpy().tolist() == [3, 2, 1]
    assert tf.sparse.reduce_sum(x, 1, output_is_sparse=True).values.numpy().tolist() == [5, 1]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"2\*\*63"):
        tf.sparse.to_dense(x)


def test_a_loop_forgets_the_sizes_that_it_changes():
    @tf.function
    def run(sparse, ragged, turns):
        rows = width = tf.constant(0, tf.int64)
        for _ in tf.range(turns):
            rows += tf.shape(tf.sparse.to_dense(sparse), tf.int64)[0]
            width += ragged.bounding_shape()[1]
            sparse, ragged = tf.sparse.concat(0, [sparse, sparse]), ragged[:, 1:]
        return rows, width

    results = run(tf.sparse.eye(2), tf.RaggedTensor.from_tensor(tf.ones([2, 3])), tf.constant(3))
    assert [*map(int, results)] == [2 + 4 + 8, 3 + 2 + 1]


def test_slices_of_ragged_rows_are_those_of_lists():
    x, bounds = tf.ragged.constant(ROWS), (None, -5, -1, 0, 2, 9)
    for key in itertools.starmap(slice, itertools.product(bounds, bounds, (None, 2, -1, -3))):
        assert x[:, key].to_list() == [row[key] for row in ROWS], key
        assert x[key].to_list() == ROWS[key], key


@pytest.mark.parametrize("adjoint_a", [False, True])
@pytest.mark.parametrize("adjoint_b", [False, True])
def test_either_side_of_a_product_may_be_sparse(adjoint_a, adjoint_b):
    a, b = np.array([[1j, 0], [2, 3]]), np.array([[0, 4 - 1j], [5j, 6]])
    right = (a.conj().T if adjoint_a else a) @ (b.conj().T if adjoint_b else b)
    for pair in [(tf.sparse.from_dense(a), b), (a, tf.sparse.from_dense(b))]:
        assert np.array_equal(tf.sparse.sparse_dense_matmul(*pair, adjoint_a, adjoint_b), right)


def test_unchecked_row_splits_are_still_checked_before_they_index():
    x = tf.RaggedTensor.from_row_splits([1, 2], [0, 5], validate=False)
    for use in (x.to_tensor, x.to_sparse, lambda: x[::-1]):
        with pytest.raises(tf.errors.InvalidArgumentError, match="Row splits must rise"):
            use()


def test_a_dense_column_is_broadcast_to_ragged_strings():
    words = tf.ragged.constant([["a", "b"], [], ["c"]])
    joined = tf.strings.join([words, [["1"], ["2"], ["3"]]])
    assert joined.to_list() == [[b"a1", b"b1"], [], [b"c3"]]


def _masked(x):
    is_there = tf.ones_like(x, tf.bool).to_tensor().numpy()
    return np.ma.array(x.to_tensor().numpy(), mask=~is_there)


_NESTED = [[[1, 2], [3]], [[4, 6, 9]], [[5], [7, 8], [2]]]
_PAIRS = [[[1, 2], [3, 5]], [[4, 9]]]


@pytest.mark.parametrize("axis", [None, 0, 1, 2, (0, 1), (0, 2), (1, 2)])
@pytest.mark.parametrize(("rows", "ragged_rank"), [(_NESTED, 2), (_PAIRS, 1)])
def test_a_ragged_variance_survives_a_large_mean(rows, ragged_rank, axis):
    x = tf.ragged.constant(rows, tf.float64, ragged_rank)
    found = tf.math.reduce_variance(x + 1e9, axis)
    flat = found.flat_values if isinstance(found, tf.RaggedTensor) else found
    expected = np.ma.array(_masked(x).var(axis)).compressed()
    np.testing.assert_allclose(flat.numpy().ravel(), expected, 1e-6)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize(("rows", "ragged_rank"), [(_NESTED, 2), (_PAIRS, 1)])
def test_a_ragged_softmax_goes_along_any_axis(rows, ragged_rank, axis):
    x = tf.ragged.constant(rows, tf.float64, ragged_rank)
    powers = np.exp(_masked(x))
    expected = (powers / powers.sum(axis, keepdims=True)).compressed()
    traced = tf.function(lambda x: tf.nn.softmax(x, axis))
    for found in (tf.nn.softmax(x, axis), traced(x)):
        np.testing.assert_allclose(found.flat_values.numpy().ravel(), expected)


def test_a_sparse_tensor_splits_into_many_pieces():
    dense = np.arange(14 * 1003).reshape(14, 1003) % 3
    pieces = tf.sparse.split(tf.sparse.from_dense(dense), 400, 1)
    for piece, expected in zip(pieces, np.array_split(dense, 400, 1), strict=True):
        np.testing.assert_array_equal(tf.sparse.to_dense(piece), expected)


def test_the_ops_of_a_ragged_split_grow_with_its_pieces():
    def ops(count):
        def split(x, sizes):
            return tf.split(x, sizes)

        x = tf.RaggedTensor.from_row_lengths(tf.range(count), [1] * count)
        traced = tf.function(split).get_concrete_function(x, tf.ones([count], tf.int32))
        return len(traced.graph.get_operations())

    assert ops(60) < 2.1 * ops(30)


def test_a_numpy_integer_past_the_last_row_is_an_index_error():
    with pytest.raises(IndexError):
        tf.ragged.constant(ROWS)[np.int64(4)]


def test_a_ragged_range_names_a_dtype_that_it_lacks():
    with pytest.raises(TypeError, match="int16"):
        tf.ragged.range(tf.constant([2], tf.int16))
