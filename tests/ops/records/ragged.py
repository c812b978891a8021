"""The ops on ragged tensors."""

import numpy as np

from tests.ops.samples import Bad, Record, Sample, rand, raw

OUTER, INNER = np.int64([0, 2, 2, 3]), np.int64([0, 1, 4, 5])
KINDS = ("float32", "string")


def dense(shape, *kinds):
    return lambda tf, values, default, *partitions: raw(
        tf,
        "RaggedTensorToTensor",
        shape=np.int64(shape),
        values=values,
        default_value=tf.stop_gradient(default),
        row_partition_tensors=partitions,
        row_partition_types=list(kinds or ["ROW_SPLITS"] * len(partitions)),
    )


def sparse(tf, values, *splits):
    return raw(tf, "RaggedTensorToSparse", rt_nested_splits=splits, rt_dense_values=values)


def ranges(tf, starts, limits, deltas):
    return raw(tf, "RaggedRange", starts=starts, limits=limits, deltas=deltas)


def gathered(rank):
    return lambda tf, values, chosen, *splits: raw(
        tf,
        "RaggedGather",
        params_nested_splits=splits,
        params_dense_values=values,
        indices=chosen,
        OUTPUT_RAGGED_RANK=rank,
    )


BY_IDS = dense(-1, "FIRST_DIM_SIZE", "VALUE_ROWIDS")

RECORDS = [
    Record(
        "RaggedTensorToTensor",
        Sample(dense(-1), rand(5), rand(), OUTER, INNER, dtypes=KINDS),
        Sample(dense([2, -1, 2]), rand(5, 2), rand(2), INNER),
        Sample(dense([4, 2, 2]), rand(5, 2), rand(), INNER),
        Sample(BY_IDS, rand(3), rand(), np.int32(4), np.int32([0, 2, 2])),
        Sample(dense(-1), rand(0), rand(), np.int64([0, 0]), order=0),
        Bad(dense([2, 2, 2]), rand(5), rand(), INNER, traced=False),
    ),
    Record(
        "RaggedTensorToSparse",
        Sample(sparse, rand(5), OUTER, INNER, dtypes=KINDS),
        Sample(sparse, rand(5, 2, 2), np.int32(INNER)),
        Bad(sparse, rand(4), INNER),
    ),
    Record(
        "RaggedRange",
        Sample(ranges, [0, 5, 9], [4, 5, 2], [3, 1, -2], dtypes=("int32", "float32"), order=0),
        Sample(ranges, 1, [3, 0], 1, dtypes="int64"),
        Bad(ranges, [0], [4], 0, dtypes="int32"),
    ),
    Record(
        "RaggedGather",
        Sample(gathered(2), rand(5), np.int32([2, 0, 0, 1]), OUTER, INNER, dtypes=KINDS),
        Sample(gathered(2), rand(5, 2), np.int64([[2, 1], [1, 0]]), INNER),
        Bad(gathered(1), rand(5), np.int32([3]), INNER),
    ),
]
