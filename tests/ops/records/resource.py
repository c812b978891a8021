"""The ops behind a variable. The harness checks each variable's value afterwards."""

import numpy as np

from tests.ops.samples import (
    EDGES,
    NUMBERS,
    PLAIN,
    Bad,
    Record,
    Sample,
    limits,
    rand,
    raw,
    variable,
)

_PAIRS = [x for x in EDGES for _ in EDGES], [y for _ in EDGES for y in EDGES]


def _write(op, method, dtypes, *more):
    def alone(tf, v, x):
        getattr(v, method)(x)

    def between_reads(tf, v, x):
        before = v.read_value()
        getattr(v, method)(x * before)
        return [before, v * before]

    def twice(tf, v, x):
        getattr(v, method)(x)
        getattr(v, method)(tf.transpose(v))

    def by_name(tf, v, x):
        raw(tf, op, resource=v.handle, value=x)

    return Record(
        op,
        Sample(alone, variable(rand(2, 3)), rand(2, 3), dtypes=dtypes, order=0, exact=True),
        Sample(alone, variable(rand()), rand(), order=0),
        Sample(alone, variable(rand(0, 2)), rand(0, 2), order=0),
        Sample(alone, variable(_PAIRS[0]), _PAIRS[1], dtypes=("float32", "float64"), order=0),
        Sample(alone, variable(limits("int32")), limits("int32")[::-1], order=0),
        Sample(between_reads, variable(rand(3)), rand(3), dtypes=("float32", "float64")),
        Sample(twice, variable(rand(3, 3)), rand(3, 3), order=0),
        Sample(by_name, variable(rand(3)), rand(3), order=0),
        Bad(alone, variable(rand(2, 3)), rand(3)),
        Bad(alone, variable(rand(3)), rand()),
        Bad(alone, variable(rand(3)), rand(2)),
        Bad(alone, variable(rand(3)), np.float64([1, 2, 3])),
        Bad(by_name, variable(rand(3)), np.float64([1, 2, 3]), traced=False),
        *more,
    )


RECORDS = [
    Record(
        "ReadVariableOp",
        Sample(lambda tf, v: v.read_value(), variable(rand(2, 3)), dtypes=PLAIN, exact=True),
        Sample(lambda tf, v: v * v * v, variable(rand())),
        Sample(lambda tf, v: v.read_value(), variable(rand(0, 2))),
        Sample(lambda tf, v, x: v * x, variable(rand(2, 1)), rand(3)),
        Bad(
            lambda tf, v: raw(tf, "ReadVariableOp", resource=v.handle, dtype=tf.int32),
            variable(rand(3)),
            traced=False,
        ),
    ),
    _write("AssignVariableOp", "assign", PLAIN),
    _write("AssignAddVariableOp", "assign_add", NUMBERS),
    _write("AssignSubVariableOp", "assign_sub", NUMBERS),
]
