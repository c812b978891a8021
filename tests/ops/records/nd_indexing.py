import numpy as np

from tests.ops.records.gathering import FOUND_EARLY
from tests.ops.samples import Bad, Record, Sample, rand

POINTS = np.int32([[2, 0], [0, 1], [1, 1]])
REPEATED = np.int64([[2], [0], [2]])
STRAY = np.int32([[0, 1], [3, 0], [0, -1]])
NONE = np.zeros((0, 1), np.int32)


def gather(**options):
    return lambda tf, x, at: tf.gather_nd(x, at, **options)


def scatter(shape, **options):
    return lambda tf, at, updates: tf.scatter_nd(at, updates, shape, **options)


def into_tensor(op, name, dtypes, *more):
    def update(tf, x, at, updates):
        return getattr(tf, f"tensor_scatter_nd_{name}")(x, at, updates)

    return Record(
        op,
        Sample(update, rand(3, 2), POINTS, rand(3), dtypes=dtypes),
        Sample(update, rand(3, 2), REPEATED, rand(3, 2), derivative=name != "update"),
        Sample(update, rand(3, 2), NONE, rand(0, 2), order=0),
        [Sample(update, *inputs) for inputs in more],
        Bad(update, rand(3, 2), np.int32([[3, 0]]), rand(1)),
        Bad(update, rand(3, 2), np.int32([[0, -1]]), rand(1)),
        Bad(update, rand(3, 2), POINTS, rand(2)),
        Bad(update, rand(3, 2), REPEATED, rand(3, 3)),
        Bad(update, rand(3), POINTS, rand(3), differs=FOUND_EARLY),
    )


RECORDS = [
    Record(
        "GatherNd",
        Sample(gather(), rand(3, 2), POINTS, dtypes=("float32", "int64", "bool", "string")),
        Sample(gather(), rand(3, 2), REPEATED),
        Sample(gather(), rand(3, 2, 2), np.int32([1, 1])),
        Sample(gather(), rand(3, 2), np.zeros((2, 0), np.int32)),
        Sample(gather(), rand(3, 2), NONE),
        Sample(gather(batch_dims=1), rand(3, 3, 2), REPEATED),
        Sample(gather(batch_dims=2), rand(2, 1, 3), np.int32([[[[2], [0]]], [[[1], [1]]]])),
        Sample(gather(bad_indices_policy="IGNORE"), rand(3, 2), STRAY, order=0),
        Bad(gather(), rand(3, 2), STRAY[:2]),
        Bad(gather(), rand(3, 2), STRAY[2:]),
        Bad(gather(), rand(3), POINTS),
        Bad(gather(), rand(3), np.int32(0)),
        Bad(gather(batch_dims=2), rand(3, 2), POINTS),
    ),
    Record(
        "ScatterNd",
        Sample(scatter([3, 2]), POINTS, rand(3), dtypes=("float32", "float16", "int32", "bool")),
        Sample(scatter([4, 2]), REPEATED, rand(3, 2), dtypes=("float32", "complex64")),
        Sample(scatter([2, 2]), NONE, rand(0, 2)),
        Sample(scatter([3, 2], bad_indices_policy="IGNORE"), STRAY, rand(3), order=0),
        Bad(scatter([3, 2]), STRAY[:2], rand(2)),
        Bad(scatter([3, 2]), STRAY[2:], rand(1)),
        Bad(scatter([3, 2]), POINTS, rand(2)),
        Bad(scatter([3, 2]), REPEATED, rand(3, 3)),
        Bad(scatter([3]), POINTS, rand(3), differs=FOUND_EARLY),
        Bad(scatter([0, 2]), POINTS, rand(3), traced=False),
    ),
    into_tensor("TensorScatterUpdate", "update", ("float32", "bool", "string")),
    into_tensor("TensorScatterAdd", "add", ("float32", "int32", "complex64")),
    into_tensor("TensorScatterSub", "sub", ("float32", "int64")),
    into_tensor("TensorScatterMax", "max", ("float32", "int32"), ([1, 0, 2], REPEATED, [2, 0, 2])),
    into_tensor("TensorScatterMin", "min", ("float32", "int32")),
]
