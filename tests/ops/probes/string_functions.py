"""The string functions that give or take ragged tensors."""

import functools

from tests.ops.probes._composites import both_ways, results


def splitting(tf):
    strings, grid = tf.strings, [["a b", ""], ["é", "c d e"]]
    return results(
        tf,
        lambda: [strings.split("a b"), strings.split(grid), strings.split(["a,b,c"], ",", 1)],
        lambda: strings.split(strings.split(["a,b c", "d"]), ","),
        lambda: [strings.bytes_split("é"), strings.bytes_split(["ab", ""])],
        lambda: [strings.unicode_split("aé", "UTF-8"), strings.unicode_split(grid, "UTF-8")],
        lambda: strings.unicode_decode_with_offsets(["é€a", ""], "UTF-8"),
        lambda: strings.unicode_split_with_offsets("é€a", "UTF-8"),
        lambda: strings.unicode_encode(strings.unicode_decode(["é€a", ""], "UTF-8"), "UTF-8"),
        lambda: [strings.unicode_encode(x, "UTF-8") for x in ([97, 233], [[97], [233]])],
        lambda: [strings.ngrams(["a", "b", "c"], 2), strings.ngrams(grid, [1, 2], "+", "_")],
        lambda: strings.ngrams(strings.split([""]), 2, pad_values="_"),
        lambda: strings.ngrams(grid, 0),
        lambda: strings.join([]),
        lambda: strings.lower(tf.constant([1])),
    )


def on_ragged_strings(tf):
    strings = tf.strings
    return both_ways(
        tf,
        tf.constant(["Ab 12 cd", "", "7"]),
        tf.TensorSpec([None], tf.string),
        lambda x: strings.length(strings.lower(strings.split(x))),
        lambda x: strings.to_hash_bucket_fast(strings.split(x), 100),
        lambda x: strings.regex_replace(strings.split(x), r"\d", "#"),
        lambda x: strings.substr(strings.split(x), 1, 1),
        lambda x: strings.join([strings.split(x), "!", strings.split(x)]),
        lambda x: strings.reduce_join(strings.split(x), -1, separator="+"),
        lambda x: strings.reduce_join(strings.split(x), separator="+"),
        lambda x: strings.ngrams(strings.split(x), 2, pad_values=("<", ">")),
    )


def joining_along_ragged_axes(tf):
    rows = tf.ragged.constant([["", "a", "b"], [], ["c", ""], ["d"]])
    nested = tf.ragged.constant([[["a", "b"], ["c"]], [], [[], ["d", "", "e"], ["f"]]])
    pairs = tf.ragged.constant([[["a", "b"], ["c", "d"]], [["e", "f"]], []], ragged_rank=1)
    deep = [0, 1, -2, 2, [0, 1], [2, 0], [1, 2], [0, 1, 2]]
    cases = {
        "rows": (rows, [0, 1, [0, 1], [], 2]),
        "no rows": (rows[:0], [0]),
        "nested": (nested, deep),
        "pairs": (pairs, deep),
    }
    return {
        f"{name} {axis} {keep}": results(
            tf, functools.partial(tf.strings.reduce_join, x, axis, keep, "-")
        )
        for name, (x, axes) in cases.items()
        for axis in axes
        for keep in (False, True)
    }


def joining_along_ragged_axes_in_a_trace(tf):
    x = tf.ragged.constant([[["a", "b"], ["c"]], [], [[], ["d", "", "e"], ["f"]]])
    joins = [lambda x, axis=axis: tf.strings.reduce_join(x, axis, separator="-") for axis in (0, 1)]
    return both_ways(tf, x, tf.RaggedTensorSpec([None] * 3, tf.string), *joins)


def a_segment_drops_its_leading_empty_strings(tf):
    return tf.strings.unsorted_segment_join(
        ["", "", "a", "", "b", "", ""], [0] * 5 + [1] * 2, 2, "-"
    )
