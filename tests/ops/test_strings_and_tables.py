"""What the records cannot show of strings and lookup tables."""

import gc
import weakref

import numpy as np
import pytest

import keenflow as tf
from keenflow.ops.strings import fingerprints


@pytest.mark.parametrize("copies", [1, 20], ids=["one by one", "together"])
def test_the_written_out_fingerprint_is_the_librarys(copies):
    farmhash, rng = pytest.importorskip("farmhash"), np.random.default_rng(0)
    texts = np.array([rng.bytes(size) for size in range(260) for _ in range(copies)], object)
    for batch in np.array_split(texts, 260 if copies == 1 else 1):
        assert fingerprints._written_out(batch).tolist() == [*map(farmhash.Fingerprint64, batch)]


@pytest.mark.parametrize("option", ["width", "precision"])
def test_a_number_is_not_written_with_endless_digits(option):
    with pytest.raises(tf.errors.InvalidArgumentError, match="at most 1048576"):
        tf.strings.as_string(1.0, **{option: 2**31 - 1})


def test_a_pattern_that_would_backtrack_for_ever_finishes():
    assert not tf.strings.regex_full_match("a" * 200 + "!", "(a+)+")


@pytest.mark.parametrize("rewrite", [r"\2", r"\n", "\\"])
def test_a_bad_rewrite_is_refused(rewrite):
    with pytest.raises(tf.errors.InvalidArgumentError, match="a backslash must be followed"):
        tf.strings.regex_replace("abc", "(b)", rewrite)


def test_a_change_of_case_keeps_what_follows_a_null():
    assert tf.strings.upper("é\0a", "utf-8").numpy() == "É\0A".encode()


@pytest.mark.parametrize(
    ("content", "error", "message"),
    [
        (b"a\t1\n\nb\t2\n", tf.errors.InvalidArgumentError, "Line 2 of .*words.txt is empty"),
        (b"a\t1\nb,2\n", tf.errors.InvalidArgumentError, "words.txt: line 2 has no column 1"),
        (
            b"word\tid\na\t1\n",
            tf.errors.InvalidArgumentError,
            "words.txt.*'id' to int64, on line 1",
        ),
        (b"a\t1\rb\t2\r", tf.errors.InvalidArgumentError, "words.txt end in carriage returns"),
        (b"a\t1\na\t2\n", tf.errors.FailedPreconditionError, "'a' has two values: 1 and 2"),
        (b"", tf.errors.OutOfRangeError, "words.txt is empty"),
        ("a\t1\n".encode("utf-16"), tf.errors.InvalidArgumentError, "words.txt"),
    ],
)
def test_a_bad_vocabulary_names_the_cause(tmp_path, content, error, message):
    path = tmp_path / "words.txt"
    path.write_bytes(content)
    with pytest.raises(error, match=message):
        tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(path, tf.string, 0, tf.int64, 1), 0)


def test_a_table_is_freed_with_its_object():
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    storage = weakref.ref(table.resource_handle._value.item())
    del table
    gc.collect()
    assert storage() is None


def test_a_checkpoint_holds_a_mutable_table(tmp_path):
    saved, restored = (tf.lookup.experimental.MutableHashTable("string", "int64", 0) for _ in "ab")
    saved.insert(["a", "b"], [1, 2])
    restored.insert(["c"], [3])
    path = tf.train.Checkpoint(table=saved).write(str(tmp_path / "state"))
    tf.train.Checkpoint(table=restored).read(path).assert_consumed()
    assert restored.lookup(["a", "b", "c"]).numpy().tolist() == [1, 2, 0]


def test_a_static_table_takes_the_same_nan_again():
    pairs = tf.lookup.KeyValueTensorInitializer(["a", "b"], [np.nan, 1.0])
    table = tf.lookup.StaticHashTable(pairs, 0.0)
    pairs.initialize(table)
    np.testing.assert_array_equal(table.lookup(tf.constant(["a", "b"])), [np.nan, 1])
    with pytest.raises(tf.errors.FailedPreconditionError):
        tf.lookup.KeyValueTensorInitializer(["a", "b"], [np.nan, 2.0]).initialize(table)


def test_the_width_of_ngrams_may_be_a_numpy_integer():
    assert tf.strings.ngrams(["a", "b", "c"], np.int64(2)).numpy().tolist() == [b"a b", b"b c"]


def test_ragged_strings_are_joined_by_a_list_of_axes_and_with_keepdims():
    x = tf.ragged.constant([["a", "b"], ["c"]])
    assert tf.strings.reduce_join(x, [1]).numpy().tolist() == [b"ab", b"c"]
    assert tf.strings.reduce_join(x, keepdims=True).numpy().tolist() == [[b"abc"]]
