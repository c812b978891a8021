import numpy as np

from tests.ops.samples import NUMBERS, PLAIN, Bad, Differs, Record, Sample, rand


def gather(**options):
    # The product makes TensorFlow's gradient a plain tensor, not a list of slices.
    return lambda tf, x, i: tf.gather(x * 1 if x.dtype.is_numeric else x, i, **options)


def segment_sum(count):
    return lambda tf, x, ids: tf.math.unsorted_segment_sum(x * 1, ids, count)


def masked(axis=None):
    return lambda tf, x, mask: tf.boolean_mask(x * 1, mask, axis)


PAIRS = np.int32([[2, 0], [1, 1]])
MASK = np.array([[True, False, True], [False, False, True]])
FOUND_EARLY = Differs("The trace can tell already.", traced="ValueError")

RECORDS = [
    Record(
        "GatherV2",
        Sample(gather(), rand(3, 2), np.int32([2, 0, 2]), dtypes=PLAIN),
        Sample(gather(), rand(3), np.int64(1), dtypes=("float32", "string")),
        Sample(gather(), rand(3), np.int16([1]), order=0),
        Sample(gather(), rand(3, 2), PAIRS),
        Sample(gather(), rand(0, 2), np.int32([])),
        Sample(gather(axis=1), rand(2, 3, 2), PAIRS, dtypes=("float32", "complex64")),
        Sample(gather(axis=-1), rand(2, 3), np.int32(2)),
        Sample(gather(axis=1), rand(0, 3), np.int32([2])),
        Sample(gather(batch_dims=1), rand(2, 3), np.int32([2, 0])),
        Sample(gather(batch_dims=1, axis=2), rand(2, 2, 3, 2), PAIRS),
        Sample(gather(batch_dims=-1), rand(2, 3), PAIRS),
        Sample(lambda tf, x, axis: tf.gather(x * 1, [1], axis=axis), rand(2, 3), np.int32(1)),
        Sample(lambda tf, x: tf.zeros(tf.gather(tf.shape(x), [1, 0])), rand(2, 3)),
        Sample(masked(), rand(2, 3, 2), MASK),
        Sample(masked(1), rand(2, 3), MASK[0]),
        Sample(masked(), rand(2, 0), np.array([True, False])),
        Sample(lambda tf, x: (x * 1)[x > 0], rand(5)),
        Bad(gather(), rand(3), np.int32([0, 3])),
        Bad(gather(), rand(3), np.int32(-1)),
        Bad(gather(), rand(3), np.int64([2**32])),
        Bad(gather(), rand(3), np.float32([0])),
        Bad(gather(), rand(), np.int32(0)),
        Bad(gather(axis=2), rand(3, 2), np.int32(0)),
        Bad(gather(batch_dims=1), rand(2, 3), np.int32([0, 3])),
        Bad(gather(batch_dims=1), rand(3, 3), PAIRS, differs=FOUND_EARLY),
        Bad(gather(batch_dims=2, axis=1), rand(2, 2, 3), PAIRS, differs=FOUND_EARLY),
        Bad(masked(), rand(3, 2), MASK),
        Bad(masked(), rand(3), np.True_),
    ),
    Record(
        "UnsortedSegmentSum",
        Sample(segment_sum(4), rand(3, 2), np.int32([2, 0, 2]), dtypes=NUMBERS),
        Sample(segment_sum(3), rand(2, 2, 3), PAIRS),
        Sample(segment_sum(2), rand(3), np.int64([1, -1, 1])),
        Sample(segment_sum(2), rand(3), np.int32(1)),
        Sample(segment_sum(2), rand(0, 2), np.int32([])),
        Bad(segment_sum(2), rand(2), np.int32([0, 2])),
        Bad(segment_sum(2), rand(3), np.int32([0, 1])),
        Bad(segment_sum(-1), rand(1), np.int32([0])),
    ),
]
