"""Normalisation, `selu`, `softsign` and `in_top_k`."""

from math import inf, nan

import numpy as np

from tests.ops.samples import FLOATS, Bad, Record, Sample, binary, rand, raw, unary

IMAGE, VECTOR = rand(2, 2, 2, 3), rand(3)
RESPONSE = {"depth_radius": 1, "bias": 1.5, "alpha": 0.3, "beta": 0.75}


def normalize(name, kept=slice(1), **attrs):
    """The given statistics are constants, since no gradient flows to them."""

    def run(tf, x, scale, offset):
        mean, variance = (tf.constant(v, scale.dtype) for v in ([1, 0, -1], [0.5, 1, 2]))
        given = {"x": x, "scale": scale, "offset": offset, "mean": mean, "variance": variance}
        return raw(tf, name, **given, **attrs)[kept]

    return run


def backward(name, training):
    def run(tf, g, x):
        mean, variance = tf.nn.moments(x, [0, 1, 2]) if training else ([1.0, 0, -1], [0.5, 1, 2])
        spaces = {"reserve_space_1": mean, "reserve_space_2": variance}
        spaces = {key: tf.cast(value, x.dtype) for key, value in spaces.items()}
        if name.endswith("V3"):
            spaces["reserve_space_3"] = tf.zeros([], x.dtype)
        scale = tf.constant([0.5, -1, 2], x.dtype if name.endswith("Grad") else tf.float32)
        return raw(tf, name, y_backprop=g, x=x, scale=scale, is_training=training, **spaces)[:3]

    return run


def backward_record(name):
    # TensorFlow's second gradient in training is wrong; central differences check ours.
    training = Sample(backward(name, True), IMAGE, IMAGE, order=1)
    return Record(name, training, Sample(backward(name, False), IMAGE, IMAGE))


def in_top_k(k):
    return lambda tf, targets, predictions: tf.nn.in_top_k(targets, predictions, k)


SINGLE = rand(3, dtype="float32")
STATISTICS = normalize("FusedBatchNormV3", slice(5), exponential_avg_factor=0.25)

RECORDS = [
    unary("Selu", lambda tf, x: tf.nn.selu(x), FLOATS),
    unary("Softsign", lambda tf, x: tf.nn.softsign(x), FLOATS),
    binary(
        "SeluGrad",
        lambda tf, g, y: raw(tf, "SeluGrad", gradients=g, outputs=y),
        FLOATS,
        broadcasts=False,
    ),
    binary(
        "SoftsignGrad",
        lambda tf, g, x: raw(tf, "SoftsignGrad", gradients=g, features=x),
        FLOATS,
        broadcasts=False,
    ),
    Record(
        "FusedBatchNorm",
        Sample(normalize("FusedBatchNorm"), IMAGE, VECTOR, VECTOR),
        Sample(normalize("FusedBatchNorm", is_training=False), IMAGE, VECTOR, VECTOR),
        Sample(normalize("FusedBatchNorm", data_format="NCHW"), rand(2, 3, 2, 1), VECTOR, VECTOR),
        Bad(normalize("FusedBatchNorm"), IMAGE, rand(2), VECTOR),
        Bad(normalize("FusedBatchNorm"), rand(2, 3), VECTOR, VECTOR),
    ),
    Record(
        "FusedBatchNormV2",
        Sample(normalize("FusedBatchNormV2"), IMAGE, SINGLE, SINGLE, dtypes="float16"),
        Sample(normalize("FusedBatchNormV2"), IMAGE, VECTOR, VECTOR),
    ),
    Record(
        "FusedBatchNormV3",
        Sample(normalize("FusedBatchNormV3"), IMAGE, VECTOR, VECTOR),
        Sample(STATISTICS, IMAGE, VECTOR, VECTOR, order=0),
        Sample(
            normalize("FusedBatchNormV3", data_format="NDHWC"), rand(2, 1, 2, 1, 3), VECTOR, VECTOR
        ),
    ),
    backward_record("FusedBatchNormGrad"),
    backward_record("FusedBatchNormGradV2"),
    backward_record("FusedBatchNormGradV3"),
    Record(
        "LRN",
        Sample(lambda tf, x: tf.nn.lrn(x, **RESPONSE), rand(2, 1, 2, 4), order=1),
        Sample(lambda tf, x: tf.nn.local_response_normalization(x), IMAGE, order=1),
        Bad(lambda tf, x: tf.nn.lrn(x), rand(2, 3)),
    ),
    Record(
        "LRNGrad",
        Sample(
            lambda tf, g, x: raw(
                tf,
                "LRNGrad",
                input_grads=g,
                input_image=x,
                output_image=tf.nn.lrn(x, **RESPONSE),
                **RESPONSE,
            ),
            IMAGE,
            IMAGE,
            order=0,
        ),
    ),
    Record(
        "InTopKV2",
        Sample(in_top_k(2), np.int64([0, 3, 2, 1]), rand(4, 4)),
        Sample(
            in_top_k(1),
            np.int32([0, 1, 5, -1, 0, 0]),
            [[1, 1], [1, 1], [1, 2], [1, 2], [inf, 1], [1, nan]],
        ),
        Bad(in_top_k(1), np.int32([0, 1]), rand(3, 2)),
    ),
]
