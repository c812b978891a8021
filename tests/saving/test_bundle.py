"""A checkpoint's files, whole and damaged."""

import pathlib

import numpy as np
import pytest

import keenflow as tf
from keenflow.formats import messages
from keenflow.formats.bundle import encoding, table
from keenflow.formats.bundle.reader import BundleReader, region_of
from keenflow.formats.bundle.writer import write_bundle
from keenflow.formats.model_messages import models

DATA = ".data-00000-of-00001"
NUMBERS = np.arange(6, dtype="f").reshape(2, 3)


@pytest.fixture
def prefix(tmp_path):
    strings = np.array([b"ab", b"", b"c" * 130], object)
    write_bundle(f"{tmp_path}/c", [("n", NUMBERS, tf.float32), ("s", strings, tf.string)])
    return f"{tmp_path}/c"


def read_all(prefix):
    reader = tf.train.load_checkpoint(prefix)
    return {name: reader.get_tensor(name).tolist() for name in reader.get_variable_to_shape_map()}


def edit_index(prefix, edit):
    index = pathlib.Path(f"{prefix}.index")
    entries = table.read_table(index.read_bytes())
    edit(entries)
    index.write_bytes(table.write_table(entries))


def entry(shape, **fields):
    described = {"dtype": 1, "shape": {"dim": [{"size": size} for size in shape]}}
    return messages.serialize(models.BundleEntryProto(**described | fields))


@pytest.mark.parametrize("suffix", [".index", DATA])
def test_no_changed_or_missing_byte_changes_a_value(prefix, suffix):
    path, whole = pathlib.Path(prefix + suffix), read_all(prefix)
    data, refusals = path.read_bytes(), 0
    for place, byte in enumerate(data):
        for changed in (data[:place], data[:place] + bytes([byte ^ 0x41]) + data[place + 1 :]):
            path.write_bytes(changed)
            try:
                assert read_all(prefix) == whole
            except tf.errors.DataLossError as error:
                assert str(path) in str(error)
                refusals += 1
    # An index has about fifty bytes that nothing reads.
    assert refusals >= 2 * len(data) - (60 if suffix == ".index" else 0)


@pytest.mark.parametrize("suffix", [".index", DATA])
def test_a_missing_file_is_named_at_once(prefix, suffix):
    pathlib.Path(prefix + suffix).unlink()
    with pytest.raises(tf.errors.NotFoundError, match=f"c{suffix}"):
        tf.train.load_checkpoint(prefix)


@pytest.mark.parametrize("suffix", [".index", DATA, ".weights"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n" + b"x" * 900, "Git LFS"),
        (b"\x89HDF\r\n\x1a\n", r"\.h5"),
        (b"PK\x03\x04", r"\.keras"),
        (b"\x1c\0\0\0TFL3", "Lite"),
    ],
    ids=["lfs", "h5", "keras", "tflite"],
)
def test_another_format_is_named(prefix, suffix, content, cause):
    pathlib.Path(prefix + suffix).write_bytes(content)
    with pytest.raises(tf.errors.DataLossError, match=f"c{suffix}: .*{cause}"):
        tf.train.Checkpoint().restore(prefix + suffix if suffix == ".weights" else prefix)


LIES = {
    "huge": (b"n", entry([2**50], size=2**52, offset=999), "cut off"),
    "wrong size": (b"n", entry([2**50], size=24), "has 24 bytes"),
    "huge strings": (b"n", entry([2**50], dtype=7, size=24), "has 24 bytes"),
    "negative offset": (b"n", entry([6], size=24, offset=-8), "overlap"),
    "shared bytes": (b"twin", entry([6], size=24), "overlap"),
    "no such shard": (b"n", entry([6], size=24, shard_id=1), "shard 1 of 1"),
    "unknown shape": (b"n", entry([-1], size=24), "unknown"),
    "no slices": (b"n", entry([2**50], slices=[{"extent": [{}]}]), "missing"),
    "big-endian": (b"", b"\x08\x01\x10\x01", "big-endian"),
    "newer": (b"", b"\x08\x01\x1a\x04\x08\x02\x10\x02", "newer"),
}


@pytest.mark.parametrize(("key", "value", "cause"), LIES.values(), ids=LIES)
def test_an_index_that_lies(prefix, key, value, cause):
    edit_index(prefix, lambda entries: entries.update({key: value}))
    with pytest.raises(tf.errors.DataLossError, match=cause):
        read_all(prefix)


@pytest.mark.parametrize(("second", "cause"), [(1, None), (0, "do not cover")])
def test_slices_are_joined(second, cause, tmp_path):
    prefix = f"{tmp_path}/c"
    write_bundle(prefix, [(f"{row}", NUMBERS[row : row + 1], tf.float32) for row in (0, 1)])

    def slice_up(entries):
        slices = [{"extent": [{"start": row, "length": 1}, {}]} for row in (0, second)]
        entries[b"w"] = entry([2, 3], slices=slices)
        for row in (0, 1):
            entries[encoding.slice_key(b"w", [(row, 1), (0, -1)])] = entries.pop(b"%d" % row)

    edit_index(prefix, slice_up)
    if cause is None:
        assert read_all(prefix) == {"w": NUMBERS.tolist()}
    else:
        with pytest.raises(tf.errors.DataLossError, match=cause):
            BundleReader(prefix).read("w")


def test_a_stored_slice_is_read_without_the_others(tmp_path):
    prefix = f"{tmp_path}/c"
    write_bundle(prefix, [("row", NUMBERS[1:], tf.float32), ("whole", NUMBERS, tf.float32)])

    def slice_up(entries):
        slices = [{"extent": [{"start": row, "length": 1}, {}]} for row in (0, 1)]
        entries[b"w"] = entry([2, 3], slices=slices)
        entries[encoding.slice_key(b"w", [(1, 1), (0, -1)])] = entries.pop(b"row")

    edit_index(prefix, slice_up)
    reader = BundleReader(prefix)
    assert reader.read("w", region_of("2 3 1,1:-")).tolist() == [[3, 4, 5]]
    column = reader.read("whole", region_of("2 3 -:2,1"))
    assert column.tolist() == [[2], [5]]
    assert column.base is None


def test_a_slices_key_is_the_one_that_tensorflow_wrote():
    found = encoding.slice_key(b"p", [(130, 70), (0, -1)])
    assert found == b"\x00p\x00\x01\x01\x02\xc0\x82\xc0F\x80\x7f"


SNAPPY = {
    b"\x07\x08xab\x01\x02": b"xababab",
    b"\x05\x00z\x0e\x01\x00": b"zzzzz",
    b"\x04\x04ab\x07\x02\x00\x00\x00": b"abab",
    b"\x3d\xf0\x3c" + b"y" * 61: b"y" * 61,
}


def test_snappy_has_literals_and_three_kinds_of_copy():
    assert {packed: encoding.unsnappy(packed) for packed in SNAPPY} == SNAPPY


@pytest.mark.parametrize("packed", [b"\x04\x01\x01", b"\x03\x08a", b"\xff\xff\xff\x7f\x00a", b""])
def test_bad_snappy(packed):
    with pytest.raises(ValueError, match=r"block|number"):
        encoding.unsnappy(packed)
