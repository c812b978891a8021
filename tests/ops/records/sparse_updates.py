import numpy as np

from tests.ops.records.gathering import FOUND_EARLY
from tests.ops.samples import Bad, Record, Sample, rand, raw, variable

TABLE = variable(rand(3, 2))
ROWS = np.int32([2, 0, 2])
POINTS = np.int64([[2, 0], [0, 1], [2, 0]])


def by_rows(name, *dtypes):
    def update(tf, v, rows, values):
        getattr(v, f"scatter_{name.lower()}")(tf.IndexedSlices(values, rows))

    return Record(
        f"ResourceScatter{name}",
        Sample(
            update, TABLE, ROWS, rand(3, 2, low=1, high=4), dtypes=("float32", *dtypes), order=0
        ),
        Sample(update, TABLE, np.int64([[1], [0]]), rand(low=1), order=0),
        Bad(update, TABLE, np.int32([3]), rand(1, 2)),
        Bad(update, TABLE, np.int32([-1]), rand(1, 2)),
        Bad(update, TABLE, ROWS, rand(2, 2)),
        Bad(update, TABLE, ROWS, rand(3)),
    )


def by_points(name, *dtypes):
    def update(tf, v, points, values):
        getattr(v, f"scatter_nd_{name.lower()}")(points, values)

    return Record(
        f"ResourceScatterNd{name}",
        Sample(update, TABLE, POINTS, rand(3), dtypes=("float32", *dtypes), order=0),
        Sample(update, TABLE, ROWS[:, None], rand(3, 2), order=0),
        Bad(update, TABLE, np.int32([[0, 2]]), rand(1)),
        Bad(update, TABLE, np.int32([[-1, 0]]), rand(1)),
        Bad(update, TABLE, POINTS, rand(2)),
        Bad(update, TABLE, np.int32([[0, 0, 0]]), rand(1), differs=FOUND_EARLY),
    )


def gather(tf, v, rows):
    return tf.gather(v, rows)


def paired(tf, v, rows):
    return raw(tf, "ResourceGather", resource=v.handle, indices=rows, dtype=v.dtype, batch_dims=1)


def gather_nd(tf, v, points):
    return tf.gather_nd(v, points)


def assign(index):
    def update(tf, v, value):
        v[index].assign(value)

    return update


RECORDS = [
    Record(
        "ResourceGather",
        Sample(gather, TABLE, ROWS, dtypes=("float32", "int32", "string")),
        Sample(gather, TABLE, POINTS),
        Sample(gather, TABLE, np.int32(1)),
        Sample(paired, TABLE, np.int32([[1], [0], [1]]), order=0),
        Bad(gather, TABLE, np.int32([3])),
        Bad(gather, TABLE, np.int32([-1])),
    ),
    Record(
        "ResourceGatherNd",
        Sample(gather_nd, TABLE, POINTS),
        Sample(gather_nd, TABLE, ROWS[:, None]),
        Bad(gather_nd, TABLE, np.int32([[0, 2]])),
    ),
    by_rows("Update", "string", "bool"),
    by_rows("Add", "int32", "float16", "complex64"),
    *[by_rows(name, "int32") for name in ("Sub", "Mul", "Div", "Max", "Min")],
    by_points("Update", "string"),
    *[by_points(name, "int32") for name in ("Add", "Sub", "Max", "Min")],
    Record(
        "ResourceStridedSliceAssign",
        Sample(assign(np.s_[::-2, 1]), TABLE, rand(2), dtypes=("float32", "string"), order=0),
        Sample(assign(np.s_[-1, 0]), TABLE, rand(), order=0),
        Sample(assign(np.s_[..., None]), TABLE, rand(3, 2, 1), order=0),
        Sample(assign(np.s_[1:]), TABLE, rand(2), order=0),
        Bad(assign(np.s_[1:]), TABLE, rand(3, 2), differs=FOUND_EARLY),
        Bad(assign(3), TABLE, rand(2), names="StridedSlice"),
    ),
    Record(
        "VariableShape",
        Sample(lambda tf, v: raw(tf, "VariableShape", input=v.handle), TABLE, order=0),
    ),
    Record(
        "DisableCopyOnRead",
        Sample(
            lambda tf, v: raw(tf, "DisableCopyOnRead", resource=v.handle) and None, TABLE, order=0
        ),
    ),
]
