import numpy as np

from tests.ops.samples import PLAIN, Bad, Differs, Record, Sample, rand, raw


def _put_back(tf, dy, shape=(4, 3), **masks):
    bounds = {"begin": [3, 1], "end": [0, 2], "strides": [-2, 1]}
    return raw(tf, "StridedSliceGrad", shape=list(shape), dy=dy, **bounds, **masks)


def _slice(tf, x, begin, size):
    return tf.slice(x, begin, size)


RECORDS = [
    Record(
        "StridedSlice",
        Sample(lambda tf, x: x[1:, ::-2], rand(3, 3), dtypes=PLAIN),
        Sample(lambda tf, x: x[-1, 0], rand(2, 3), dtypes=("float32", "string")),
        Sample(lambda tf, x: [x[None, ..., 1], x[..., None], x[:, None, -2:]], rand(2, 3, 2)),
        Sample(lambda tf, x: [x[3:1], x[-9:9], x[9:-9:-1], x[3:0:-2], x[:-9:-1], x[::7]], rand(5)),
        Sample(lambda tf, x: [x[:2], x[::-1], x[:, 1]], rand(0, 2)),
        Sample(lambda tf, x: [x[None], x[...], x[()]], rand()),
        Sample(lambda tf, x: x[: 2**40], rand(3), order=0),
        Sample(lambda tf, x, i: [x[i], x[:i], x[i:, 1], x[::i]], rand(4, 2), np.int32(-1)),
        Sample(lambda tf, x, i: x[i], rand(4, 2), np.int64(2)),
        Sample(lambda tf, x: x[: tf.shape(x)[0] // 2], rand(5, 2)),
        Sample(lambda tf, x: tf.strided_slice(x, [1, 0], [3, -1]), rand(3, 3)),
        Sample(lambda tf, x: tf.strided_slice(x, [1, 1], [2, 2], [1, -1], 1, 2), rand(3, 3)),
        Sample(
            lambda tf, x: tf.strided_slice(x, [0, 1, 0], [0, 2, 0], None, 0, 0, 1, 4, 2), rand(2, 3)
        ),
        Sample(
            lambda tf, x, b, e: tf.strided_slice(x, b, e), rand(3, 2), np.int32([1]), np.int32([9])
        ),
        Bad(lambda tf, x: x[3], rand(3)),
        Bad(lambda tf, x: x[-4], rand(3)),
        Bad(lambda tf, x, i: x[i], rand(3), np.int32(3)),
        Bad(lambda tf, x: x[0, 0], rand(3)),
        Bad(lambda tf, x: x[:], rand()),
        Bad(lambda tf, x: x[::0], rand(3)),
        Bad(lambda tf, x: x[..., ...], rand(3)),
        Bad(lambda tf, x: x[1.0], rand(3)),
        Bad(lambda tf, x, i: x[i], rand(3), np.int32([0])),
        Bad(lambda tf, x: tf.strided_slice(x, [1], [2, 1]), rand(3)),
        Bad(lambda tf, x: tf.strided_slice(x, [1], [2], [-1], shrink_axis_mask=1), rand(3)),
    ),
    Record(
        "StridedSliceGrad",
        Sample(_put_back, rand(2, 1), dtypes=("float32", "float64", "complex64", "int32", "bool")),
        Sample(lambda tf, dy: _put_back(tf, dy, shrink_axis_mask=2), rand(2)),
        Sample(lambda tf, dy: _put_back(tf, dy, new_axis_mask=2, end_mask=1), rand(2, 1, 3)),
        Sample(lambda tf, dy: _put_back(tf, dy, (1, 3)), rand(0, 1)),
        Bad(_put_back, rand(1, 1), traced=False),
    ),
    Record(
        "Slice",
        Sample(lambda tf, x: tf.slice(x, [1, 0], [-1, 2]), rand(3, 3), dtypes=PLAIN),
        Sample(_slice, rand(3, 4), np.int32([1, 2]), np.int32([1, -1])),
        Sample(_slice, rand(3), np.int64([3]), np.int64([0])),
        Sample(_slice, rand(), np.int32([]), np.int32([])),
        Sample(lambda tf, x: tf.slice(x, [0, 1], [tf.shape(x)[0] - 1, 1]), rand(4, 2)),
        Bad(_slice, rand(3), np.int32([-1]), np.int32([1])),
        Bad(_slice, rand(3), np.int32([4]), np.int32([0])),
        Bad(_slice, rand(3), np.int32([0]), np.int32([-2])),
        Bad(
            lambda tf, x: tf.slice(x, [1], [3]),
            rand(3),
            differs=Differs("The trace can tell already.", traced="ValueError"),
        ),
        Bad(lambda tf, x: tf.slice(x, [1], [1]), rand(3, 2)),
        Bad(lambda tf, x: tf.slice(x, 1, 1), rand(3)),
    ),
]
