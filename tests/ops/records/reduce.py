"""Reductions, and the positions of extremes."""

from math import inf, nan

import numpy as np

from tests.ops.samples import (
    COMPLEX,
    FLOATS,
    HALVES,
    INTEGERS,
    NUMBERS,
    REALS,
    Bad,
    Differs,
    Record,
    Sample,
    limits,
    rand,
)

SPECIAL = [[1, nan, 2], [nan, 1, 2], [inf, 1, 2], [-inf, 1, inf], [-inf, -inf, -inf], [0, inf, 1]]
WITH_ZEROS = [[2, 3, 5, 7], [2, 0, 5, 7], [0, 3, 0, 7], [0, 0, 5, 0]]
TIES = [[3, 1, 3], [2, 2, 2], [1, 1, 3]]


def calling(name, *args, **kwargs):
    return lambda tf, x, *rest: getattr(tf, name)(x, *rest, *args, **kwargs)


def reduction(op, name, dtypes, *more, complex_order=2):
    def over(axis, *shape, dtypes=dtypes[0], **kwargs):
        return Sample(calling(name, axis, **kwargs), rand(*shape), dtypes=dtypes)

    def bad(*args, shape=(2, 3), dtype=dtypes[0], **kwargs):
        return Bad(calling(name, *args, **kwargs), rand(*shape), dtypes=dtype)

    return Record(
        op,
        over(1, 2, 3, dtypes=[x for x in dtypes if x not in COMPLEX]),
        Sample(
            calling(name, 1),
            rand(2, 3),
            dtypes=[x for x in dtypes if x in COMPLEX],
            order=complex_order,
        ),
        over(None, 2, 3),
        over(None, 2, 3, keepdims=True),
        over(0, 3, 2),
        over(-2, 2, 3, 2, keepdims=True),
        over([2, 0], 2, 3, 2),
        over([], 2),
        over(None),
        over(0, 0, 2, dtypes=[*dtypes[:1], *dtypes[3:5], *dtypes[-1:]]),
        over(1, 0, 2),
        Sample(calling(name), rand(2, 3, 2), np.int64([-1, 1]), dtypes=dtypes[0]),
        Sample(calling(name, keepdims=True), rand(2, 3), np.int32(0), dtypes=dtypes[0]),
        bad(2),
        bad(0, shape=()),
        bad([1, -1]),
        bad(1.5),
        bad(keepdims="yes"),
        bad(dtype="string"),
        Bad(calling(name), rand(2, 3), np.int32([-3]), dtypes=dtypes[0]),
        *more,
    )


def special(name):
    return [
        Sample(calling(name, 1), SPECIAL, dtypes=FLOATS, order=0),
        Sample(calling(name, 0), np.float32(SPECIAL).T, order=0),
        Sample(calling(name), SPECIAL, order=0),
        [Sample(calling(name), limits(dtype)[1:]) for dtype in ("int8", "int32", "uint8")],
    ]


def product_of_columns(tf, x):
    return x[:, 0] * x[:, 1] * x[:, 2] * x[:, 3]


def search(op, name, outputs):
    return Record(
        op,
        Sample(calling(name, 1), rand(3, 4), dtypes=(*REALS, "bool")),
        Sample(calling(name), rand(4, 3)),
        Sample(calling(name), rand(5)),
        Sample(calling(name, -2), rand(2, 3, 2)),
        Sample(calling(name, 1), TIES, dtypes=("float32", "int32")),
        Sample(calling(name, 1), [*SPECIAL, [nan] * 3, [inf] * 3, [nan, inf, -inf]]),
        Sample(calling(name, 1), [[1, nan, 0], [nan, 2, 1]], dtypes=FLOATS),
        Sample(calling(name, 1), rand(0, 2)),
        Sample(calling(name), rand(2, 3), np.int64(1)),
        [Sample(calling(name, 0, output_type=dtype), rand(4, 2)) for dtype in outputs],
        Bad(calling(name, 0), rand(0, 2)),
        Bad(calling(name, 2), rand(2, 2)),
        Bad(calling(name), rand()),
        Bad(calling(name, [1]), rand(2, 2)),
        Bad(calling(name), rand(2, 2), np.int32([0, 1])),
        Bad(calling(name, output_type="float32"), rand(2)),
        Bad(calling(name), rand(2), dtypes="complex64"),
    )


def logsumexp(*args, **kwargs):
    return calling("reduce_logsumexp", *args, **kwargs)


RECORDS = [
    reduction(
        "Sum",
        "reduce_sum",
        NUMBERS,
        special("reduce_sum"),
        Sample(
            calling("reduce_sum", 0),
            rand(5000, 2, low=1, high=1.0001),
            dtypes="float16",
            order=0,
            differs=Differs("Half types are added up in float32.", outputs=[[5000, 5000]]),
        ),
        Sample(logsumexp(1), rand(2, 3), dtypes=FLOATS),
        Sample(logsumexp(), rand(2, 3)),
        Sample(logsumexp(0, keepdims=True), rand(2, 3, low=500, high=502)),
        Sample(logsumexp(1), SPECIAL, order=0),
        Sample(logsumexp(0), rand(0, 2), order=0),
    ),
    reduction(
        "Mean",
        "reduce_mean",
        NUMBERS,
        special("reduce_mean"),
        Sample(calling("reduce_mean", 1), [[-7, 2], [7, -2]], dtypes=INTEGERS[:4]),
    ),
    reduction(
        "Prod",
        "reduce_prod",
        NUMBERS,
        special("reduce_prod"),
        Sample(calling("reduce_prod"), [1j, 2j, 3j], dtypes="complex64", order=1),
        Sample(
            calling("reduce_prod", 1),
            rand(2, 4),
            dtypes=COMPLEX,
            differs=Differs("The second derivative is conjugated too.", instead=product_of_columns),
        ),
        Sample(calling("reduce_prod"), rand(11)),
        Sample(calling("reduce_prod", 1), rand(2, 1)),
        Sample(
            calling("reduce_prod", 1),
            WITH_ZEROS,
            differs=Differs("The second derivative is right at zeros.", instead=product_of_columns),
        ),
        complex_order=1,
    ),
    *[
        reduction(
            op,
            name,
            REALS,
            special(name),
            Sample(calling(name, 1), TIES, dtypes=("float32", *HALVES)),
            Sample(calling(name), TIES),
            Bad(calling(name), rand(2), dtypes="complex64"),
        )
        for op, name in [("Max", "reduce_max"), ("Min", "reduce_min")]
    ],
    *[
        reduction(
            op,
            name,
            ["bool"],
            Sample(calling(name, 1), [[0, 0], [0, 1], [1, 1]], dtypes="bool"),
            Bad(calling(name), rand(2), dtypes="int32"),
        )
        for op, name in [("All", "reduce_all"), ("Any", "reduce_any")]
    ],
    search("ArgMax", "argmax", ["int32", "int16", "uint16"]),
    search("ArgMin", "argmin", ["int32"]),
]
