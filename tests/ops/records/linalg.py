"""Matrix products."""

from math import inf, nan

import numpy as np

from tests.ops.samples import INDICES, INEXACT, Bad, Differs, Record, Sample, rand, variable

DTYPES = INEXACT + INDICES
FLAGS = [(), ("transpose",), ("adjoint",)]


def product(**kwargs):
    return lambda tf, a, b: tf.matmul(a, b, **kwargs)


def orientations(batch_a, batch_b):
    """Every way to flip the operands, also on complex numbers, where adjoints differ."""
    return [
        Sample(
            product(**{f"{flag}_a": True for flag in on_a}, **{f"{flag}_b": True for flag in on_b}),
            rand(*batch_a, *((3, 2) if on_a else (2, 3))),
            rand(*batch_b, *((1, 3) if on_b else (3, 1))),
            dtypes="complex64" if "adjoint" in on_a + on_b else ("float32", "complex64"),
        )
        for on_a in FLAGS
        for on_b in FLAGS
    ]


RECORDS = [
    Record(
        "MatMul",
        Sample(product(), rand(2, 3), rand(3, 2), dtypes=DTYPES),
        Sample(lambda tf, a, b: a @ b, rand(5, 7), variable(rand(7, 3))),
        Sample(lambda tf, a, b: a @ b, variable(rand(1, 2)), rand(2, 1)),
        Sample(lambda tf, a: [[1, 2]] @ a, rand(2, 2)),
        Sample(lambda tf, a: np.ones((1, 2)) @ a, rand(2, 2)),
        Sample(lambda tf, a: tf.matmul(a, [[1], [2]]), rand(2, 2)),
        Sample(lambda tf, a: tf.matmul(a, a, transpose_b=True), rand(2, 3)),
        orientations((), ()),
        Sample(product(), rand(0, 3), rand(3, 2)),
        Sample(product(), rand(2, 0), rand(0, 2)),
        Sample(product(), [[0]], [[nan, inf, 1]], order=0),
        Sample(product(), [[nan], [inf], [1]], [[0]], order=0),
        Sample(product(), [[0, 0], [1, 1]], [[nan, 1, 1], [1, inf, 1]], order=0),
        Sample(product(), [[2**30, 2**30]], [[3], [2]], dtypes="int32"),
        Sample(
            product(a_is_sparse=True),
            rand(2, 3),
            rand(3, 2),
            order=1,
            differs=Differs("The hint does not limit the operands to rank 2.", any_rank=[None]),
        ),
        Sample(product(output_type="float32"), rand(2, 3), rand(3, 2)),
        Sample(product(output_type="int32"), [[100, -100]], [[100], [-90]], dtypes="int8"),
        Bad(product(), rand(2, 3), rand(2, 3)),
        Bad(product(), rand(1, 1), rand(2, 3)),
        Bad(product(transpose_a=True), rand(2, 3), rand(3, 2)),
        Bad(product(), rand(3), rand(3, 2)),
        Bad(product(), rand(2, 2), rand()),
        Bad(product(), rand(2, 2), rand(2, 2, dtype="float64")),
        Bad(product(), rand(2, 2), rand(2, 2), dtypes=("bool", "int8", "string")),
        Bad(product(transpose_a=True, adjoint_a=True), rand(2, 2), rand(2, 2)),
        Bad(product(transpose_b="yes"), rand(2, 2), rand(2, 2)),
        Bad(product(output_type="float64"), rand(2, 2), rand(2, 2), traced=False),
    ),
    Record(
        "BatchMatMulV2",
        Sample(product(), rand(2, 2, 3), rand(2, 3, 2), dtypes=(*DTYPES, "int16")),
        Sample(product(), rand(2, 1, 2, 3), rand(3, 3, 1)),
        Sample(product(), rand(2, 3), rand(2, 3, 2)),
        Sample(product(), rand(2, 2, 3), rand(3, 2), dtypes=("float16", "int32")),
        orientations((2,), (1,)),
        orientations((2,), ()),
        Sample(product(), rand(0, 2, 3), rand(3, 2)),
        Sample(product(), rand(2, 2, 0), rand(0, 2)),
        Sample(product(), [[[0]]], [[nan, inf, 1]], order=0),
        Bad(product(), rand(2, 2, 3), rand(2, 2, 3)),
        Bad(product(), rand(2, 2, 3), rand(2, 3)),
        Bad(product(), rand(2, 2, 2), rand(3, 2, 2)),
        Bad(product(), rand(2, 2, 2), rand(2)),
    ),
]
