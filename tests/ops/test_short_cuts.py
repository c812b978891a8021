"""Kernels that choose a quicker way by size or by content, held to the ops' definitions."""

import base64
import itertools
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import keenflow as tf
from tests.jit.observing import natively

quickly = settings(max_examples=60, deadline=None, derandomize=True, database=None)
Invalid = tf.errors.InvalidArgumentError
# On both sides of the sizes at which the kernels change their ways.
COUNTS = [0, 1, 7, 400, 5000]


def strings(values):
    return tf.constant(np.array(values, object), tf.string)


def entries(count, sizes):
    offsets = np.sort(np.random.default_rng(count).choice(np.prod(sizes), count, replace=False))
    return offsets, np.stack(np.unravel_index(offsets, sizes), 1)


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("spread", [3, 10**4, 10**12])
def test_unique_keeps_the_order_of_first_appearance(count, spread):
    x = np.random.default_rng(0).integers(-spread, spread, count).repeat(2)
    y, idx, counts = (part.numpy() for part in tf.unique_with_counts(x))
    assert y.tolist() == list(dict.fromkeys(x.tolist()))
    assert np.array_equal(y[idx], x)
    assert counts.tolist() == [np.count_nonzero(x == each) for each in y]


@pytest.mark.parametrize("shape", [(9,), (5, 3), (2, 0), (40, 3, 9)])
def test_where_lists_coordinates_by_rows(shape):
    flags = np.random.default_rng(0).random(shape) < 0.5
    assert np.array_equal(tf.where(flags), np.argwhere(flags))


@pytest.mark.parametrize("count", COUNTS)
def test_places_are_found_and_checked(count):
    sizes = (90, 8, 10)
    offsets, places = entries(count, sizes)
    values = np.arange(1.0, count + 1)
    dense = tf.sparse.to_dense(tf.SparseTensor(places, values, sizes)).numpy()
    assert np.array_equal(dense.ravel().nonzero()[0], offsets)
    assert np.array_equal(tf.gather_nd(dense, places), values)
    for axis, bad in itertools.product(range(3) if count else (), (-1, 90)):
        wrong = places.copy()
        wrong[-1, axis] = bad
        with pytest.raises(Invalid, match=rf"indices\[{count - 1}\] = .* out of bounds"):
            tf.sparse.to_dense(tf.SparseTensor(wrong, values, sizes))
        with pytest.raises(Invalid, match=rf"indices\[{count - 1}\] = .* does not index"):
            tf.gather_nd(dense, wrong)


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("new", [(90, 80), (7200,), (3, 100, 24)])
def test_sparse_reshape_keeps_each_offset(count, new):
    offsets, places = entries(count, (90, 80))

    def reshape(places):
        asked = [-1, *new[1:]]
        return tf.raw_ops.SparseReshape(input_indices=places, input_shape=[90, 80], new_shape=asked)

    for moved, sizes in reshape(places), natively(reshape, places):
        assert np.array_equal(moved, np.stack(np.unravel_index(offsets, new), 1))
        assert np.array_equal(sizes, new)
    with pytest.raises(Invalid, match="out of bounds"):
        tf.function(reshape, jit_compile=True)(tf.constant([*places, [0, 80]], tf.int64))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_as_many_places_as_elements_need_not_be_all_in_order(dtype):
    def dense(places, sizes=(2, 1), **attrs):
        return tf.raw_ops.SparseToDense(
            sparse_indices=np.array(places, dtype),
            output_shape=np.array(sizes, dtype),
            sparse_values=[1, 2],
            default_value=0,
            **attrs,
        ).numpy()

    assert dense([[0, 0], [1, 0]]).tolist() == [[1], [2]]
    assert dense([[1, 0], [0, 0]], validate_indices=False).tolist() == [[2], [1]]
    with pytest.raises(Invalid, match="is out of order"):
        dense([[1, 0], [0, 0]])
    with pytest.raises(Invalid, match="negative size"):
        dense([[0, 0], [1, 0]], (-2, -1))


@pytest.mark.parametrize("rows", [[0, 1, 2], [0, 0, 1, 2], [2, 1, 0], [0, 2], []])
def test_filled_rows_are_in_order(rows):
    places = np.array([[row, at] for at, row in enumerate(rows)], np.int64).reshape(-1, 2)
    filled = tf.raw_ops.SparseFillEmptyRows(
        indices=places, values=places[:, 1], dense_shape=[3, 4], default_value=-1
    )
    expected = [*zip(rows, itertools.count()), *((n, -1) for n in range(3) if n not in rows)]
    assert np.column_stack([filled[0][:, 0], filled[1]]).tolist() == [*map(list, sorted(expected))]
    assert filled[2].numpy().tolist() == [row not in rows for row in range(3)]
    assert filled[1].numpy()[filled[3].numpy()].tolist() == list(range(len(rows)))


