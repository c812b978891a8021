import numpy as np

from tests.ops.records.gathering import FOUND_EARLY
from tests.ops.samples import Bad, Differs, Record, Sample, rand, raw

SOME = ("float32", "int32", "complex64", "bool", "string")
MARGINS = [[1, 0], [2, 1]]


def pad(margins, mode="CONSTANT"):
    return lambda tf, x, value=0: tf.pad(x, margins, mode, value)


def unmirror(margins, mode):
    return lambda tf, x: raw(tf, "MirrorPadGrad", input=x, paddings=margins, mode=mode)


def reverse(axes):
    return lambda tf, x: tf.reverse(x, axes)


def roll(shift, axis):
    return lambda tf, x: tf.roll(x, shift, axis)


def reverse_sequence(*axes):
    return lambda tf, x, lengths: tf.reverse_sequence(x, lengths, *axes)


def flagged(flags):
    return lambda tf, x: raw(tf, "Reverse", tensor=x, dims=flags)


def padded_by_mask(tf, x, value):
    return tf.where(tf.pad(tf.ones_like(x, tf.bool), MARGINS), tf.pad(x, MARGINS), value)


RECORDS = [
    Record(
        "Pad",
        Sample(pad(MARGINS), rand(2, 3), dtypes=SOME),
        Sample(pad([[1, 1], [0, 0]]), rand(0, 2)),
        Sample(lambda tf, x: tf.pad(x, np.int64([[0, 2]])), rand(3)),
        Sample(lambda tf, x: tf.pad(x, [[0, tf.shape(x)[0]]]), rand(3)),
        Bad(pad([[-1, 0]]), rand(3)),
        Bad(pad([[1, 0]]), rand(2, 3)),
        Bad(pad([1, 0]), rand(3)),
        Bad(pad([[1, 0]], "wrap"), rand(3)),
    ),
    Record(
        "PadV2",
        Sample(
            pad(MARGINS),
            rand(2, 3),
            rand(),
            differs=Differs("The constant has a gradient.", instead=padded_by_mask),
        ),
        Sample(lambda tf, x: tf.pad(x, MARGINS, constant_values=-np.inf), rand(2, 3)),
        Sample(pad([[1, 2]]), rand(2), rand(), dtypes=("int64", "string")),
        Bad(pad(MARGINS), rand(2, 3), rand(2), differs=FOUND_EARLY),
    ),
    Record(
        "MirrorPad",
        Sample(pad(MARGINS, "REFLECT"), rand(2, 3), dtypes=("float32", "int32", "string")),
        Sample(pad([[2, 2], [0, 3]], "symmetric"), rand(2, 3)),
        Bad(pad([[3, 0]], "REFLECT"), rand(3), differs=FOUND_EARLY),
        Bad(pad([[0, 4]], "SYMMETRIC"), rand(3), differs=FOUND_EARLY),
    ),
    Record(
        "MirrorPadGrad",
        Sample(unmirror(MARGINS, "REFLECT"), rand(3, 6)),
        Sample(unmirror([[2, 2]], "SYMMETRIC"), rand(6)),
        Bad(unmirror([[2, 2]], "REFLECT"), rand(3)),
    ),
    Record(
        "ReverseV2",
        Sample(reverse([-1]), rand(2, 3), dtypes=SOME),
        Sample(reverse([2, 0]), rand(2, 2, 3)),
        Sample(reverse([0]), rand(0, 2)),
        Bad(reverse([0, -2]), rand(2, 3)),
        Bad(reverse([2]), rand(2, 3)),
        Bad(reverse(0), rand(2, 3)),
    ),
    Record("Reverse", Sample(flagged([False, True]), rand(2, 3)), Bad(flagged([True]), rand(2, 3))),
    Record(
        "ReverseSequence",
        Sample(reverse_sequence(1), rand(3, 4, 2), np.int32([3, 0, 4]), dtypes=("float32", "bool")),
        Sample(reverse_sequence(0, 2), rand(3, 1, 2), np.int64([2, 3])),
        Bad(reverse_sequence(1), rand(2, 3), np.int32([4, 0])),
        Bad(reverse_sequence(1), rand(2, 3), np.int32([-1, 0])),
        Bad(reverse_sequence(1), rand(2, 3), np.int32([1])),
    ),
    Record(
        "Roll",
        Sample(roll(-4, 1), rand(2, 3), dtypes=SOME),
        Sample(roll([1, 2, 2], [0, -1, 1]), rand(2, 3)),
        Sample(roll(1, 0), rand(0, 3)),
        Bad(roll(1, 2), rand(2, 3)),
        Bad(roll([1, 1], [0]), rand(2, 3)),
        Bad(roll(1, 0), rand()),
    ),
]
