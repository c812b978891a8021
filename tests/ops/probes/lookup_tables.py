"""`tf.lookup`."""

import tempfile
from pathlib import Path

import numpy as np

from tests.ops.probes._composites import results, shown
from tests.probing import attempt


def _pairs(tf, keys=("a", "b")):
    return tf.lookup.KeyValueTensorInitializer(keys, np.int64([0, 1]))


def static_tables(tf):
    table = tf.lookup.StaticHashTable(_pairs(tf), -1)
    words = tf.ragged.constant([["b", "c"], ["a"]])
    inverse = tf.lookup.KeyValueTensorInitializer([3, 4], ["x", "y"])
    return results(
        tf,
        lambda: [table.size(), table.key_dtype, table.default_value, table[tf.constant("b")]],
        lambda: [table.lookup(words), table.lookup(words.to_sparse())],
        lambda: tf.function(table.lookup)(tf.constant([["a", "z"]])),
        lambda: tf.sort(table.export()[1]),
        lambda: tf.lookup.StaticHashTable(inverse, "?").lookup(tf.constant([4, 5])),
        lambda: table.lookup(tf.constant([1])),
        lambda: tf.lookup.StaticHashTable(_pairs(tf, ["a", "a"]), -1),
    )


def vocabularies(tf):
    made, words = tf.lookup.StaticVocabularyTable, tf.constant(["b", "x", "y", "zebra"])
    numbered = made(_pairs(tf, np.int64([7, 8])), 5)
    return results(
        tf,
        lambda: [made(_pairs(tf), 3).lookup(words), made(_pairs(tf), 3).size()],
        lambda: made(None, 9)[words],
        lambda: tf.function(numbered.lookup)(tf.ragged.constant([[8], [9, 10]], tf.int64)),
        lambda: made(_pairs(tf), 0),
    )


def mutable_tables(tf):
    table, keys = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, -1), np.arange(4)

    @tf.function
    def count(key):
        table.insert(key, table.lookup(key, 0.0) + 1)
        return table.size()

    sizes = [count(tf.constant([key], tf.int64)) for key in (1, 1, 1, 1, 2, 3)]
    table.remove(tf.constant([3, 9], tf.int64))
    return sizes, table.lookup(keys), table.lookup(keys, [5.0, 6, 7, 8])


def files(tf):
    contents = [
        b"a\nb c\n", b"a\r\nb c", b"\xef\xbb\xbfa\nb c\n", b"a\n\nb c\n", b"a\nb c\n\n", b"a\na\n",
        b"a \n\xe9\n", b"", None,
    ]  # fmt: skip

    def read(path):
        index = tf.lookup.TextFileIndex
        lines = tf.lookup.TextFileInitializer(
            str(path), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
        )
        return tf.lookup.StaticHashTable(lines, -1).lookup(tf.constant([b"a", b"b c", b"\xe9"]))

    found = []
    with tempfile.TemporaryDirectory() as folder:
        for number, content in enumerate(contents):
            path = Path(folder, f"{number}.txt")
            if content is not None:
                path.write_bytes(content)
            found.append(shown(tf, attempt(read, path)))
    return found
