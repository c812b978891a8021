"""Files, and the decoding of bytes."""

import os
import tempfile
import zlib

import numpy as np

from tests.ops.samples import NUMBERS, PLAIN, Bad, Record, Sample, rand, raw


def _text(*values):
    return np.array(values, object)


def _scratch(name):
    """A path for this process alone, in a folder that goes when the process ends."""
    if not hasattr(_scratch, "folder"):
        _scratch.folder = tempfile.TemporaryDirectory()
    return os.path.join(_scratch.folder.name, name)


def _round_trip(tf, contents):
    tf.io.write_file(_scratch("new/file"), contents)
    return tf.io.read_file(_scratch("new/file"))


def _count_matches(tf, contents):
    for name in ("m/a1", "m/a2", "m/b"):
        tf.io.write_file(_scratch(name), contents)
    return tf.size(tf.io.matching_files([_scratch("m/a?"), _scratch("m/*")]))


def _through_bytes(tf, x):
    return tf.io.parse_tensor(tf.io.serialize_tensor(x), x.dtype)


def _raw_as(tf, data, like):
    return tf.io.decode_raw(data, like.dtype)


def _csv(tf, lines):
    return tf.io.decode_csv(lines, [tf.constant([], tf.int32), 0.5, ["none"]], na_value="NA")


# {"n": [1, 2], "s": ["a"]}, and {"n": [3, 4]}
_EXAMPLES = _text(
    b"\n\x19\n\x0b\n\x01n\x12\x06\x1a\x04\n\x02\x01\x02\n\n\n\x01s\x12\x05\n\x03\n\x01a",
    b"\n\r\n\x0b\n\x01n\x12\x06\x1a\x04\n\x02\x03\x04",
)


def _parse(tf, examples, shape=(2,)):
    return raw(
        tf,
        "ParseExample",
        serialized=examples,
        names=tf.constant([], tf.string),
        sparse_keys=["s"],
        dense_keys=["n", "x"],
        dense_defaults=[tf.constant([], tf.int64), tf.constant(0.5)],
        sparse_types=[tf.string],
        dense_shapes=[shape, ()],
    )[:]


def _parse_v2(tf, examples, key="s"):
    return raw(
        tf,
        "ParseExampleV2",
        serialized=examples,
        names=tf.constant([], tf.string),
        sparse_keys=[key],
        dense_keys=["x"],
        ragged_keys=["n"],
        dense_defaults=[tf.constant(0.5)],
        num_sparse=1,
        sparse_types=[tf.string],
        ragged_value_types=[tf.int64],
        ragged_split_types=[tf.int32],
        dense_shapes=[[None, 2]],
    )[:]


_BYTES = np.array(b"\0\xffa\r\n", object)
_BAD_LINES = b'|1,2|1,2,3,4|,1,a|1.5,1,a|1_0,1,a|3000000000,1,a|1,1,a"b|1,1,"a"b|1,1,a\r'
_DEFLATED = _text(zlib.compress(b"abc" * 9))

RECORDS = [
    Record(
        "ReadFile",
        Sample(_round_trip, _BYTES),
        Bad(lambda tf, x: tf.io.read_file(x), np.array(b"no such file", object)),
        Bad(lambda tf, x: tf.io.read_file(x), _text(b"a", b"b")),
    ),
    Record("WriteFile", Sample(_round_trip, _BYTES), Bad(_round_trip, _text(b"a", b"b"))),
    Record("MatchingFiles", Sample(_count_matches, _BYTES)),
    Record(
        "SerializeTensor",
        Sample(lambda tf, x: tf.io.serialize_tensor(x), rand(2, 1), dtypes=PLAIN, order=0),
        Sample(lambda tf, x: tf.io.serialize_tensor(x), rand(), order=0),
    ),
    Record(
        "ParseTensor",
        Sample(_through_bytes, rand(2, 1), dtypes=PLAIN, order=0),
        Bad(lambda tf, x: tf.io.parse_tensor(tf.io.serialize_tensor(x), tf.int32), rand(2)),
        Bad(lambda tf, x: tf.io.parse_tensor(x, tf.int32), _BYTES),
    ),
    Record(
        "DecodeRaw",
        Sample(
            _raw_as,
            _text(b"0123456789abcdef", b"ABCDEFGHIJKLMNOP"),
            rand(),
            dtypes=[x for x in NUMBERS if x not in ("uint32", "uint64")],
            order=0,
        ),
        Sample(lambda tf, x: tf.io.decode_raw(x, tf.int16, little_endian=False), _text(b"\1\2")),
        Sample(lambda tf, x: tf.io.decode_raw(x, tf.uint8), _text(b"", b"")),
        Bad(lambda tf, x: tf.io.decode_raw(x, tf.int32), _text(b"abc")),
        Bad(lambda tf, x: tf.io.decode_raw(x, tf.uint8), _text(b"a", b"bc")),
    ),
    Record(
        "DecodePaddedRaw",
        Sample(lambda tf, x: tf.io.decode_raw(x, tf.int16, fixed_length=4), _text(b"a", b"abcde")),
        Bad(lambda tf, x: tf.io.decode_raw(x, tf.int16, fixed_length=3), _text(b"a")),
    ),
    Record(
        "EncodeBase64",
        Sample(lambda tf, x: tf.io.encode_base64(x), _text(b"", b"\xfb\xff", b"abc")),
        Sample(lambda tf, x: tf.io.encode_base64(x, pad=True), _text(b"a")),
    ),
    Record(
        "DecodeBase64",
        Sample(lambda tf, x: tf.io.decode_base64(x), _text(b"", b"-_8", b"YQ==", b"YWJj")),
        [Bad(lambda tf, x: tf.io.decode_base64(x), _text(x)) for x in (b"+/8=", b"Y", b"YQ\n")],
    ),
    Record(
        "DecodeCompressed",
        Sample(lambda tf, x: tf.io.decode_compressed(x, "ZLIB"), _DEFLATED),
        Bad(lambda tf, x: tf.io.decode_compressed(x, "GZIP"), _DEFLATED),
    ),
    Record(
        "DecodeCSV",
        Sample(_csv, _text(b"1,2.5,a b", b' -2 ,NA,"x,""\n"', b'"3",-inf,', b'+4,1e60,""')),
        Sample(
            lambda tf, x: tf.io.decode_csv(x, ["", ""], ";", False, select_cols=[0, 2]),
            np.array(b'"a;b;c";d', object),
        ),
        [Bad(_csv, _text(line)) for line in _BAD_LINES.split(b"|")],
    ),
    Record(
        "ParseExample",
        Sample(_parse, _EXAMPLES),
        Bad(lambda tf, x: _parse(tf, x, (3,)), _EXAMPLES),
    ),
    Record(
        "ParseExampleV2",
        Sample(_parse_v2, _EXAMPLES),
        Sample(_parse_v2, _EXAMPLES[0, ...]),
        Sample(_parse_v2, _EXAMPLES[:0]),
        Bad(_parse_v2, _text(b"garbage")),
    ),
]