@pytest.mark.parametrize(
    ("count", "segments", "width"), [(9, 5, 1), (9, 5, 4), (200, 4, 30), (5000, 900, 30)]
)
def test_segment_sums_by_every_route(count, segments, width):
    rng = np.random.default_rng(0)
    # Small whole numbers, which every order of addition sums exactly. Odd segments are empty.
    table = rng.integers(-9, 9, (50, width)).astype(np.float32)
    chosen, ids = rng.integers(50, size=count), 2 * np.sort(rng.integers(segments, size=count))
    expected = [table[chosen[ids == n]].sum(0) for n in range(2 * segments)]
    assert np.array_equal(tf.sparse.segment_sum(table, chosen, ids, 2 * segments), expected)


@pytest.mark.parametrize("multiples", [(1, 1), (2, 3), (0, 2), (30, 20)])
def test_tile(multiples):
    x = np.arange(6).reshape(2, 3)
    assert np.array_equal(tf.tile(x, multiples), np.tile(x, multiples))


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_compiled_search_agrees_with_the_kernel(side):
    def search(rows, values):
        return tf.searchsorted(rows, values, side)

    rows = np.array([[-np.inf, 0, 1, 1, 5]], np.float32)
    values = np.array([[-np.inf, -1, -0.0, 1, 2, 5, np.inf, np.nan]], np.float32)
    assert np.array_equal(natively(search, rows, values), search(rows, values))
    for unsorted in rows[:, ::-1], rows * [1, 1, np.nan, 1, 1], np.full((1, 1), np.nan):
        given = tf.constant(unsorted, tf.float32), tf.constant(values)
        assert np.array_equal(tf.function(search, jit_compile=True)(*given), search(*given))


@pytest.mark.parametrize("padding", [10, 3000])
def test_equal_strings_need_not_be_one_object(padding):
    pad = b"<pad>"
    words = [bytes(bytearray(pad)), b"a", b""] * 400 + [pad] * padding
    x, y = tf.transpose(tf.reshape(strings(words), [2, -1])), strings(pad)
    expected = np.array([word == pad for word in words]).reshape(2, -1).T
    assert np.array_equal(tf.equal(x, y), expected)
    assert np.array_equal(tf.not_equal(x, y), ~expected)


_texts = st.lists(st.text("ab ,-]^\\\n\0é", max_size=8).map(str.encode), max_size=4)


@quickly
@given(_texts, st.text(" ,]\\", max_size=3).map(str.encode), st.booleans())
def test_split_at_any_delimiter(texts, delimiters, skip_empty):
    def pieces(text):
        if not delimiters:
            return [bytes([byte]) for byte in text]
        found = re.split(b"[%s]" % re.escape(delimiters), text) if text else []
        return [piece for piece in found if piece or not skip_empty]

    places, values, _ = tf.raw_ops.StringSplit(
        input=strings(texts), delimiter=delimiters, skip_empty=skip_empty
    )
    expected = [([n, k], x) for n, text in enumerate(texts) for k, x in enumerate(pieces(text))]
    assert list(zip(places.numpy().tolist(), values.numpy().tolist(), strict=True)) == expected


@pytest.mark.parametrize(
    "pattern",
    [
        *[r"[[:punct:]]", r"[^a-z ]+", r"[\]\\^-]", r"\s+", r"\W", r"\p{P}", r"[é]", "a", r"\^+"],
        *[r"[!#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']", r"[^]a]", r"[a][b]", r"[^][a]", r"\b"],
    ],
)
@settings(quickly, max_examples=20)
@given(_texts, st.sampled_from(["", "_", r"<\0>"]))
def test_a_set_of_characters_is_replaced_as_by_any_pattern(pattern, texts, rewrite):
    # The group hides from the kernel that the pattern is a simple one.
    expected = tf.strings.regex_replace(strings(texts), f"(?:{pattern})", rewrite)
    assert np.array_equal(tf.strings.regex_replace(strings(texts), pattern, rewrite), expected)


@quickly
@given(_texts, st.integers(-3, 3), st.integers(-1, 9))
def test_one_span_for_all_strings_is_as_one_for_each(texts, pos, size):
    def outcome(*span):
        try:
            return tf.strings.substr(strings(texts), *span).numpy().tolist()
        except Invalid as error:
            return error.message

    assert outcome(pos, size) == outcome([pos], [size])


def test_base64_is_padded_fully_or_not_at_all():
    valid = re.compile(r"([A_]{4})*([A_]{2}(==)?|[A_]{3}=?)?")
    for size in range(7):
        for text in map("".join, itertools.product("A=+" if size > 4 else "A_=+\n", repeat=size)):
            if valid.fullmatch(text):
                assert tf.io.decode_base64(text).numpy() == base64.urlsafe_b64decode(text + "==")
            else:
                with pytest.raises(Invalid, match="not web-safe base64"):
                    tf.io.decode_base64(text)
