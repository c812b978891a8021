"""The ops of lookup tables. Each sample has a table of its own name, and can be run again."""

from importlib import resources

import numpy as np

from tests.ops.samples import Bad, Differs, Record, Sample, raw

KEYS, VALUES = np.array([b"red", b"a\0", b"blue"], object), np.int64([4, 5, 6])


def table(tf, maker, version, name):
    return raw(tf, maker + version, shared_name=name, key_dtype=tf.string, value_dtype=tf.int64)


def found(tf, version, handle, keys):
    default = tf.constant(-1, tf.int64)
    return [
        raw(tf, "LookupTableFind" + version, table_handle=handle, keys=keys, default_value=default),
        raw(tf, "LookupTableSize" + version, table_handle=handle),
    ]


def static(version, name="static"):
    def run(tf, keys, values):
        handle = table(tf, "HashTable", version, name)
        raw(tf, "InitializeTable" + version, table_handle=handle, keys=keys[:2], values=values[:2])
        return found(tf, version, table(tf, "HashTable", version, name), keys[None])

    return run


def mutable(version):
    def run(tf, keys, values):
        handle = {"table_handle": table(tf, "MutableHashTable", version, "mutable")}
        raw(tf, "LookupTableImport" + version, **handle, keys=keys[:1], values=values[:1])
        raw(tf, "LookupTableInsert" + version, **handle, keys=keys[:2], values=values[1:])
        return found(tf, version, *handle.values(), keys)

    return run


def exported(version):
    def run(tf, keys, values):
        handle = {"table_handle": table(tf, "HashTable", version, "exported")}
        raw(tf, "InitializeTable" + version, **handle, keys=KEYS[:1], values=VALUES[:1])
        return raw(tf, "LookupTableExport" + version, **handle, Tkeys=tf.string, Tvalues=tf.int64)

    return run


def from_file(version, name="file", **attrs):
    def run(tf, keys, values):
        handle = table(tf, "HashTable", version, name)
        path = str(resources.files("tests") / "ops/records/vocabulary.txt")
        options = {"key_index": 0, "value_index": 1, **attrs}
        raw(
            tf,
            "InitializeTableFromTextFile" + version,
            table_handle=handle,
            filename=path,
            **options,
        )
        return found(tf, version, handle, keys)

    return run


def removed(tf, keys, values):
    handle = table(tf, "MutableHashTable", "V2", "removed")
    raw(tf, "LookupTableInsertV2", table_handle=handle, keys=keys, values=values)
    raw(tf, "LookupTableRemoveV2", table_handle=handle, keys=keys[1:])
    return found(tf, "V2", handle, keys)


def both(name, program, *more):
    older = Differs("TensorFlow runs version 1 only in a graph.", instead=program("V2"))
    return [
        Record(name, Sample(program(""), KEYS, VALUES, differs=older)),
        Record(f"{name}V2", Sample(program("V2"), KEYS, VALUES), *more),
    ]


RECORDS = [
    *both("HashTable", static),
    *both("InitializeTable", static, Bad(static("V2", "twice"), KEYS[[0, 0]], VALUES)),
    *both(
        "LookupTableFind",
        static,
        Bad(lambda tf, keys: found(tf, "V2", table(tf, "HashTable", "V2", "unfilled"), keys), KEYS),
    ),
    *both("LookupTableSize", static),
    *both("MutableHashTable", mutable),
    *both("LookupTableImport", mutable),
    *both("LookupTableInsert", mutable),
    *both("LookupTableExport", exported),
    *both(
        "InitializeTableFromTextFile",
        from_file,
        Sample(from_file("V2", "numbered", value_index=-1, vocab_size=2, offset=3), KEYS, VALUES),
        Bad(from_file("V2", "short", vocab_size=4), KEYS, VALUES),
        Bad(from_file("V2", "narrow", value_index=2), KEYS, VALUES),
    ),
    Record("LookupTableRemoveV2", Sample(removed, KEYS, VALUES)),
]
