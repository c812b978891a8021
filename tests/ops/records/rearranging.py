import numpy as np

from tests.ops.records.gathering import FOUND_EARLY
from tests.ops.samples import Bad, Differs, Record, Sample, rand, raw

PARTS = np.int32([1, 0, 1])
FLAGS = np.array([[True, False], [False, True], [True, True]])
MARGINS = [[1, 0], [0, 2]]


def partition(tf, x, parts):
    return tf.dynamic_partition(x, parts, 3)


def stitching(op):
    def stitch(tf, i, j, x, y):
        return raw(tf, op, indices=[i, j], data=[x, y])

    def constant(tf, x, y):
        return stitch(tf, [2, 0], 1, x, y)

    return Record(
        op,
        Sample(stitch, np.int32([[3], [0]]), np.int32([1, 2]), rand(2, 1, 2), rand(2, 2)),
        Sample(constant, rand(2), rand(), dtypes=("float32", "string")),
        Bad(stitch, np.int32([0]), np.int32([-1]), rand(1), rand(1)),
        Bad(stitch, np.int32([0]), np.int32([1]), rand(1), rand(2)),
        Bad(stitch, np.int32([0]), np.int32([1]), rand(1, 2), rand(1, 3)),
    )


def depth(op, name, good, bad):
    def move(tf, x):
        return getattr(tf.nn, name)(x, 2)

    def channels_first(tf, x):
        return getattr(tf.nn, name)(tf.transpose(x, [0, 3, 1, 2]), 2, "NCHW")

    def transposed(tf, x):
        return tf.transpose(move(tf, x), [0, 3, 1, 2])

    return Record(
        op,
        Sample(move, rand(*good), dtypes=("float32", "uint8")),
        Sample(channels_first, rand(*good), differs=Differs("NCHW is built.", instead=transposed)),
        Bad(move, rand(*bad)),
        Bad(move, rand(2, 2, 4)),
    )


def to_batch(block, margins):
    return lambda tf, x: tf.space_to_batch(x, block, margins)


def to_space(block, crops):
    return lambda tf, x: tf.batch_to_space(x, block, crops)


def select(tf, flags, x, y):
    return raw(tf, "Select", condition=flags, x=x, y=y)


def offsets(*shapes):
    return lambda tf: raw(tf, "ConcatOffset", concat_dim=1, shape=list(shapes))


def old_gather(tf, x, rows):
    return raw(tf, "Gather", params=x, indices=rows)


def unravel(tf, flat):
    return tf.unravel_index(flat, [2, 3])


def broadcast(tf, x, y):
    return tf.broadcast_dynamic_shape(tf.shape(x), tf.shape(y))


RECORDS = [
    Record(
        "DynamicPartition",
        Sample(partition, rand(3, 2), PARTS, dtypes=("float32", "string")),
        Sample(lambda tf, x, parts: partition(tf, x, parts)[1], rand(1, 3), PARTS[None]),
        Sample(partition, rand(2), np.int32(2)),
        Bad(partition, rand(2), np.int32([0, 3])),
        Bad(partition, rand(2), PARTS),
    ),
    stitching("DynamicStitch"),
    stitching("ParallelDynamicStitch"),
    depth("SpaceToDepth", "space_to_depth", (1, 2, 4, 2), (1, 2, 3, 1)),
    depth("DepthToSpace", "depth_to_space", (1, 1, 2, 8), (1, 1, 1, 6)),
    Record(
        "SpaceToBatchND",
        Sample(to_batch([2, 3], MARGINS), rand(2, 3, 1, 2), dtypes=("float32", "int32")),
        Sample(to_batch([2], [[0, 0]]), rand(1, 4)),
        Bad(to_batch([2], [[0, 1]]), rand(1, 4)),
        Bad(to_batch([0], [[0, 0]]), rand(1, 4)),
        Bad(to_batch([2, 2], MARGINS), rand(1, 3)),
    ),
    Record(
        "BatchToSpaceND",
        Sample(to_space([2, 3], MARGINS), rand(6, 2, 1, 2), dtypes=("float32", "int32")),
        Sample(to_space(2, MARGINS), rand(4, 1, 2)),
        Bad(to_space([2], [[0, 0]]), rand(3, 2)),
        Bad(to_space([2], [[3, 2]]), rand(2, 2)),
    ),
    Record(
        "SpaceToBatch",
        Sample(
            lambda tf, x: raw(tf, "SpaceToBatch", input=x, paddings=MARGINS, block_size=2),
            rand(1, 3, 2, 1),
        ),
    ),
    Record(
        "BatchToSpace",
        Sample(
            lambda tf, x: raw(tf, "BatchToSpace", input=x, crops=MARGINS, block_size=2),
            rand(4, 1, 2, 2),
        ),
    ),
    Record(
        "EnsureShape",
        Sample(lambda tf, x: tf.ensure_shape(x, [None, 3]), rand(2, 3), dtypes=("float32", "bool")),
        Bad(lambda tf, x: tf.ensure_shape(x, [None, 2]), rand(2, 3)),
    ),
    Record("ShapeN", Sample(lambda tf, x, y: tf.shape_n([x, y], tf.int64), rand(2, 3), rand())),
    Record(
        "BroadcastArgs",
        Sample(broadcast, rand(2, 1), rand(3)),
        Bad(broadcast, rand(2), rand(3), differs=FOUND_EARLY),
    ),
    Record(
        "UnravelIndex",
        Sample(unravel, np.int64([5, 0, 3])),
        Sample(unravel, np.int32(4)),
        Bad(unravel, np.int32([6])),
        Bad(unravel, np.int32([[1]]), differs=FOUND_EARLY),
    ),
    Record(
        "Gather",
        Sample(old_gather, rand(3, 2), np.int32([[2, 0], [2, 2]])),
        Bad(old_gather, rand(3), np.int32([3])),
    ),
    Record("ConcatOffset", Sample(offsets([2, 3], [2, 1], [2, 4])), Bad(offsets([2, 3], [3, 3]))),
    Record(
        "Select",
        Sample(select, FLAGS, rand(3, 2), rand(3, 2), dtypes=("float32", "string")),
        Sample(select, FLAGS[:, 0], rand(3, 2), rand(3, 2)),
        Sample(select, np.False_, rand(2), rand(2)),
        Bad(select, FLAGS[0], rand(3, 2), rand(3, 2)),
        Bad(select, FLAGS, rand(3, 2), rand(1, 2)),
    ),
    Record("Snapshot", Sample(lambda tf, x: raw(tf, "Snapshot", input=x), rand(2), order=0)),
    Record("DeepCopy", Sample(lambda tf, x: raw(tf, "DeepCopy", x=x), rand(2), order=0)),
    Record(
        "PreventGradient",
        Sample(lambda tf, x: raw(tf, "PreventGradient", input=x), rand(2), order=0),
    ),
]
