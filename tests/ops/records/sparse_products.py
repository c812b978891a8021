"""The product of two sparse matrices."""

import numpy as np

from tests.ops.samples import Bad, Record, Sample, rand, raw

ELEMENTS = ("float32", "float64", "complex64", "complex128")


def matrix(sizes, *places):
    return np.int64(places).reshape(-1, len(sizes)), rand(len(places)), np.int64(sizes)


WIDE = matrix([3, 4], [0, 1], [0, 3], [2, 0], [2, 3])
TALL = matrix([4, 3], [0, 0], [1, 2], [3, 0], [3, 2])
BATCH = matrix([2, 2, 3], [0, 0, 1], [0, 1, 0], [0, 1, 2], [1, 1, 2])
OTHER_BATCH = matrix([2, 3, 2], [0, 0, 1], [0, 2, 1], [1, 0, 0], [1, 2, 0], [1, 2, 1])
BATCH_OF_ONE = matrix([1, 3, 2], [0, 1, 0], [0, 2, 1])
FULL = matrix([2, 2], [0, 0], [0, 1], [1, 0], [1, 1])


def packed(tf, i, v, s):
    return raw(tf, "SparseTensorToCSRSparseMatrix", indices=i, values=v, dense_shape=s)


def unpacked(tf, variant, dtype):
    return list(raw(tf, "CSRSparseMatrixToSparseTensor", sparse_matrix=variant, type=dtype))


def round_trip(tf, i, v, s):
    return unpacked(tf, packed(tf, i, v, s), v.dtype)


def product(**flips):
    def call(tf, *parts):
        a, b, dtype = packed(tf, *parts[:3]), packed(tf, *parts[3:]), parts[1].dtype
        return unpacked(
            tf, raw(tf, "SparseMatrixSparseMatMul", a=a, b=b, type=dtype, **flips), dtype
        )

    return call


def square(tf, i, v, s):
    a = packed(tf, i, v, s)
    return unpacked(tf, raw(tf, "SparseMatrixSparseMatMul", a=a, b=a, type=v.dtype), v.dtype)


RECORDS = [
    Record(
        "SparseTensorToCSRSparseMatrix",
        Sample(round_trip, *WIDE, dtypes=ELEMENTS, order=1),
        Bad(round_trip, *matrix([4], [1]), traced=False),
    ),
    Record(
        "CSRSparseMatrixToSparseTensor",
        [Sample(round_trip, *x, order=1) for x in (BATCH, matrix([2, 3]))],
        Bad(lambda tf, *parts: unpacked(tf, packed(tf, *parts), tf.float64), *WIDE, traced=False),
    ),
    Record(
        "SparseMatrixSparseMatMul",
        Sample(product(), *WIDE, *TALL, dtypes=ELEMENTS, order=1),
        Sample(product(), *BATCH, *OTHER_BATCH, order=1),
        Sample(product(), *BATCH, *BATCH_OF_ONE, order=0),
        Sample(product(), *WIDE, *matrix([4, 2]), order=0),
        Sample(product(transpose_a=True), *WIDE, *WIDE, order=1),
        Sample(product(adjoint_b=True), *WIDE, *WIDE, dtypes="complex64", order=1),
        Sample(product(adjoint_a=True, adjoint_b=True), *BATCH, *OTHER_BATCH, order=1),
        Sample(square, *FULL, order=1),
        # Terms that cancel still leave an entry.
        Sample(product(), FULL[0], [1, 1, 2, 3], FULL[2], FULL[0], [1, 2, -1, 2], FULL[2], order=1),
        Bad(product(), *WIDE, *WIDE, traced=False),
    ),
]
