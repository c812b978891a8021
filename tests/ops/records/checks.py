"""Ops that pass their inputs on or check them, and the old form of concatenation."""

from math import inf, nan

import numpy as np

from tests.ops.samples import FLOATS, PLAIN, Bad, Record, Sample, rand, raw, variable


def _identities(tf, *tensors):
    return raw(tf, "IdentityN", input=list(tensors))


def _checked(tf, x):
    return raw(tf, "CheckNumerics", tensor=x, message="checked")


def _checked_and_dropped(tf, x):
    _checked(tf, x)
    return x + 1


def _asserted(tf, condition, x):
    raw(tf, "Assert", condition=condition, data=["x is", x])
    return x * x


def _asserted_between_writes(tf, v):
    v.assign_add(1.0)
    raw(tf, "Assert", condition=v > 1.5, data=[v], summarize=-1)
    v.assign_add(1.0)


def _after_nothing(tf, x):
    raw(tf, "NoOp")
    return x * x


def _concat(axis):
    return lambda tf, *parts: raw(tf, "Concat", concat_dim=axis, values=list(parts))


RECORDS = [
    Record("NoOp", Sample(_after_nothing, rand(2))),
    Record(
        "IdentityN",
        Sample(_identities, rand(2, 3), rand(), dtypes=PLAIN, exact=True),
        Sample(_identities, rand(2), np.int32([1, 2]), np.float64(3), exact=True),
        Sample(_identities, rand(0, 2)),
        Sample(lambda tf, x, y: _identities(tf, x * y, y)[0] * x, rand(3), rand(3)),
        Bad(lambda tf: _identities(tf), traced=False),
    ),
    Record(
        "CheckNumerics",
        Sample(_checked, rand(2, 3), dtypes=FLOATS, exact=True),
        Sample(lambda tf, x: _checked(tf, x * x) * x, rand()),
        Sample(_checked, rand(0, 2)),
        [Bad(_checked, [1, bad], dtypes=FLOATS) for bad in (nan, inf, -inf)],
        Bad(_checked_and_dropped, [nan]),
        Bad(_checked, rand(2), dtypes="int32"),
    ),
    Record(
        "Assert",
        Sample(_asserted, np.bool_(True), rand(2, 3), dtypes=("float32", "int32")),
        Sample(_asserted_between_writes, variable(1.0), order=0),
        Bad(_asserted, np.bool_(False), rand(2, 3)),
        Bad(_asserted, np.array([True]), rand(2)),
        Bad(lambda tf, x: raw(tf, "Assert", condition=x, data=[x]), np.int32(1)),
    ),
    Record(
        "Concat",
        Sample(_concat(0), rand(2, 3), rand(1, 3), dtypes=PLAIN, exact=True),
        Sample(_concat(1), rand(2, 1), rand(2, 0), rand(2, 2)),
        Bad(_concat(0), rand(2, 3), rand(2, 2)),
        Bad(_concat(2), rand(2, 3), rand(2, 3)),
        Bad(_concat(0), rand(2), traced=False),
        Bad(_concat(0), rand(2), np.float64([1])),
    ),
]
