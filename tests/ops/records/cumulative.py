from math import inf

import numpy as np

from tests.ops.samples import COMPLEX, FLOATS, INDICES, NUMBERS, Bad, Differs, Record, Sample, rand


def scan(op, name, dtypes, *more):
    def along(axis, **options):
        return lambda tf, x: getattr(tf.math, name)(x, axis, **options)

    def along_given(tf, x, axis):
        return getattr(tf.math, name)(x, axis)

    return Record(
        op,
        Sample(along(0), rand(3, 2, low=1, high=3), dtypes=dtypes),
        Sample(along(-1, exclusive=True), rand(2, 3), order=1),
        Sample(along(1, reverse=True), rand(2, 3, 2)),
        Sample(along(0, exclusive=True, reverse=True), rand(3), dtypes="float64", order=1),
        Sample(
            lambda tf, x: along(0, reverse=True)(tf, x[:, None] * tf.ones(300))[:, -1],
            rand(3),
            order=0,
        ),
        Sample(along(0, exclusive=True), rand(0, 2), order=0),
        Sample(along_given, rand(2, 3), np.int64(1), order=0),
        Bad(along(2), rand(2, 3)),
        Bad(along(0), rand()),
        Bad(along([0]), rand(2)),
        *more,
    )


def multiplied_out(tf, x):
    return tf.stack([x[0], x[0] * x[1], x[0] * x[1] * x[2], x[0] * x[1] * x[2] * x[3]])


def cumprod(tf, x):
    return tf.reshape(tf.math.cumprod(x), [4])


AT_ZEROS = Differs("The gradient is right at zeros.", instead=multiplied_out)
CONJUGATED = Differs("A complex gradient is conjugated.", instead=multiplied_out)

RECORDS = [
    scan(
        "Cumsum",
        "cumsum",
        NUMBERS,
        Sample(lambda tf, x: tf.cumsum(x), [2**31 - 1, 1], dtypes=INDICES),
    ),
    scan(
        "Cumprod",
        "cumprod",
        FLOATS + INDICES,
        Sample(cumprod, [2, 0, 3, 4], differs=AT_ZEROS),
        Sample(cumprod, [2, 0, 3, 0], order=1, differs=AT_ZEROS),
        Sample(cumprod, rand(4), dtypes=COMPLEX, differs=CONJUGATED),
    ),
    scan(
        "CumulativeLogsumexp",
        "cumulative_logsumexp",
        FLOATS[:3],
        Sample(lambda tf, x: tf.math.cumulative_logsumexp(x), [-inf, -inf, 1, 500, inf], order=0),
    ),
]
