import numpy as np

from tests.ops.samples import Bad, Record, Sample, rand


def _sparse(tf, x):
    places = tf.where(x != tf.zeros([], x.dtype))
    return tf.SparseTensor(places, tf.gather_nd(x, places), tf.shape(x, tf.int64))


def _between(normalize):
    return lambda tf, x, y: tf.edit_distance(_sparse(tf, x), _sparse(tf, y), normalize)


def _of_parts(tf, *parts):
    return tf.edit_distance(tf.SparseTensor(*parts[:3]), tf.SparseTensor(*parts[3:]))


_TRUTH = np.int64([[0, 1, 0], [1, 0, 0], [1, 0, 1]]), [1, 2, 4], np.int64([2, 2, 3])

RECORDS = [
    Record(
        "EditDistance",
        Sample(_of_parts, np.int64([[0, 0, 0], [1, 0, 0]]), [1, 2], np.int64([3, 1, 2]), *_TRUTH),
        Sample(
            _between(False),
            rand(6, 9, low=0, high=4),
            rand(6, 7, low=0, high=4),
            dtypes=("int32", "int64", "string"),
        ),
        Sample(_between(True), [[0, 0], [0, 0]], [[0, 0], [5, 0]], dtypes="int32"),
        Bad(_of_parts, np.int64([[0, 0]]), [1], np.int64([1, 1]), *_TRUTH, traced=False),
    )
]
