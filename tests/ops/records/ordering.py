import numpy as np

from tests.ops.records.gathering import FOUND_EARLY
from tests.ops.samples import Bad, Differs, Record, Sample, rand, raw

REPEATS = [3, 1, 3, 0, 1, 3]
MATRIX = [[1, 2, 1], [0, 5, 0], [1, 2, 1]]
COUNTED = np.int32([[1, 4, 1], [0, 2, 2]])
KEYS = ("int32", "float32", "int64", "uint8")


def top(k, **options):
    return lambda tf, x: tf.math.top_k(x, k, **options)


def bound(op, side):
    def search(tf, ordered, values):
        return tf.searchsorted(ordered, values, side)

    return Record(
        op,
        Sample(search, [0, 1, 1, 4], [1, 5, 0, 2], dtypes=KEYS, order=0),
        Sample(search, [[0, 1, 1], [2, 3, 4], [0, 0, 0]], [[1, 9], [0, 3], [0, 1]], order=0),
        Sample(search, [0, 1], [np.nan, np.inf], order=0),
        Bad(search, [[0, 1], [2, 3]], [[1]], differs=FOUND_EARLY),
    )


def distinct(op, name):
    def find(tf, x):
        return getattr(tf, name)(x)

    def along(axes):
        return lambda tf, x: raw(tf, f"{op}V2", x=x, axis=np.int32(axes), out_idx=tf.int64)

    return [
        Record(
            op,
            Sample(find, REPEATS, dtypes=KEYS, order=0),
            Sample(find, rand(7), dtypes=("string", "bool")),
            Sample(find, [np.nan, 0.0, np.nan, -0.0], order=0),
            Sample(find, np.int64([2**62, -(2**62), 2**62])),
            Sample(find, np.int32([])),
            Bad(find, MATRIX, differs=None if op == "Unique" else FOUND_EARLY),
        ),
        Record(
            f"{op}V2",
            [Sample(along(axes), MATRIX, dtypes="int32") for axes in ([0], [-1])],
            Sample(along([]), REPEATS, order=0),
            Bad(along([2]), MATRIX),
            Bad(along([0, 1]), MATRIX),
        ),
    ]


def difference(tf, x, y):
    return raw(tf, "ListDiff", x=x, y=y)


def bincount(**options):
    return lambda tf, x, weights=None: tf.math.bincount(x, weights, **options)


def old_bincount(tf, x, weights):
    return raw(tf, "Bincount", arr=x, size=3, weights=weights)


RECORDS = [
    Record(
        "TopKV2",
        Sample(top(2), rand(2, 5), dtypes=("float32", "float16", "int64", "uint8")),
        Sample(top(4, index_type="int64"), REPEATS, order=0),
        Sample(top(0), rand(2, 3), order=0),
        Sample(lambda tf, x: tf.sort(x, 0), rand(4, 2), dtypes=("float32", "int32", "uint8")),
        Sample(lambda tf, x: tf.sort(x, direction="DESCENDING"), rand(2, 4)),
        Sample(lambda tf, x: tf.argsort(x), REPEATS, dtypes=KEYS),
        Sample(lambda tf, x: tf.argsort(x, -2, "DESCENDING"), MATRIX),
        Bad(top(4), rand(3)),
        Bad(top(-1), rand(3)),
        Bad(top(1), rand()),
        Bad(lambda tf, x: tf.sort(x, direction="UP"), rand(3)),
    ),
    Record(
        "TopK",
        Sample(
            lambda tf, x: raw(tf, "TopK", input=x, k=2),
            rand(2, 3),
            differs=Differs("TensorFlow has lost the kernel.", instead=top(2)),
        ),
    ),
    bound("LowerBound", "left"),
    bound("UpperBound", "right"),
    *distinct("Unique", "unique"),
    *distinct("UniqueWithCounts", "unique_with_counts"),
    Record(
        "ListDiff",
        Sample(difference, REPEATS, [1, 7], dtypes=("int32", "float32"), order=0),
        Sample(difference, rand(6), rand(2), dtypes="string"),
        Bad(difference, MATRIX, [1]),
    ),
    Record(
        "DenseBincount",
        Sample(bincount(), COUNTED),
        Sample(bincount(minlength=7, dtype="float32"), np.int64([3, 3])),
        Sample(bincount(maxlength=3), COUNTED, rand(2, 3), dtypes=("float32", "int64"), order=0),
        Sample(bincount(axis=-1), COUNTED, rand(2, 3), order=0),
        Sample(bincount(axis=-1, binary_output=True, maxlength=3), COUNTED),
        Sample(bincount(), np.int32([])),
        Bad(bincount(), np.int32([1, -1])),
        Bad(bincount(), np.int32([1, 1]), rand(3), differs=FOUND_EARLY),
        Bad(bincount(axis=1), COUNTED),
    ),
    Record(
        "Bincount",
        Sample(old_bincount, COUNTED, rand(2, 3), order=0),
        Sample(old_bincount, COUNTED, np.int32([])),
        Bad(old_bincount, np.int32([-1]), rand(1)),
    ),
]
