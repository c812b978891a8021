"""Programs whose FunctionDefs TensorFlow writes, in the form of op records."""

import numpy as np

from tests.ops.samples import PLAIN, Record, Sample, rand, variable


def _dense_layer(tf, x, w, b):
    return tf.nn.softmax(tf.nn.leaky_relu(tf.nn.bias_add(tf.matmul(x, w), b), 0.3))


def _lists(tf, x):
    a, b, c = tf.split(x, 3, axis=1)
    rows = tf.unstack(tf.concat([c, a], 0), 2, axis=1)
    return [tf.add_n([a, b, c]), rows[1], x[::-1, 1:, None], x]


def _two_outputs(tf, labels, logits):
    return list(tf.raw_ops.SoftmaxCrossEntropyWithLogits(features=logits, labels=labels))


def _effects_in_order(tf, v, w, x):
    before = v.read_value()
    v.assign(w * x)
    w.assign_add(v)
    v.assign_sub(before)
    return [before, v * w]


def _calls(tf, v, x):
    square = tf.function(lambda a: (a * a, tf.reduce_sum(a)), autograph=False)
    step = tf.function(lambda a: v.assign_add(square(a)[0]) * a, autograph=False)
    return [square(x)[1], step(x) + step(x * 2)]


def _pure_calls(tf, x, y):
    inner = tf.function(lambda a, b: tf.tanh(a) * b, autograph=False)
    outer = tf.function(lambda a: inner(a, y) + inner(y, a), autograph=False)
    return outer(outer(x))


def _handle_through_identity(tf, v, x):
    tf.raw_ops.AssignAddVariableOp(resource=tf.identity(v.handle), value=x)


def _constants(tf):
    found = []
    for dtype in PLAIN:
        values = rand(2, 3).draw(dtype, 0)
        found += [tf.constant(values), tf.constant(values[0, :1]), tf.constant(values[:0])]
        found.append(tf.constant(values[1, 1], tf.as_dtype(dtype), [2, 2]))
    return found


def _seeded(tf):
    return tf.raw_ops.RandomUniform(shape=[3], dtype=tf.float32, seed=1, seed2=2)


def _with_custom_gradient(tf, x):
    return tf.custom_gradient(lambda a: (a * a, lambda g: g * 7))(x)


RECORDS = [
    Record("dense_layer", Sample(_dense_layer, rand(2, 3), variable(rand(3, 4)), rand(4))),
    Record("lists", Sample(_lists, rand(2, 6))),
    Record("two_outputs", Sample(_two_outputs, [[0.25, 0.75]], rand(1, 2), order=0)),
    Record("effects", Sample(_effects_in_order, variable(rand(2)), variable(rand(2)), rand(2))),
    Record("stateful_calls", Sample(_calls, variable(rand(3)), rand(3), order=0)),
    Record("pure_calls", Sample(_pure_calls, rand(3), rand(3))),
    Record("handle", Sample(_handle_through_identity, variable(rand(2)), rand(2), order=0)),
    Record("constants", Sample(_constants, exact=True)),
    Record("strings", Sample(lambda tf, x: x + "é", np.array([b"a", b"\xff"], object))),
    Record("seeded", Sample(_seeded, exact=True)),
    Record("custom_gradient", Sample(_with_custom_gradient, rand(2), order=0)),
]
