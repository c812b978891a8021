from math import inf, nan

import numpy as np

from tests.ops.samples import (
    FLOATS,
    INDICES,
    NUMBERS,
    PLAIN,
    Bad,
    Differs,
    Record,
    Sample,
    rand,
    raw,
)

FOUND_EARLY = Differs("The trace can tell already.", traced="ValueError")


def _range(tf, start, limit, delta):
    return tf.range(start, limit, delta)


def _one_hot(tf, indices, on, off):
    return tf.one_hot(indices, 3, on, off)


RECORDS = [
    Record(
        "Fill",
        Sample(lambda tf, x: tf.fill([2, 3], x), rand(), dtypes=PLAIN),
        Sample(lambda tf, dims, x: tf.fill(dims, x), np.int64([2, 0, 3]), rand()),
        Sample(lambda tf, dims, x: tf.fill(dims, x), np.int32([]), rand()),
        Sample(lambda tf, x: tf.fill([3], x), -0.0, exact=True),
        Sample(lambda tf, x: tf.fill([tf.shape(x)[0], 4], 1.5), rand(3, 2), order=0),
        Sample(lambda tf, x: tf.zeros(tf.shape(x), x.dtype), rand(3, 2), dtypes=PLAIN, order=0),
        Sample(lambda tf, x: tf.ones([tf.size(x), 2], x.dtype), rand(3), dtypes=NUMBERS, order=0),
        Sample(lambda tf, n: tf.zeros(n), np.int32(3)),
        Bad(lambda tf, x: tf.fill([2, -1], x), rand()),
        Bad(lambda tf, dims: tf.zeros(dims), np.int32([2, -1])),
        Bad(lambda tf, x: tf.fill([2], x), rand(2)),
        Bad(lambda tf, x: tf.fill([[2]], x), rand()),
        Bad(lambda tf, x: tf.fill([2.0], x), rand()),
        Bad(lambda tf, x: tf.fill([2**20, 2**20], x), rand(), traced=False),
        Bad(lambda tf, x: tf.fill([2**30, 2**30, 2**30], x), rand(), traced=False),
    ),
    Record(
        "ZerosLike",
        Sample(lambda tf, x: tf.zeros_like(x), rand(2, 3), dtypes=PLAIN),
        Sample(lambda tf, x: tf.zeros_like(x), rand()),
        Sample(lambda tf, x: tf.zeros_like(x), rand(0, 2)),
        Sample(lambda tf, x: tf.zeros_like(x), [nan, inf, -1], exact=True),
        Sample(lambda tf, x: [tf.zeros_like(x), tf.zeros_like(x, tf.int64)], rand(2, 3)),
    ),
    Record(
        "OnesLike",
        Sample(lambda tf, x: tf.ones_like(x), rand(2, 3), dtypes=(*NUMBERS, "bool")),
        Sample(lambda tf, x: tf.ones_like(x), rand()),
        Sample(lambda tf, x: tf.ones_like(x), rand(0, 2)),
        Sample(lambda tf, x: [tf.ones_like(x), tf.ones_like(x, tf.bool)], rand(2, 3)),
        Bad(lambda tf, x: tf.ones_like(x), rand(2), dtypes="string", traced=False),
    ),
    Record(
        "Shape",
        Sample(lambda tf, x: [raw(tf, "Shape", input=x), tf.shape(x)], rand(2, 3), dtypes=PLAIN),
        Sample(lambda tf, x: [raw(tf, "Shape", input=x), tf.shape(x, tf.int64)], rand(2, 0)),
        Sample(lambda tf, x: raw(tf, "Shape", input=x, out_type=tf.int64), rand()),
        Bad(lambda tf, x: tf.shape(x, tf.float32), rand(2), traced=False),
        Bad(lambda tf: tf.shape(tf.zeros([0, 2**40])), traced=False),
    ),
    Record(
        "Size",
        Sample(lambda tf, x: [raw(tf, "Size", input=x), tf.size(x)], rand(2, 3), dtypes=PLAIN),
        Sample(lambda tf, x: [raw(tf, "Size", input=x), tf.size(x, tf.int64)], rand(2, 0)),
        Sample(lambda tf, x: raw(tf, "Size", input=x, out_type=tf.int64), rand()),
    ),
    Record(
        "Rank",
        Sample(lambda tf, x: [raw(tf, "Rank", input=x), tf.rank(x)], rand(2, 3), dtypes=PLAIN),
        Sample(lambda tf, x: [raw(tf, "Rank", input=x), tf.rank(x)], rand()),
    ),
    Record(
        "Range",
        Sample(_range, 1, 8, 2, dtypes=INDICES + FLOATS, order=0, exact=True),
        Sample(_range, 7, -3, -3, dtypes=INDICES + FLOATS, order=0, exact=True),
        Sample(_range, 2, 2, 1, dtypes=("int32", "float32"), order=0),
        Sample(_range, 0.1, 2, 0.1, dtypes=FLOATS, order=0, exact=True),
        Sample(_range, 1, 1.3, 0.1, dtypes=FLOATS, order=0, exact=True),
        Sample(_range, -(2**31), 2**31 - 1, 2**30, dtypes="int32"),
        Sample(
            lambda tf: [
                tf.range(4),
                tf.range(3.0),
                tf.range(1, 3, 0.5),
                tf.range(2**33, 0, -(2**32)),
            ]
        ),
        Sample(lambda tf, n: [tf.range(n), tf.range(n, dtype=tf.float64)], np.int64(3)),
        Sample(lambda tf, x: tf.range(tf.shape(x)[0]), rand(5, 2)),
        Sample(lambda tf, x: tf.range(tf.shape(x)[0], -1, -2), rand(5, 2)),
        Bad(_range, 0, 3, 0, dtypes=("int32", "float32")),
        Bad(_range, 3, 1, 1, dtypes=("int32", "float32")),
        Bad(_range, 0, 3, -1, dtypes="int32"),
        Bad(_range, 0, nan, 1),
        Bad(_range, 0, inf, 1),
        Bad(_range, 0, [3, 4], 1, dtypes="int32"),
        Bad(lambda tf: tf.range(3, 1)),
        Bad(lambda tf: tf.range(3, dtype=tf.uint8)),
        Bad(lambda tf: tf.range(3.5, dtype=tf.int32)),
        Bad(lambda tf: tf.range(2**40), traced=False),
    ),
    Record(
        "OneHot",
        Sample(_one_hot, np.int32([0, 2, -1, 3]), rand(), rand(), dtypes=PLAIN[:11]),
        Sample(_one_hot, np.int64([[0, 2], [1, 2**40]]), True, False, dtypes="bool"),
        Sample(_one_hot, np.uint8([1, 255]), b"on", b"off", dtypes="string"),
        Sample(_one_hot, np.int32([1, 2]), nan, -0.0, exact=True),
        Sample(
            lambda tf, i: tf.one_hot(i, 3), [[0, 2, -1], [3, 2**31 - 1, -(2**31)]], dtypes=INDICES
        ),
        Sample(lambda tf, i: [tf.one_hot(i, 2), tf.one_hot(i[0], 2)], np.uint8([1, 255])),
        Sample(lambda tf, i: tf.one_hot(i, 130), np.int8([-127, 127])),
        Sample(
            lambda tf, i: [tf.one_hot(i, 4, axis=a) for a in (0, 1, 2)], np.int32([[0, 3, 1]] * 2)
        ),
        Sample(lambda tf, i, n: tf.one_hot(i, n, dtype=tf.int64), np.int32(1), np.int32(3)),
        Sample(lambda tf, i: [tf.one_hot(i, 0), tf.one_hot(i[:0], 2)], np.int32([1])),
        Sample(lambda tf, i: tf.one_hot(i, 2, 5, dtype=tf.float64), np.int32([1])),
        Bad(lambda tf, i: tf.one_hot(i, -1), np.int32([0])),
        Bad(lambda tf, i: tf.one_hot(i, [2]), np.int32([0])),
        Bad(lambda tf, i: tf.one_hot(i, 2, axis=2), np.int32([0]), differs=FOUND_EARLY),
        Bad(lambda tf, i: tf.one_hot(i, 2, axis=-2), np.int32([0])),
        Bad(lambda tf, i: tf.one_hot(i, 2, [1, 2]), np.int32([0]), differs=FOUND_EARLY),
        Bad(lambda tf, i: tf.one_hot(i, 2, 1, 0.0), np.int32([0])),
        Bad(lambda tf, i: tf.one_hot(i, 2, dtype=tf.bool), np.int32([0])),
        Bad(lambda tf, i: tf.one_hot(i, 2), rand(2)),
        Bad(lambda tf, i: tf.one_hot(i, 2**31 - 1), np.zeros(200, np.int32), traced=False),
    ),
]
