"""Files, the datasets that read them, and `Example`s."""

import gzip
import os
import zlib

from tests.data.probes._seeing import each, in_folder, plain, steps
from tests.probing import Raises, attempt, differs


def _file(folder, name, data):
    (folder / name).write_bytes(data)
    return str(folder / name)


def _records(tf, path, records, options=None):
    with tf.io.TFRecordWriter(str(path), options) as writer:
        for record in records:
            writer.write(record)
    return path.read_bytes()


@in_folder
def text_lines(tf, folder):
    lines = tf.data.TextLineDataset
    a = _file(folder, "a", b"\xef\xbb\xbfone\r\n\nt\rwo\n\xff\x00 \nlast")
    b = _file(folder, "b", b"x\ny\n\r")
    joined = _file(folder, "c", gzip.compress(b"1\n") + gzip.compress(b"2\n"))
    return each(
        tf,
        both=lambda: lines([a, _file(folder, "empty", b""), b]),
        turns=lambda: lines([a, b], num_parallel_reads=2),
        of_dataset=lambda: lines(tf.data.Dataset.from_tensors(b)),
        path=lambda: lines(folder / "b"),
        gzip=lambda: lines(joined, "GZIP"),
        zlib=lambda: lines(_file(folder, "z", zlib.compress(b"1\n2")), "ZLIB"),
    ), [attempt(list, x) for x in (lines(a + "?"), lines(a, "GZIP"))]


@differs("A file that ends in a header is damaged.", {"head": Raises("DataLossError")})
@in_folder
def records(tf, folder):
    given = [b"", b"\x00\xff", "é"]
    data = _records(tf, folder / "r", given)
    found = {"bytes": data}
    for kind, inflate in (("GZIP", gzip.decompress), ("ZLIB", zlib.decompress)):
        options = tf.io.TFRecordOptions(kind, compression_level=1)
        packed = _records(tf, folder / kind, given, options)
        found[kind] = inflate(packed), list(tf.data.TFRecordDataset(str(folder / kind), kind))
    for name, bad in {
        "cut": data[:-1],
        "head": data[:20],
        "flip": data[:-5] + b"x" + data[-4:],
    }.items():
        found[name] = attempt(list, tf.data.TFRecordDataset(_file(folder, name, bad)))
    found["unknown"] = attempt(tf.io.TFRecordOptions, "LZ4")
    found["no folder"] = attempt(tf.io.TFRecordWriter, str(folder / "no" / "r"))
    return found


@in_folder
def fixed_records(tf, folder):
    read, data = tf.data.FixedLengthRecordDataset, b"HaabbccFFF"
    path, packed = _file(folder, "a", data), _file(folder, "z", gzip.compress(data))
    return [
        attempt(list, x)
        for x in (read(path, 2, 1, 3), read(packed, 2, 1, 3, None, "GZIP"), read(path, 3))
    ]


@in_folder
def csv_files(tf, folder):
    read = tf.data.experimental.CsvDataset
    path = _file(folder, "a", b'n,w,x\r\n1,"a,""\nb",\r2,NA,1e3\nbad,c,1\n3,d,2')
    return [
        steps(tf, x)
        for x in (
            read(path, [tf.int32, "none", 0.5], header=True, na_value="NA"),
            read(path, [""], select_cols=[1]),
            read(path, ["", ""], exclude_cols=[1]),
        )
    ]


@in_folder
def listing(tf, folder):
    for name in ("b.txt", "a.txt", ".c.txt", "d.csv", "e.txt"):
        _file(folder, name, b"")

    def names(pattern, **options):
        found = tf.data.Dataset.list_files(str(folder / pattern), **options)
        return [os.path.basename(x) for x in found.as_numpy_iterator()], len(found)

    tf.random.set_seed(None)
    return (
        [names(x, shuffle=False) for x in ("*.txt", "[^a-b].???", "a\\.txt")],
        names("*", seed=3),
        attempt(names, "*.png"),
    )


