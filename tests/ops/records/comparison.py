import numpy as np

from tests.ops.samples import (
    EDGES,
    FLOATS,
    INTEGERS,
    PLAIN,
    REALS,
    Bad,
    Record,
    Sample,
    binary,
    limits,
    rand,
    unary,
)

BOOL = ("bool",)


def mask(*shape):
    return rand(*shape, dtype="bool")


def at_limits(function):
    return [
        Sample(function, limits(dtype), limits(dtype)[:, None]) for dtype in ("int64", "uint64")
    ]


def ordering(op, function, *more):
    unordered = Bad(function, rand(2), rand(2), dtypes=("complex64", "bool", "string"))
    return binary(op, function, REALS, at_limits(function), unordered, *more)


def equality(op, function, operator):
    return binary(
        op,
        function,
        PLAIN,
        at_limits(function),
        Sample(operator, [1, 2], [[1], [3]], dtypes=("float32", "int32")),
        Sample(lambda tf, x: operator(tf, x, [1, 2, 3]), [1, 2], dtypes=("float32", "int32")),
        Sample(operator, rand(), rand(), dtypes="string"),
        Bad(operator, rand(2), np.int32([1, 2])),
    )


def select(tf, condition, x, y):
    return tf.where(condition, x, y)


def true_indices(tf, condition):
    return tf.where(condition)


RECORDS = [
    equality("Equal", lambda tf, x, y: tf.equal(x, y), lambda tf, x, y: x == y),
    equality("NotEqual", lambda tf, x, y: tf.not_equal(x, y), lambda tf, x, y: x != y),
    ordering("Less", lambda tf, x, y: x < y, Sample(lambda tf, x: tf.less(0, x), rand(4))),
    ordering("LessEqual", lambda tf, x, y: x <= y),
    ordering("Greater", lambda tf, x, y: x > y),
    ordering("GreaterEqual", lambda tf, x, y: x >= y),
    unary(
        "IsNan",
        lambda tf, x: tf.math.is_nan(x),
        FLOATS,
        Bad(lambda tf, x: tf.math.is_nan(x), rand(2), dtypes="int32"),
    ),
    unary("IsInf", lambda tf, x: tf.math.is_inf(x), FLOATS),
    unary("IsFinite", lambda tf, x: tf.math.is_finite(x), FLOATS),
    Record(
        "SelectV2",
        Sample(select, mask(2, 3), rand(2, 3), rand(2, 3), dtypes=PLAIN),
        Sample(select, mask(2, 1, 3), rand(2, 1), rand()),
        Sample(select, mask(), rand(), rand(), dtypes=("float32", "string")),
        Sample(select, mask(0, 1), rand(2), rand(1, 2)),
        Sample(lambda tf, x: tf.where(x > 0, x, 0), EDGES, dtypes=FLOATS),
        Sample(lambda tf, x: tf.where(x > 0, 1.0, x), EDGES),
        Bad(select, mask(2), rand(3), rand(3)),
        Bad(select, np.int32([1, 0]), rand(2), rand(2)),
        Bad(select, mask(2), rand(2), np.int32([1, 2])),
        Bad(lambda tf, condition, x: tf.where(condition, x), mask(2), rand(2)),
    ),
    Record(
        "Where",
        Sample(true_indices, mask(2, 3, 2)),
        Sample(true_indices, [[0, 2], [1, 0]], dtypes=("float32", "int64", "uint8", "complex64")),
        Sample(true_indices, EDGES),
        Sample(true_indices, mask(0, 3)),
        Sample(true_indices, np.zeros(3, bool)),
        Bad(true_indices, mask()),
    ),
    binary(
        "LogicalAnd",
        lambda tf, x, y: x & y,
        BOOL,
        Sample(lambda tf, x, y: x ^ y, np.array([[True], [False]]), np.array([True, False])),
        Bad(lambda tf, x: tf.logical_and(x, x), rand(2), dtypes="int32"),
    ),
    binary("LogicalOr", lambda tf, x, y: x | y, BOOL, Sample(lambda tf, x: False | x, mask(4))),
    unary("LogicalNot", lambda tf, x: ~x, BOOL),
    binary(
        "BitwiseAnd",
        lambda tf, x, y: x & y,
        INTEGERS,
        Sample(lambda tf, x: 5 & x, rand(4), dtypes="int64"),
        Bad(lambda tf, x: x & x, rand(2)),
    ),
    binary("BitwiseOr", lambda tf, x, y: x | y, INTEGERS),
    binary("BitwiseXor", lambda tf, x, y: x ^ y, INTEGERS),
    unary("Invert", lambda tf, x: ~x, INTEGERS, Bad(lambda tf, x: ~x, rand(2))),
]
