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


def _handle(tf, shape, dtype):
    private = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
    return raw(tf, "VarHandleOp", dtype=dtype, shape=shape, shared_name=private)


def _assigned_and_read(tf, x):
    handle = _handle(tf, x.shape, x.dtype)
    raw(tf, "AssignVariableOp", resource=handle, value=x)
    return raw(tf, "ReadVariableOp", resource=handle, dtype=x.dtype)


def _initialized_before_and_after(tf, x):
    handle = raw(tf, "VarHandleOp", dtype=x.dtype, shape=None, shared_name="before and after")
    before = raw(tf, "VarIsInitializedOp", resource=handle)
    raw(tf, "AssignVariableOp", resource=handle, value=x)
    after = raw(tf, "VarIsInitializedOp", resource=handle)
    raw(tf, "DestroyResourceOp", resource=handle)
    return [before, after, raw(tf, "VarIsInitializedOp", resource=handle)]


def _destroyed_twice(tf, x, ignore=True):
    handle = raw(tf, "VarHandleOp", dtype=x.dtype, shape=None, shared_name="destroyed twice")
    raw(tf, "AssignVariableOp", resource=handle, value=x)
    value = raw(tf, "ReadVariableOp", resource=handle, dtype=x.dtype)
    for _ in range(2):
        raw(tf, "DestroyResourceOp", resource=handle, ignore_lookup_error=ignore)
    return value


RECORDS = [
    Record(
        "VarHandleOp",
        Sample(_assigned_and_read, rand(2, 3), dtypes=("float32", "int64", "string"), order=0),
        Sample(_assigned_and_read, rand(), order=0),
    ),
    Record(
        "VarIsInitializedOp",
        Sample(lambda tf, v: raw(tf, "VarIsInitializedOp", resource=v.handle), variable(rand(2))),
        Sample(_initialized_before_and_after, rand(2), order=0),
        Bad(lambda tf, x: raw(tf, "VarIsInitializedOp", resource=x), rand(), traced=False),
    ),
    Record(
        "DestroyResourceOp",
        Sample(_destroyed_twice, rand(2), order=0),
        Bad(lambda tf, x: _destroyed_twice(tf, x, ignore=False), rand(2)),
    ),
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
