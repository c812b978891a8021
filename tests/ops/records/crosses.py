"""Feature crosses."""

import numpy as np

from tests.ops.samples import Bad, Record, Sample, raw

SPARSE = np.int64([[0, 0], [0, 1], [2, 0]]), np.array([b"a", b"b", b"c"], object), np.int64([3, 2])
DENSE = np.int64([[1, -2], [3, 4], [5, 6]])


def _lists(places, values, sizes, dense):
    return {"indices": [places], "values": [values], "shapes": [sizes], "dense_inputs": [dense]}


def _cross(out_type, num_buckets=0):
    return lambda tf, *inputs: raw(
        tf,
        "SparseCross",
        **_lists(*inputs),
        hashed_output=out_type == "int64",
        num_buckets=num_buckets,
        hash_key=5,
        out_type=tf.as_dtype(out_type),
        internal_type=tf.as_dtype(out_type),
    )[:]


def _joined(tf, *inputs):
    return raw(tf, "SparseCrossV2", **_lists(*inputs), sep="-")[:]


RECORDS = [
    Record(
        "SparseCross",
        Sample(_cross("string"), *SPARSE, DENSE.astype("S").astype(object)),
        Sample(_cross("int64"), *SPARSE, DENSE),
        Sample(_cross("int64", 7), *SPARSE, DENSE[:, :0]),
        Bad(_cross("int64"), *SPARSE, DENSE[1:], traced=False),
    ),
    Record(
        "SparseCrossV2",
        Sample(_joined, *SPARSE, DENSE),
        Bad(_joined, *SPARSE, DENSE[0], traced=False),
    ),
]
