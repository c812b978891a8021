import numpy as np

from tests.ops.samples import (
    COMPLEX,
    FLOATS,
    INDICES,
    INEXACT,
    INTEGERS,
    NUMBERS,
    REALS,
    SIGNED,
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

WRAPPING = ("int8", "uint8", "int32", "int64", "uint64")
SIGNS = [7, -7, 7, -7, 6, -6, 0], [2, 2, -2, -2, -3, 3, -5]


def wrapping(function):
    return [Sample(function, limits(dtype), limits(dtype)[::-1].copy()) for dtype in WRAPPING]


def flooring(function):
    return [
        Sample(function, *SIGNS, dtypes=SIGNED + FLOATS[:2], order=0, exact=True),
        Sample(function, [1, 0.3], [0.1, 0.1], dtypes=FLOATS[:2], order=0, exact=True),
        [Sample(function, limits(dtype), np.array([[-1], [3]], dtype)) for dtype in INDICES],
        Sample(function, limits("uint64"), np.uint64(7)),
        Sample(function, rand(0), 0, dtypes="int32"),
        Bad(function, [1, 2], [1, 0], dtypes=("int32", "int64", "uint8")),
    ]


def squared_magnitude(tf, x, y):
    parts = tf.square(tf.math.real(x - y)) + tf.square(tf.math.imag(x - y))
    return tf.cast(parts, x.dtype)


def gradient_args(tf, s0, s1):
    return list(raw(tf, "BroadcastGradientArgs", s0=s0, s1=s1))


RECORDS = [
    binary(
        "AddV2",
        lambda tf, x, y: x + y,
        NUMBERS,
        wrapping(lambda tf, x, y: tf.add(x, y)),
        Sample(lambda tf, x: 1 + x + x, rand(3), dtypes=("float32", "int64", "bfloat16")),
        Sample(lambda tf, x, y: x + y, rand(2, 1), rand(3), dtypes="string"),
        Sample(lambda tf, x: "<" + x + b">", rand(), dtypes="string"),
        Bad(lambda tf, x, y: x + y, rand(2), np.float64([1, 2])),
        Bad(lambda tf, x: x + x, rand(2), dtypes="bool"),
        Bad(lambda tf, x: x + 1.5, rand(2), dtypes="int32"),
    ),
    binary(
        "Sub",
        lambda tf, x, y: x - y,
        NUMBERS,
        wrapping(lambda tf, x, y: tf.subtract(x, y)),
        Sample(lambda tf, x: 1 - x, rand(3), dtypes=("float32", "int64")),
    ),
    binary(
        "Mul",
        lambda tf, x, y: x * y,
        NUMBERS,
        wrapping(lambda tf, x, y: tf.multiply(x, y)),
        Sample(lambda tf, x: 2 * x * x, rand(3), dtypes=("float32", "complex64")),
        Sample(lambda tf, x, y: x * y, rand(2, 1, 1), rand(1, 3), dtypes="complex128"),
        # Sizes that are computed from other sizes stay known in a trace.
        Sample(lambda tf, x: tf.reshape(x, [tf.shape(x)[0] * 3]), rand(2, 3)),
        Bad(lambda tf, x: x * 1.5, rand(2), dtypes="int32"),
    ),
    binary(
        "RealDiv",
        lambda tf, x, y: x / y,
        INEXACT,
        Sample(lambda tf, x, y: x / y, rand(3), rand(3, low=1), dtypes=INTEGERS),
        Sample(lambda tf, x: tf.truediv(x, 0), [1, 0, -1], dtypes="int32"),
        Sample(lambda tf, x: [3 / x, tf.divide(3, x)], rand(3, low=1), dtypes=("float32", "int32")),
        Bad(lambda tf, x, y: x / y, rand(2), np.int32([1, 2])),
        Bad(lambda tf, x: x / x, rand(2), dtypes="bool"),
        low=0.5,
    ),
    binary("FloorDiv", lambda tf, x, y: x // y, REALS, flooring(lambda tf, x, y: x // y), low=1),
    binary("FloorMod", lambda tf, x, y: x % y, REALS, flooring(lambda tf, x, y: x % y), low=1),
    binary(
        "DivNoNan",
        lambda tf, x, y: tf.math.divide_no_nan(x, y),
        INEXACT,
        Sample(lambda tf, x, y: tf.math.divide_no_nan(x, y), [1, 0, 3], [0, 0, 2], dtypes=NUMBERS),
        low=0.5,
    ),
    binary(
        "MulNoNan",
        lambda tf, x, y: tf.math.multiply_no_nan(x, y),
        FLOATS,
        Sample(
            lambda tf, x, y: tf.math.multiply_no_nan(x, y),
            rand(2, 3),
            rand(3),
            dtypes=COMPLEX,
            differs=Differs("The gradient needs conjugates.", instead=lambda tf, x, y: x * y),
        ),
        Sample(lambda tf, x, y: tf.math.multiply_no_nan(x, y), [np.inf, 3], [0, 2], order=1),
    ),
    unary(
        "Neg",
        lambda tf, x: -x,
        INEXACT + SIGNED,
        Sample(lambda tf, x: tf.negative(x), limits("int32")),
        Sample(lambda tf, x: -x, [0.0, -0.0], exact=True),
        Bad(lambda tf, x: -x, rand(2), dtypes=("uint8", "bool")),
    ),
    unary(
        "Square",
        lambda tf, x: tf.square(x),
        NUMBERS,
        Sample(lambda tf, x: tf.square(x), limits("int32")),
    ),
    binary(
        "SquaredDifference",
        lambda tf, x, y: tf.math.squared_difference(x, y),
        FLOATS + INDICES,
        Sample(
            lambda tf, x, y: tf.math.squared_difference(x, y),
            rand(2, 3),
            rand(3),
            dtypes=COMPLEX,
            differs=Differs(
                "The result is real, so the imaginary part of its gradient has no effect.",
                instead=squared_magnitude,
            ),
        ),
    ),
    Record(
        "AddN",
        Sample(lambda tf, x, y: tf.add_n([x, y, x]), rand(2, 3), rand(2, 3), dtypes=NUMBERS),
        Sample(lambda tf, x, y: tf.add_n([x, y]), rand(), rand()),
        Sample(lambda tf, x, y: tf.add_n((x, y)), rand(0, 2), rand(0, 2)),
        Bad(lambda tf, x, y: tf.add_n([x, y]), rand(2), rand(1)),
        Bad(lambda tf, x, y: tf.add_n([x, y]), rand(2), np.int32([1, 2])),
        Bad(lambda tf: tf.add_n([])),
    ),
    Record(
        "BroadcastGradientArgs",
        Sample(gradient_args, [2, 1, 1], [1, 3], dtypes=INDICES),
        Sample(gradient_args, [1, 3], [1, 3], dtypes="int32"),
        Sample(gradient_args, [1, 1], [1], dtypes="int32"),
        Sample(gradient_args, [0, 1], [1, 3], dtypes="int32"),
        Sample(gradient_args, [], [2, 3], dtypes="int32"),
        Sample(lambda tf, x: gradient_args(tf, tf.shape(x), tf.constant([4, 1, 3])), rand(2, 1)),
        Bad(gradient_args, [2], [3], dtypes="int32"),
        Bad(gradient_args, [[2]], [2], dtypes="int32"),
    ),
]
