"""The ops on strings."""

from math import inf, nan

import numpy as np

from tests.ops.samples import Bad, Differs, Record, Sample, rand, raw


def texts(*rows):
    encode = np.frompyfunc(lambda x: x.encode() if isinstance(x, str) else x, 1, 1)
    return encode(np.array(rows, object))


def text(value):
    return texts(value).reshape(())


WORDS = texts([" Ab,c  d\t", "", "ÉΣ😀x"], [b"a\0\xff\0", ",,a;b,", " \v"])
VALID = texts("aé€😀", "", "x\ty")
BROKEN = texts(b"a\x01\xe2\x82b\xff\xef\xbf\xbd", b"\xed\xa0\x80" + "€".encode() * 90 + b"\xf0")
# Every branch that the hashes take by length.
LENGTHS = texts(*[bytes(range(255 - n, 255)) for n in (*range(18), 31, 32, 33, 64, 65, 128, 200)])
FLOATS = [1.5, -0.0, 1e20, 1e-7, nan, -inf, inf]


def call(name, *options, **named):
    return lambda tf, *x: getattr(tf.strings, name)(*x, *options, **named)


def op(name, arguments, **attrs):
    return lambda tf, *x: raw(tf, name, **dict(zip(arguments.split(), x, strict=True)), **attrs)


def parsed(dtype, *strings, kind=Sample):
    return kind(call("to_number", dtype), texts(*strings))


def ngrams(widths, pad_width, short=False):
    attrs = {"separator": "|", "left_pad": "<", "right_pad": ">", "preserve_short_sequences": short}
    function = op(
        "StringNGrams", "data data_splits", ngram_widths=widths, pad_width=pad_width, **attrs
    )
    return Sample(function, texts(*"abcde"), np.int64([0, 4, 4, 5]))


def decoder(name):
    def decode(encoding="UTF-8", **attrs):
        return op(name, "input", input_encoding=encoding, **attrs)

    return Record(
        name,
        Sample(decode(), VALID),
        Sample(decode(replacement_char=63, replace_control_characters=True), BROKEN),
        Sample(decode(errors="ignore"), BROKEN[:1]),
        Sample(decode("UTF-16-BE"), texts("a😀é".encode("utf-16-be"))),
        Bad(decode(errors="strict"), BROKEN),
    )


def encoder(encoding, errors="replace", kind=Sample):
    function = op(
        "UnicodeEncode", "input_values input_splits", output_encoding=encoding, errors=errors
    )
    return kind(function, np.int32([97, 0x1F600, 0xD800, 233, 0x110000]), np.int64([0, 3, 3, 5]))


REWRITES = [
    ("b*", "-"),
    (r"(\w)(x)?", r"[\2\1\0\\]"),
    ("[[:punct:]]|$", "_"),
    (r"^.|\p{Greek}", ""),
]