@in_folder
def cache_files(tf, folder):
    def dataset(first):
        return tf.data.Dataset.range(first, 3).map(lambda x: (x, ["a"])).cache(str(folder / "c"))

    return steps(tf, dataset(0)), steps(tf, dataset(2))


@in_folder
def gfile(tf, folder):
    g, a, b = tf.io.gfile, str(folder / "d" / "e" / "a"), str(folder / "d" / "b")
    found = [attempt(g.mkdir, str(folder / "d" / "e")), g.makedirs(str(folder / "d" / "e"))]
    with g.GFile(a, "w") as file:
        found += [file.write("é\r\n"), file.write(b"two\n"), attempt(file.read)]
    with g.GFile(a, "ab") as file:
        file.write("3")
    with g.GFile(a) as file:
        found += [file.readline(), file.tell(), file.read(2), file.seek(0), list(file), file.size()]
        found.append(attempt(file.write, "x"))
    found += [g.GFile(a, "rb").read(), attempt(g.GFile, a, "x"), attempt(g.GFile(b).read)]
    found += [g.copy(a, b), attempt(g.copy, a, b), attempt(g.rename, a, b), g.stat(b).length]
    found += [[(len(top) - len(str(folder)), *rest) for top, *rest in g.walk(str(folder))]]
    found += [sorted(g.listdir(str(folder / "d"))), attempt(g.listdir, a), g.glob(a + "*") == [a]]
    found += [g.rename(a, b, True), g.exists(a), g.isdir(b), attempt(g.remove, a), g.remove(b)]
    found += [g.rmtree(str(folder / "d")), attempt(g.rmtree, a), attempt(g.stat, a)]
    return found, g.join("a", "b"), os.listdir(folder)


def _example(tf, **features):
    kinds = {int: "Int64List", float: "FloatList", bytes: "BytesList"}

    def feature(values):
        kind = kinds[type(values[0])]
        return tf.train.Feature(
            **{kind.lower().replace("list", "_list"): getattr(tf.train, kind)(value=values)}
        )

    features = {name: feature(values) for name, values in features.items()}
    return tf.train.Example(features=tf.train.Features(feature=features))


def examples(tf):
    io = tf.io
    first = _example(tf, n=[1, -2], x=[0.5], s=[b"a", b"\0"]).SerializeToString(deterministic=True)
    second = _example(tf, n=[3, 4], s=[b"c"]).SerializeToString()
    wanted = {
        "n": io.FixedLenFeature([2, 1], tf.int64),
        "x": io.FixedLenFeature([], tf.float32, -1.0),
        "s": io.VarLenFeature(tf.string),
        "absent": io.VarLenFeature(tf.int64),
    }
    sequence = {"s": io.FixedLenSequenceFeature([], tf.string, True, "-")}
    dataset = tf.data.Dataset.from_tensor_slices([first, second])
    found = {
        "bytes": first,
        "batch": plain(tf, io.parse_example([first, second], wanted)),
        "single": plain(tf, io.parse_single_example(second, wanted)),
        "padded": io.parse_example([first, second, b""], sequence),
        **each(
            tf, mapped=lambda: dataset.map(lambda x: io.parse_single_example(x, wanted)).batch(2)
        ),
    }
    for name, feature in {
        "missing": {"z": io.FixedLenFeature([], tf.int64)},
        "count": {"n": io.FixedLenFeature([3], tf.int64)},
        "kind": {"n": io.VarLenFeature(tf.float32)},
        "not allowed": {"n": io.FixedLenSequenceFeature([], tf.int64)},
        "unknown size": {"n": io.FixedLenFeature([None], tf.int64)},
        "nothing": {},
    }.items():
        found[name] = attempt(io.parse_example, [first], feature)
    found["garbage"] = attempt(io.parse_single_example, b"\x0a\x7fabc", wanted)
    return found
