"""Pools and morphology. The gradients of morphology are in the probes of `nn_functions`."""

from math import inf, nan

import numpy as np

from tests.ops.samples import FLOATS, Bad, Differs, Record, Sample, rand, raw

PADS = [[0, 0], [1, 0], [1, 2], [0, 0]]
PLANAR = {"ksize": [1, 2, 3, 1], "strides": [1, 1, 2, 1], "padding": "SAME"}
VOLUMETRIC = {"ksize": [1, 2, 2, 1, 1], "strides": [1, 1, 2, 1, 1], "padding": "SAME"}
MORPHOLOGY = {"strides": [1, 1, 2, 1], "rates": [1, 2, 1, 1], "padding": "SAME"}
IMAGE, POOLED = rand(2, 3, 4, 2), rand(2, 3, 2, 2)
VOLUME, POOLED_VOLUME = rand(1, 2, 3, 2, 2), rand(1, 2, 2, 2, 2)


def pool(name, *arguments, **options):
    return lambda tf, x: getattr(tf.nn, name)(x, *arguments, **options)


def channels_first(name):
    def instead(tf, x):
        pooled = pool(name, **PLANAR)(tf, tf.transpose(x, [0, 2, 3, 1]))
        return tf.transpose(pooled, [0, 3, 1, 2])

    differs = Differs("TensorFlow has only NHWC on a CPU.", instead=instead)
    return Sample(pool(name, [2, 3], [1, 2], "SAME", "NCHW"), rand(1, 2, 3, 4), differs=differs)


def backward(name, attrs):
    def run(tf, x, g):
        y = tf.nn.max_pool(x, **attrs)
        return raw(tf, name, orig_input=x, orig_output=y, grad=g, **attrs)

    return run


def spread(name, sizes, attrs):
    return lambda tf, g: raw(tf, name, orig_input_shape=sizes, grad=g, **attrs)


def morphology(name, padding):
    return lambda tf, x, w: getattr(tf.nn, name)(x, w, [1, 1, 2, 1], padding, "NHWC", [1, 2, 1, 1])


def morphology_backprop(name):
    def run(tf, x, w, g):
        return raw(tf, name, input=x, filter=w, out_backprop=g, **MORPHOLOGY)

    return Record(name, Sample(run, IMAGE, rand(2, 3, 2), POOLED, order=0))


RECORDS = [
    Record(
        "MaxPool",
        Sample(pool("max_pool", **PLANAR), IMAGE, dtypes=(*FLOATS, "int32", "uint8")),
        Sample(pool("max_pool2d", 2, 2, "VALID"), rand(1, 5, 4, 1)),
        Sample(pool("max_pool1d", 3, 2, "SAME"), rand(2, 6, 1)),
        Sample(pool("max_pool2d", [2, 3], 2, PADS), rand(1, 3, 3, 2), order=1),
        Sample(pool("max_pool2d", 2, 1, "SAME"), [[[[1], [1]], [[1], [1]]]]),
        Sample(pool("max_pool2d", 2, 2, "SAME"), rand(0, 2, 2, 1)),
        Sample(pool("max_pool2d", [1, 1, 1, 2], [1, 1, 1, 2], "VALID"), rand(1, 1, 2, 4), order=0),
        Sample(
            pool("max_pool1d", 2, 2, "VALID"),
            [[[1], [nan], [-inf], [-inf]]],
            order=0,
            differs=Differs("A maximum keeps NaN and -inf.", outputs=[[[[nan], [-inf]]]]),
        ),
        channels_first("max_pool2d"),
        Bad(pool("max_pool2d", 2, 2, "SAME"), rand(2, 2, 1)),
        Bad(pool("max_pool2d", 4, 1, "VALID"), rand(1, 2, 2, 1)),
        Bad(pool("max_pool2d", 0, 1, "VALID"), IMAGE, traced=False),
        Bad(pool("max_pool2d", 2, 0, "VALID"), IMAGE, traced=False),
        Bad(pool("max_pool2d", [2, 2, 2, 1], 1, "VALID"), IMAGE, traced=False),
    ),
    Record(
        "MaxPoolGrad",
        Sample(backward("MaxPoolGrad", PLANAR), IMAGE, POOLED),
        Bad(backward("MaxPoolGrad", PLANAR), IMAGE, IMAGE, traced=False),
    ),
    Record("MaxPoolGradGrad", Sample(backward("MaxPoolGradGrad", PLANAR), IMAGE, IMAGE)),
    Record(
        "MaxPoolV2",
        Sample(lambda tf, x: raw(tf, "MaxPoolV2", input=x, **PLANAR), IMAGE),
        Sample(
            lambda tf, x, k: raw(tf, "MaxPoolV2", input=x, ksize=k, strides=k, padding="VALID"),
            IMAGE,
            np.int32([1, 2, 2, 1]),
        ),
    ),
    Record("MaxPoolGradV2", Sample(backward("MaxPoolGradV2", PLANAR), IMAGE, POOLED, order=1)),
    Record("MaxPoolGradGradV2", Sample(backward("MaxPoolGradGradV2", PLANAR), IMAGE, IMAGE)),
    Record("MaxPool3D", Sample(pool("max_pool3d", **VOLUMETRIC), VOLUME)),
    Record("MaxPool3DGrad", Sample(backward("MaxPool3DGrad", VOLUMETRIC), VOLUME, POOLED_VOLUME)),
    Record("MaxPool3DGradGrad", Sample(backward("MaxPool3DGradGrad", VOLUMETRIC), VOLUME, VOLUME)),
    Record(
        "MaxPoolWithArgmax",
        Sample(pool("max_pool_with_argmax", **PLANAR), IMAGE),
        Sample(pool("max_pool_with_argmax", 2, 2, "VALID", include_batch_in_index=True), IMAGE),
    ),
    Record(
        "AvgPool",
        Sample(pool("avg_pool", **PLANAR), IMAGE, dtypes=FLOATS),
        Sample(pool("avg_pool2d", 2, 2, "VALID"), rand(1, 5, 4, 1)),
        Sample(pool("avg_pool2d", [3, 9], [3, 9], "SAME"), IMAGE),
        Sample(pool("pool", [3], "AVG", [2], "SAME"), rand(2, 6, 1)),
        channels_first("avg_pool2d"),
        Bad(pool("avg_pool2d", 2, 2, "SAME"), rand(2, 2, 1)),
    ),
    Record(
        "AvgPoolGrad",
        Sample(spread("AvgPoolGrad", [2, 3, 4, 2], PLANAR), POOLED),
        Bad(spread("AvgPoolGrad", [2, 3, 4], PLANAR), POOLED),
    ),
    Record("AvgPool3D", Sample(pool("avg_pool3d", **VOLUMETRIC), VOLUME)),
    Record(
        "AvgPool3DGrad", Sample(spread("AvgPool3DGrad", [1, 2, 3, 2, 2], VOLUMETRIC), POOLED_VOLUME)
    ),
    Record(
        "Dilation2D",
        Sample(
            morphology("dilation2d", "SAME"),
            IMAGE,
            rand(2, 3, 2),
            dtypes=("float32", "int32"),
            order=0,
        ),
        Sample(morphology("erosion2d", "VALID"), IMAGE, rand(2, 2, 2), order=0),
        Bad(morphology("dilation2d", "SAME"), IMAGE, rand(2, 2, 3)),
    ),
    morphology_backprop("Dilation2DBackpropInput"),
    morphology_backprop("Dilation2DBackpropFilter"),
]