RECORDS = [
    Record(
        "AsString",
        Sample(call("as_string"), rand(2, 2), dtypes=("int8", "uint64", "bool", "complex64")),
        Sample(call("as_string"), FLOATS, dtypes=("float32", "float64"), order=0),
        Sample(call("as_string"), rand(), dtypes=("float16", "bfloat16")),
        Sample(call("as_string", 2, True, width=10, fill="0"), FLOATS),
        Sample(call("as_string", shortest=True, fill="+"), FLOATS),
        Sample(call("as_string", width=4, fill="-"), rand(3), dtypes="int32"),
        Bad(call("as_string", 2), rand(2), dtypes="int32"),
    ),
    Record(
        "StringToNumber",
        parsed("float32", " 1.5 ", "-inf", "NaN", "+3", ".5", "1e50"),
        parsed("float64", "0x1p3", "0.1"),
        parsed("int64", "-0", " 007", "9223372036854775807"),
        [parsed("float32", bad, kind=Bad) for bad in ("", "1_0", "1,5")],
        [parsed("int32", bad, kind=Bad) for bad in ("1.0", "3000000000")],
    ),
    Record("StringLength", [Sample(call("length", unit), WORDS) for unit in ("BYTE", "UTF8_CHAR")]),
    Record("StringLower", Sample(call("lower"), WORDS), Sample(call("lower", "utf-8"), WORDS[0])),
    Record("StringUpper", Sample(call("upper"), WORDS), Sample(call("upper", "utf-8"), WORDS[0])),
    Record("StringStrip", Sample(call("strip"), WORDS), Sample(call("strip"), text(b" a\0"))),
    Record(
        "Substr",
        Sample(call("substr"), texts("abc", "defg"), np.int32(1), np.int32(-1)),
        Sample(call("substr"), texts(["abc"], ["defg"]), np.int64([-2, 3]), np.int64([1, 9])),
        Sample(call("substr", -3, 2, "UTF8_CHAR"), VALID[::2]),
        Sample(
            call("substr", 1, -1, "UTF8_CHAR"),
            texts("éab"),
            differs=Differs("A negative length takes the rest.", outputs=[texts("ab")]),
        ),
        Bad(call("substr", 4, 1), texts("abc")),
    ),
    Record(
        "StringJoin",
        Sample(lambda tf, *x: tf.strings.join(x, b"\xff"), WORDS, text("-"), WORDS),
        Sample(lambda tf, *x: tf.strings.join(x), text("a"), text("b")),
        Bad(lambda tf, *x: tf.strings.join(x), texts("a"), texts("b", "c")),
    ),
    Record(
        "ReduceJoin",
        [Sample(call("reduce_join", axis, separator="+"), WORDS) for axis in (None, 0, [0, 1], [])],
        Sample(call("reduce_join", -1, True), rand(2, 0), dtypes="string"),
        Bad(call("reduce_join", 2), WORDS, traced=False),
    ),
    Record(
        "UnsortedSegmentJoin",
        Sample(call("unsorted_segment_join", 3, "+"), WORDS.T, np.int32([2, 0, 2])),
        Bad(call("unsorted_segment_join", 2), VALID, np.int32([2, 0, 2])),
    ),
    Record(
        "StringNGrams",
        [ngrams([2], 0), ngrams([1, 3], -1), ngrams([4], 1), ngrams([4, 5], 1, short=True)],
    ),
    Record(
        "StringSplit",
        [
            Sample(
                op("StringSplit", "input delimiter", skip_empty=skip), WORDS.ravel(), text(between)
            )
            for between, skip in [(" ", True), (",;^]", False), ("", True)]
        ],
        Bad(op("StringSplit", "input delimiter"), WORDS, text(" ")),
    ),
    Record(
        "StringSplitV2",
        [
            Sample(op("StringSplitV2", "input sep", maxsplit=most), WORDS.ravel(), text(between))
            for between, most in [
                ("", -1),
                ("", 1),
                ("", 2),
                ("", 0),
                (",", -1),
                (",", 1),
                ("  ", -1),
            ]
        ],
    ),
    Record("StringToHashBucket", Sample(call("to_hash_bucket", 2**63 - 1), LENGTHS)),
    Record(
        "StringToHashBucketFast",
        Sample(call("to_hash_bucket_fast", 2**63 - 1), LENGTHS),
        Sample(call("to_hash_bucket_fast", 10), text("a")),
        # Many strings of a like length are hashed together.
        Sample(
            lambda tf, x: tf.strings.to_hash_bucket_fast(tf.tile(x, [16]), 2**62)[-25:], LENGTHS
        ),
    ),
    Record(
        "StringToHashBucketStrong",
        Sample(call("to_hash_bucket_strong", 2**63 - 1, [-5, 2**40]), LENGTHS),
        Bad(call("to_hash_bucket_strong", 5, [1]), VALID),
    ),
    Record(
        "StaticRegexReplace",
        [Sample(call("regex_replace", *pair), WORDS) for pair in REWRITES],
        Sample(call("regex_replace", "[a-z]", "_", False), WORDS),
        Sample(call("regex_replace", "x*", "_"), BROKEN[:1]),
        Bad(call("regex_replace", "a(?=b)", ""), WORDS),
    ),
    Record("RegexReplace", Sample(call("regex_replace"), WORDS, text(r"\s+"), text("_"))),
    Record(
        "StaticRegexFullMatch",
        [Sample(call("regex_full_match", pattern), WORDS) for pattern in (".{4}", r"(?i)\s*a.*")],
    ),
    Record(
        "RegexFullMatch",
        Sample(call("regex_full_match"), WORDS, text(",.*")),
        Bad(call("regex_full_match"), WORDS, text("(")),
    ),
    decoder("UnicodeDecode"),
    decoder("UnicodeDecodeWithOffsets"),
    Record(
        "UnicodeEncode",
        [encoder("UTF-8"), encoder("UTF-16-BE"), encoder("UTF-8", "strict", Bad)],
    ),
]
