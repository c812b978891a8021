from tests.ops.samples import (
    COMPLEX,
    FLOATS,
    INDICES,
    INEXACT,
    REALS,
    SIGNED,
    Bad,
    Sample,
    binary,
    limits,
    rand,
    raw,
    unary,
)

NEAR_INTEGERS = [-2.5, -1.5, -0.5, -0.2, 0.49999997, 0.5, 1.5, 2.5, 8388609.0, 1e20]


def rounding(op, function, *more):
    exactly = Sample(function, NEAR_INTEGERS, dtypes=FLOATS[:2], exact=True)
    return unary(op, function, FLOATS, exactly, *more)


def extreme(op, function, *more):
    return binary(
        op,
        function,
        REALS,
        Sample(function, [1, 2, 3], [3, 2, 1]),
        Sample(function, limits("uint64"), limits("uint64")[::-1].copy()),
        Bad(function, rand(2), rand(2), dtypes="complex64"),
        *more,
    )


RECORDS = [
    unary(
        "Abs",
        lambda tf, x: tf.abs(x),
        FLOATS + SIGNED,
        Sample(lambda tf, x: abs(x), [0.0, -0.0, -1.0], exact=True),
        Sample(lambda tf, x: abs(x), limits("int32")),
        Bad(lambda tf, x: abs(x), rand(2), dtypes="bool"),
    ),
    unary(
        "ComplexAbs",
        lambda tf, x: tf.abs(x),
        COMPLEX,
        Sample(lambda tf, x: abs(x), [0, 3 + 4j], dtypes=COMPLEX, order=1),
    ),
    unary(
        "Sign",
        lambda tf, x: tf.sign(x),
        INEXACT + SIGNED,
        Sample(lambda tf, x: tf.sign(x), [0, 3 + 4j], dtypes=COMPLEX, order=1),
        Sample(lambda tf, x: tf.sign(x), [0.0, -0.0, -3.0], exact=True),
        Sample(lambda tf, x: tf.sign(x), limits("int64")),
    ),
    rounding(
        "Floor",
        lambda tf, x: tf.floor(x),
        Bad(lambda tf, x: tf.floor(x), rand(2), dtypes="int32"),
    ),
    rounding("Ceil", lambda tf, x: tf.math.ceil(x)),
    rounding(
        "Round",
        lambda tf, x: tf.round(x),
        Sample(lambda tf, x: raw(tf, "Round", x=x), rand(3), dtypes=INDICES),
    ),
    extreme(
        "Maximum",
        lambda tf, x, y: tf.maximum(x, y),
        Sample(lambda tf, x: tf.maximum(0, x), rand(4)),
        Sample(lambda tf, *given: tf.clip_by_value(*given), [1, 2, 2.5, 3, 4], 2, 3, dtypes=FLOATS),
        Sample(lambda tf, x: tf.clip_by_value(x, 3, 2), [1, 5], dtypes="int32"),
        Bad(lambda tf, x, low: tf.clip_by_value(x, low, 3), rand(2), rand(3, 2)),
    ),
    extreme("Minimum", lambda tf, x, y: tf.minimum(x, y)),
]
