import numpy as np

from tests.ops.samples import Bad, Record, Sample, rand, raw

UNSORTED = np.int32([2, 0, -1, 2])
SORTED = np.int32([0, 0, 2, 2])
ROWS = np.int32([2, 0, 2, 1])
# Ties, and segments with one zero and with two.
SPECIAL = [[0, 0], [0, 3], [2, 0], [2, 0]]


def unsorted(name):
    def reduce(tf, x, ids):
        return getattr(tf.math, f"unsorted_segment_{name.lower()}")(x, ids, 3)

    return Record(
        f"UnsortedSegment{name}",
        Sample(reduce, rand(4, 2), UNSORTED, dtypes=("float32", "float16", "int32"), order=1),
        Sample(reduce, rand(2, 2), np.int64([[1, 0], [2, 1]])),
        Sample(reduce, SPECIAL, SORTED, order=1),
        Bad(reduce, rand(2), np.int32([0, 3])),
        Bad(reduce, rand(3), UNSORTED),
    )


def in_order(name):
    def reduce(tf, x, ids):
        return getattr(tf.math, f"segment_{name.lower()}")(x, ids)

    return Record(
        f"Segment{name}",
        Sample(reduce, rand(4, 2), SORTED, dtypes=("float32", "int32"), order=1),
        Sample(reduce, rand(3), np.int32([0, 1, 1])),
        Sample(reduce, SPECIAL, np.int64([1, 1, 2, 2]), order=1),
        Sample(reduce, rand(0, 2), np.int32([]), order=0),
        Bad(reduce, rand(3), np.int32([0, 2, 1])),
        Bad(reduce, rand(2), np.int32([-1, 0])),
        Bad(reduce, rand(2), np.int32([[0, 0]])),
    )


def sparse(kind, name):
    def reduce(count=None, **options):
        return lambda tf, x, rows, ids: getattr(tf.sparse, f"segment_{name}")(
            x, rows, ids, count, **options
        )

    def transposed(tf, g, rows, ids):
        op = f"SparseSegment{kind}Grad"
        return raw(tf, op, grad=g, indices=rows, segment_ids=ids, output_dim0=4)

    return [
        Record(
            f"SparseSegment{kind}",
            Sample(reduce(), rand(3, 2), ROWS, SORTED, order=1),
            Sample(reduce(sparse_gradient=True), rand(4), ROWS, SORTED, order=1),
            Bad(reduce(), rand(2, 2), ROWS, SORTED),
            Bad(reduce(), rand(3, 2), ROWS, ROWS),
            Bad(reduce(), rand(3, 2), ROWS[:3], SORTED),
        ),
        Record(
            f"SparseSegment{kind}WithNumSegments",
            Sample(reduce(4), rand(3, 2), ROWS, SORTED, order=1),
            Bad(reduce(2), rand(3, 2), ROWS, SORTED),
        ),
        Record(
            f"SparseSegment{kind}Grad",
            Sample(transposed, rand(3, 2), ROWS, SORTED, order=0),
            Bad(transposed, rand(3, 2), ROWS + 2, SORTED),
        ),
    ]


RECORDS = [
    *map(unsorted, ("Max", "Min", "Prod")),
    *map(in_order, ("Sum", "Mean", "Max", "Min", "Prod")),
    *sparse("Sum", "sum"),
    *sparse("Mean", "mean"),
    *sparse("SqrtN", "sqrt_n"),
]
