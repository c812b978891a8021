"""Activations, biases, softmax and the losses."""

from math import inf, nan

import numpy as np

from tests.ops.samples import (
    EDGES,
    FLOATS,
    NUMBERS,
    REALS,
    Bad,
    Differs,
    Record,
    Sample,
    binary,
    rand,
    raw,
    unary,
    variable,
)

KINKS = [-1, 0, 1, 6, 7]
EXTREME = [[-inf, -inf], [inf, 1], [nan, 1], [-inf, 1], [1000, 0], [-1000, -1001]]
FAR_APART = [[90, -90, 0], [1, 2, 3]]
DISTRIBUTIONS = [[0.25, 0.25, 0.5], [0, 1, 0]]


def nn(name, *args, **kwargs):
    return lambda tf, *inputs: getattr(tf.nn, name)(*inputs, *args, **kwargs)


def activation(op, name, dtypes, *more):
    return unary(
        op,
        nn(name),
        dtypes,
        Sample(nn(name), KINKS),
        Sample(nn(name), EDGES, order=1),
        Bad(nn(name), rand(2), dtypes="complex64"),
        *more,
    )


def backprop(op, dtypes, reads="features", **attrs):
    def call(tf, gradients, x):
        return raw(tf, op, gradients=gradients, **{reads: x}, **attrs)

    return binary(op, call, dtypes, Bad(call, rand(1), rand(3)), broadcasts=False)


def bias_grad(layout):
    return lambda tf, x: raw(tf, "BiasAddGrad", out_backprop=x, data_format=layout)


def normalizer(op, name):
    return Record(
        op,
        Sample(nn(name), rand(2, 3), dtypes=FLOATS),
        Sample(nn(name), rand(4)),
        Sample(nn(name, 2), rand(2, 2, 3)),
        Sample(nn(name), FAR_APART),
        Sample(nn(name), rand(2, 3, low=25, high=29)),
        Sample(nn(name), EXTREME, dtypes=FLOATS[:3], order=0),
        Sample(nn(name), rand(0, 3)),
        Sample(nn(name), rand(2, 0)),
        Sample(
            lambda tf, x: [getattr(tf.nn, name)(x, axis) for axis in (0, -2, -1)],
            rand(2, 3, 2),
            dtypes=FLOATS[:3],
        ),
        Bad(nn(name), rand()),
        Bad(nn(name, 2), rand(2, 3)),
        Bad(nn(name, -3), rand(2, 3)),
        Bad(nn(name), rand(2), dtypes="int32"),
    )


dense = nn("softmax_cross_entropy_with_logits")
sparse = nn("sparse_softmax_cross_entropy_with_logits")


def dense_written_out(tf, labels, logits):
    return -tf.reduce_sum(labels * tf.nn.log_softmax(logits), -1)


WRITTEN_OUT = Differs(
    "TensorFlow's derivatives assume that the labels always sum to 1.", instead=dense_written_out
)


def fixed_labels(labels, axis=-1):
    return lambda tf, x: tf.nn.softmax_cross_entropy_with_logits(labels, x, axis)


def both_outputs(op):
    return lambda tf, labels, logits: raw(tf, op, features=logits, labels=labels)


dense_op = both_outputs("SoftmaxCrossEntropyWithLogits")
sparse_op = both_outputs("SparseSoftmaxCrossEntropyWithLogits")

