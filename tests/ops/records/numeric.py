"""Rounding, bits, counts and other small numerical ops."""

from math import inf, nan

import numpy as np

from tests.ops.samples import (
    COMPLEX,
    FLOATS,
    INDICES,
    INTEGERS,
    Bad,
    Differs,
    Record,
    Sample,
    binary,
    limits,
    rand,
    raw,
    unary,
)

WIDE = FLOATS[:2]


def by_name(op):
    return lambda tf, x, y: raw(tf, op, x=x, y=y)


def division(op, dtypes, order, *more):
    function = by_name(op)
    return binary(
        op,
        function,
        dtypes,
        Sample(function, [7, -7, 7, -7, 6], [2, 2, -2, -2, -3], dtypes=WIDE + INDICES, order=0),
        Bad(function, [1, 2], [1, 0], dtypes=INDICES),
        *more,
        low=1,
        order=order,
    )


def remainder(op):
    by_floor = Differs("It has a gradient.", instead=lambda tf, x, y: tf.math.floormod(x, y))
    positive = Sample(by_name(op), rand(3, low=2, high=9), rand(3, low=1), differs=by_floor)
    return division(op, WIDE + INDICES, 0, positive)


def shift(op):
    distances = [0, 1, 3, 7, 8, 31, 63, 100]
    function = by_name(op)
    return binary(
        op,
        function,
        INTEGERS,
        [Sample(function, limits(dtype)[:, None], distances, dtypes=dtype) for dtype in INTEGERS],
        Bad(function, [1], [1]),
    )


def bitcast(*dtypes):
    return lambda tf, x: [tf.bitcast(x, dtype) for dtype in dtypes]


def bucketize(*boundaries):
    return lambda tf, x: raw(tf, "Bucketize", input=x, boundaries=list(boundaries))


def histogram(value_range, nbins, **options):
    return lambda tf, x: tf.histogram_fixed_width(x, value_range, nbins, **options)


def norm(*arguments):
    return lambda tf, x: tf.math.reduce_euclidean_norm(x, *arguments)


def clip(tf, t, low, high):
    return raw(tf, "ClipByValue", t=t, clip_value_min=low, clip_value_max=high)


def cross(tf, a, b):
    return tf.linalg.cross(a, b)


def count_bits(tf, x):
    return raw(tf, "PopulationCount", x=x)


def nextafter(tf, x, y):
    return tf.math.nextafter(x, y)


RECORDS = [
    division("TruncateDiv", WIDE + INTEGERS, 1),
    division("Div", WIDE + COMPLEX + INDICES, 2),
    remainder("TruncateMod"),
    remainder("Mod"),
    unary("Rint", lambda tf, x: tf.math.rint(x), WIDE, edges=(nan, inf, -0.5, 0.5, 1.5, 2.5)),
    binary(
        "NextAfter",
        nextafter,
        WIDE,
        Sample(nextafter, [1, 1, -2, inf], [2, 0, 0, 0], dtypes=WIDE, order=0, exact=True),
        edges=(nan, inf, -1.0, 0.5),
    ),
    shift("LeftShift"),
    shift("RightShift"),
    unary(
        "PopulationCount", count_bits, INTEGERS, [Sample(count_bits, limits(x)) for x in INDICES]
    ),
    Record(
        "Bitcast",
        Sample(bitcast("int32", "uint8", "int64"), rand(3, 2), order=0, exact=True),
        Sample(bitcast("int16", "float64"), rand(), dtypes="int64", order=0),
        Sample(bitcast("uint64"), [-0.0, inf, 1.5], dtypes="float64", order=0),
        Sample(bitcast("float32"), [0, 2**30, -(2**30)], dtypes="int32", order=0, exact=True),
        Sample(bitcast("float32"), rand(2), dtypes="complex64", order=0, exact=True),
        Sample(lambda tf, x: tf.bitcast(tf.transpose(x), "int16"), rand(2, 3), dtypes="int8"),
        Sample(bitcast("uint8"), rand(0, 2), order=0),
        Bad(bitcast("float64"), rand(3)),
        Bad(bitcast("int8"), rand(3), dtypes="bool"),
    ),
    Record(
        "Bucketize",
        Sample(bucketize(-1, 0.1, 0.1, 1), rand(2, 3), dtypes=WIDE + INDICES, order=0),
        Sample(bucketize(0.1, 1), [nan, inf, -inf, 0.1, 1], dtypes=WIDE, order=0),
        Sample(bucketize(), rand(), order=0),
        Bad(bucketize(1, 0), rand(2)),
    ),
    Record(
        "HistogramFixedWidth",
        Sample(histogram([-1, 2], 4), rand(4, 5), dtypes=WIDE + INDICES, order=0),
        Sample(histogram([0, 2], 2, dtype="int64"), [inf, -inf, 0, 1, 2], order=0),
        Sample(histogram([0, 2], 2), rand(0), order=0),
        Bad(histogram([0, 2], 2), [nan]),
        Bad(histogram([2, 0], 2), [1]),
        Bad(histogram([0, 1, 2], 2), [1]),
        Bad(histogram([0, 2], 0), [1]),
    ),
    Record(
        "EuclideanNorm",
        Sample(norm(1), rand(2, 3), dtypes=FLOATS + INDICES),
        Sample(norm(), rand(2, 3), dtypes=COMPLEX, order=0),
        Sample(norm([0, -1], True), rand(2, 3, 2)),
        Sample(norm([]), rand(3), order=0),
        Sample(norm(0), rand(0, 2), order=0),
        Bad(norm(2), rand(2, 3)),
    ),
    Record(
        "ClipByValue",
        Sample(clip, rand(2, 3), -1, 1, dtypes=WIDE + INDICES),
        Sample(clip, rand(6), rand(6, high=0), rand(6, low=0)),
        Bad(clip, rand(3), rand(2), 1, traced=False),
    ),
    Record(
        "ApproximateEqual",
        Sample(
            by_name("ApproximateEqual"), [1, 1, nan], [1.000001, 1.1, nan], dtypes=WIDE, order=0
        ),
        Sample(lambda tf, x: raw(tf, "ApproximateEqual", x=x, y=-x, tolerance=1), [0.4, 0.5, 0.6]),
        Bad(by_name("ApproximateEqual"), rand(2), rand(1)),
    ),
    Record(
        "Cross",
        Sample(cross, rand(2, 3), rand(2, 3), dtypes=WIDE + INDICES),
        Sample(cross, rand(3), rand(3)),
        Sample(cross, rand(0, 3), rand(0, 3)),
        Bad(cross, rand(2), rand(2)),
        Bad(cross, rand(2, 3), rand(3)),
        Bad(cross, rand(), rand()),
    ),
    Record(
        "SobolSample",
        Sample(lambda tf, n: tf.math.sobol_sample(4, n), np.int32(6), exact=True),
        Sample(lambda tf: tf.math.sobol_sample(40, 3, 1000, "float64"), exact=True),
        Bad(lambda tf: tf.math.sobol_sample(0, 3)),
        Bad(lambda tf: tf.math.sobol_sample(2, 3, -1)),
    ),
]
