from math import inf, nan

import numpy as np

from tests.ops.samples import (
    COMPLEX,
    EDGES,
    FLOATS,
    NUMBERS,
    Bad,
    Record,
    Sample,
    binary,
    limits,
    rand,
    unary,
)


def to(*dtypes):
    return lambda tf, x: [tf.cast(x, dtype) for dtype in dtypes]


RECORDS = [
    Record(
        "Cast",
        Sample(to(*NUMBERS, "bool"), rand(3, low=0, high=9), dtypes=(*NUMBERS, "bool"), order=0),
        Sample(to("float64", "complex64", "int32"), rand(2, 3)),
        Sample(to("float32", "complex64"), rand(3), dtypes="complex128"),
        Sample(to("float16", "bfloat16"), rand(3), order=0),
        Sample(to("float32"), rand(3), dtypes=FLOATS[2:]),
        Sample(to("float64"), rand()),
        Sample(to("int64"), rand(0, 2)),
        Sample(to("bool", "float64", "float16"), EDGES, order=0, exact=True),
        Sample(to("int32", "int64"), [nan, inf, -inf, 1e30, -1.9, 1.9]),
        Sample(to("int8", "uint8", "int32", "uint64", "float32"), limits("int64"), exact=True),
        Sample(to("int64", "float32", "float64"), limits("uint64"), exact=True),
        Bad(to("float32"), rand(2), dtypes="string"),
        Bad(to("string"), rand(2)),
        Bad(to("float31"), rand(2)),
    ),
    binary(
        "Complex",
        lambda tf, x, y: tf.complex(x, y),
        FLOATS[:2],
        Bad(lambda tf, x, y: tf.complex(x, y), rand(2), np.float64([1, 2])),
    ),
    unary("Real", lambda tf, x: tf.math.real(x), COMPLEX),
    unary("Imag", lambda tf, x: tf.math.imag(x), COMPLEX),
    unary(
        "Conj",
        lambda tf, x: tf.math.conj(x),
        COMPLEX,
        Bad(lambda tf, x: tf.math.conj(x), rand(2), dtypes="bool"),
    ),
]