RECORDS = [
    activation("Relu", "relu", REALS),
    activation("Relu6", "relu6", REALS),
    activation(
        "LeakyRelu",
        "leaky_relu",
        (*FLOATS, "int32"),
        [Sample(nn("leaky_relu", alpha), [*KINKS, -inf], order=1) for alpha in (0, 2.5, -1.0)],
        Bad(nn("leaky_relu", "steep"), rand(2)),
    ),
    activation(
        "Elu",
        "elu",
        FLOATS,
        Sample(
            nn("elu"),
            [-1e-6, -2e-7],
            differs=Differs(
                "exp(x) - 1 keeps its digits near zero.",
                outputs=[np.float32(np.expm1([-1e-6, -2e-7]))],
            ),
        ),
    ),
    activation(
        "Softplus",
        "softplus",
        FLOATS,
        Sample(nn("softplus"), [-200, 200], order=1),
        Sample(nn("softplus"), [-30, -31]),
    ),
    backprop("ReluGrad", REALS),
    backprop("Relu6Grad", REALS),
    backprop("LeakyReluGrad", FLOATS, alpha=0.3),
    backprop("EluGrad", FLOATS, "outputs"),
    backprop("SoftplusGrad", FLOATS),
    Record(
        "BiasAdd",
        Sample(nn("bias_add"), rand(2, 3), rand(3), dtypes=NUMBERS),
        Sample(nn("bias_add", "NWC"), rand(2, 2, 3), variable(rand(3))),
        Sample(nn("bias_add", "NCHW"), rand(2, 3, 1, 2), rand(3)),
        Sample(nn("bias_add", "NCW"), rand(2, 3, 2), rand(3)),
        Sample(nn("bias_add", [1, 2, 3]), rand(2, 3)),
        Sample(nn("bias_add"), rand(0, 3), rand(3)),
        Sample(nn("bias_add", "NCW"), rand(2, 0, 2), rand(0)),
        Bad(nn("bias_add"), rand(3), rand(3)),
        Bad(nn("bias_add"), rand(2, 3), rand(1)),
        Bad(nn("bias_add"), rand(2, 3), rand(1, 3)),
        Bad(nn("bias_add", "NCW"), rand(2, 3, 2), rand(2)),
        Bad(nn("bias_add", "CHW"), rand(2, 3), rand(3)),
    ),
    Record(
        "BiasAddGrad",
        Sample(bias_grad("NHWC"), rand(2, 3), dtypes=NUMBERS),
        Sample(bias_grad("NHWC"), rand(2, 2, 3)),
        Sample(bias_grad("NCHW"), rand(2, 3, 1, 2)),
        Sample(bias_grad("NHWC"), rand(0, 3)),
        Bad(bias_grad("NHWC"), rand(3)),
        Bad(bias_grad("CHW"), rand(2, 3)),
    ),
    unary("L2Loss", nn("l2_loss"), FLOATS, Bad(nn("l2_loss"), rand(2), dtypes="int32")),
    normalizer("Softmax", "softmax"),
    normalizer("LogSoftmax", "log_softmax"),
    Record(
        "SoftmaxCrossEntropyWithLogits",
        Sample(fixed_labels(DISTRIBUTIONS), rand(2, 3), dtypes=FLOATS),
        Sample(fixed_labels(DISTRIBUTIONS), FAR_APART),
        Sample(fixed_labels([0, 1, 0]), rand(2, 2, 3)),
        Sample(fixed_labels([0, 1, 0]), rand(3)),
        Sample(
            lambda tf, x: [fixed_labels([[0, 1], [1, 0]], axis)(tf, x) for axis in (0, 1)],
            rand(2, 2),
        ),
        Sample(dense, DISTRIBUTIONS, rand(2, 3), order=1),
        Sample(dense_op, DISTRIBUTIONS, rand(2, 3), order=0),
        Sample(dense, rand(2, 3, low=0), rand(2, 3), dtypes=FLOATS[:2], differs=WRITTEN_OUT),
        Sample(dense, rand(2, 2, 3, low=0), rand(2, 2, 3), differs=WRITTEN_OUT),
        Sample(dense, rand(2, 1, low=0), rand(2, 3), differs=WRITTEN_OUT),
        Sample(dense, [[0, 1]] * len(EXTREME), EXTREME, order=0),
        Sample(dense, np.int32([[0, 1]]), rand(1, 2)),
        Sample(dense, rand(0, 3), rand(0, 3), order=1),
        Sample(dense, rand(2, 0), rand(2, 0), order=0),
        Bad(dense, rand(2, 2), rand(2, 3)),
        Bad(dense, rand(2, 3), rand(1, 3), names="Reshape"),
        Bad(dense, rand(2, 3), rand(2, 3), dtypes="int32"),
        Bad(dense, rand(), rand(), traced=False),
        Bad(dense_op, rand(2, 2, 3), rand(2, 2, 3)),
        Bad(nn("softmax_cross_entropy_with_logits", 2), rand(2, 3), rand(2, 3), traced=False),
    ),
    Record(
        "SparseSoftmaxCrossEntropyWithLogits",
        Sample(sparse, np.int32([2, 0]), rand(2, 3), dtypes=FLOATS),
        Sample(sparse, np.int64([1, 2]), FAR_APART),
        Sample(sparse, np.int64([[2, 0], [1, 1]]), rand(2, 2, 3)),
        Sample(sparse, np.int32(1), rand(3)),
        Sample(lambda tf, x: sparse(tf, [0, 1, 1], tf.transpose(x)), rand(2, 3)),
        Sample(sparse_op, np.int32([2, 0]), rand(2, 3)),
        Sample(sparse, np.int32([1] * len(EXTREME)), EXTREME, order=0),
        Sample(sparse, np.int32([0] * len(EXTREME)), EXTREME, order=0),
        Sample(sparse, np.int32([]), rand(0, 3)),
        Bad(sparse, np.int32([0, 3]), rand(2, 3)),
        Bad(sparse, np.int64([0, -1]), rand(2, 3)),
        Bad(sparse, np.int64([0, 2**32]), rand(2, 3)),
        Bad(sparse, np.int32([0]), rand(1, 0)),
        Bad(sparse, np.int32([0]), rand(2, 3)),
        Bad(sparse, np.int32([[0], [0]]), rand(2, 3)),
        Bad(sparse, np.int32(0), rand()),
        Bad(sparse, [0, 1], rand(2, 3)),
        Bad(sparse_op, np.int32([0]), rand(2, 3)),
    ),
]
