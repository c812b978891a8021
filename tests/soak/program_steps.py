"""The steps of random programs. Each takes `tf`, two float tensors and a source of choices.

A step may fail on operands that do not suit it, and is then left out. Each is defined for all real
numbers and has a moderate slope, so that rounding errors stay small.
"""

import math

import numpy as np


def _axis(x, r):
    return r.randrange(len(x.shape))


def _axes(x, r):
    return r.sample(range(len(x.shape)), r.randint(1, len(x.shape)))


def _numbers(tf, like, r, *shape):
    values = [r.uniform(-1, 1) for _ in range(math.prod(shape))]
    return tf.constant(np.reshape(values, shape), like.dtype)


def _places(size, r, count=None):
    return [r.randrange(size) for _ in range(r.randint(1, 5) if count is None else count)]


def _named(tf, path):
    for part in path.split("."):
        tf = getattr(tf, part)
    return tf


def _one_of(names, apply):
    """A step that applies one of several functions, which `apply` gets in place of `tf`."""

    def step(tf, x, y, r):
        return apply(_named(tf, r.choice(names.split())), x, y, r)

    return step


def _image(tf, x):
    return tf.reshape(x, [1] * (4 - len(x.shape)) + list(x.shape))


def _window(r):
    stride = r.randint(1, 2)
    return [1, stride, stride, 1], r.choice(["SAME", "VALID"])


def convolution(tf, x, y, r):
    x, function = _image(tf, x), r.choice([tf.nn.conv2d, tf.nn.conv2d, tf.nn.depthwise_conv2d])
    sizes = r.randint(1, min(3, x.shape[1])), r.randint(1, min(3, x.shape[2]))
    weights = _numbers(tf, x, r, *sizes, x.shape[3], r.randint(1, 3))
    return function(x, weights * tf.reduce_mean(y), *_window(r))


def pool(tf, x, y, r):
    x, function = _image(tf, x), r.choice([tf.nn.max_pool2d, tf.nn.avg_pool2d])
    return function(x, [1, min(2, x.shape[1]), r.randint(1, min(3, x.shape[2])), 1], *_window(r))


def dense(tf, x, y, r):
    weights = _numbers(tf, x, r, x.shape[-1], r.randint(1, 18))
    return tf.nn.bias_add(tf.matmul(x, weights), weights[0] * tf.reduce_mean(y))


def product(tf, x, y, r):
    return tf.matmul(x, y, transpose_a=r.random() < 0.5, transpose_b=r.random() < 0.5) / 4


def contraction(tf, x, y, r):
    equations = ["...i,...i->...", "...ij,...kj->...ik", "abc,abc->b", "abc,adc->bd", "ab,cb->ca"]
    return tf.einsum(r.choice(equations), x, y) / 4


def normalised(tf, x, y, r):
    mean, variance = tf.nn.moments(x, _axes(x, r), keepdims=True)
    return tf.nn.batch_normalization(x, mean, variance, None, None, 0.25)


def cross_entropy(tf, x, y, r):
    if r.random() < 0.5:
        return tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(x * x / 8), x)
    labels = np.reshape(_places(x.shape[-1], r, math.prod(x.shape[:-1])), x.shape[:-1])
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, x)


def cut(tf, x, y, r):
    cuts = np.s_[:, :, ::-1, 1:, ::2, :-1, -1:0:-3, :1, -3:, 0, -1, None]
    return x[tuple(r.choice(cuts) for _ in x.shape)]


def reshaped(tf, x, y, r):
    sizes = r.sample(list(x.shape), len(x.shape))
    return tf.reshape(x, r.choice([sizes, [-1, *sizes[2:]], [*sizes[:-1], 1, -1][-4:]]))


def padded(tf, x, y, r):
    widths = [[r.randint(0, 1), r.randint(0, 1)] for _ in x.shape]
    return tf.pad(x, widths, r.choice(["CONSTANT", "CONSTANT", "REFLECT", "SYMMETRIC"]))


def split(tf, x, y, r):
    axis = _axis(x, r)
    first, rest = tf.split(x, [1, -1], axis)
    return r.choice([lambda: tf.concat([rest, -first], axis), lambda: rest * first])()


def gathered(tf, x, y, r):
    axis = _axis(x, r)
    if r.random() < 0.7:
        return tf.gather(x, _places(x.shape[axis], r), axis=axis)
    return tf.gather_nd(x, np.transpose([_places(n, r, 3) for n in x.shape[: axis + 1]]))


def scattered(tf, x, y, r):
    rows = np.array(_places(x.shape[0], r, y.shape[0]))
    if r.random() < 0.5:
        return tf.tensor_scatter_nd_add(x, rows[:, None], y)
    return r.choice([tf.math.unsorted_segment_sum, tf.math.unsorted_segment_mean])(y, rows, 9)


def running_sum(tf, x, y, r):
    return tf.cumsum(x, _axis(x, r), exclusive=r.random() < 0.5, reverse=r.random() < 0.5)


def branch(tf, x, y, r):
    is_more = tf.reduce_mean(y) > r.uniform(-0.3, 0.3)
    return tf.cond(is_more, lambda: tf.tanh(x) * tf.reduce_mean(y), lambda: x * x / 4)


def loop(tf, x, y, r):
    turns = tf.constant(r.randint(0, 3)) + tf.cast(tf.reduce_mean(y) > 0.01, tf.int32)
    gain = tf.tanh(tf.reduce_mean(y))
    body = lambda i, h: (i + 1, tf.sin(h) * gain + x)  # noqa: E731
    return tf.while_loop(lambda i, h: i < turns, body, (tf.constant(0), x))[1]


def scan(tf, x, y, r):
    return tf.scan(lambda h, row: tf.tanh(h / 2 + row), x, reverse=r.random() < 0.5)


def slope(tf, x, y, r):
    """A gradient inside the program, so that the program's own is of second order."""
    with tf.GradientTape() as tape:
        tape.watch(x)
        result = r.choice([tf.tanh, tf.sigmoid, tf.nn.softmax, tf.nn.softplus])(x) * tf.sin(x)
    # TensorFlow's second gradients fail on the `IndexedSlices` that a gather would send them.
    return tape.gradient(result, x) * 0.5


def gelu(tf, x, y, r):
    """TensorFlow rounds its constants to float32."""
    return tf.nn.gelu(x, r.random() < 0.5) if x.dtype == tf.float32 else tf.math.erfc(x)


_SMOOTH = "tanh sigmoid sin cos atan asinh math.erf nn.softplus nn.softsign nn.silu square"
_KINKED = "abs negative nn.relu nn.relu6 nn.elu nn.selu nn.leaky_relu math.log_sigmoid"
_OF_POSITIVES = "sqrt math.rsqrt math.log math.log1p math.reciprocal"
_OF_TWO = "add add subtract multiply multiply maximum minimum math.squared_difference"
_REDUCTIONS = "reduce_sum reduce_mean reduce_max reduce_min reduce_logsumexp math.reduce_variance"

STEPS = [
    *[_one_of(_SMOOTH, lambda f, x, y, r: f(x))] * 3,
    *[_one_of(_KINKED, lambda f, x, y, r: f(x))] * 2,
    *[_one_of(_OF_TWO, lambda f, x, y, r: f(x, y))] * 6,
    *[_one_of(_REDUCTIONS, lambda f, x, y, r: f(x, _axes(x, r), r.random() < 0.7))] * 3,
    _one_of(_OF_POSITIVES, lambda f, x, y, r: f(x * x + 0.5)),
    _one_of("exp math.expm1 sinh cosh", lambda f, x, y, r: f(x / 4)),
    _one_of("divide atan2", lambda f, x, y, r: f(x, y * y + 1)),
    _one_of("nn.softmax nn.log_softmax", lambda f, x, y, r: f(x, _axis(x, r))),
    _one_of("floor round sign", lambda f, x, y, r: f(x + r.random()) * y),
    _one_of("concat stack", lambda f, x, y, r: f([x, y], _axis(x, r))),
    lambda tf, x, y, r: x * r.uniform(-2, 2) + r.randint(-1, 1),
    lambda tf, x, y, r: (x * x + 1) ** tf.tanh(y),
    lambda tf, x, y, r: tf.reduce_prod(tf.cos(x), _axis(x, r), keepdims=True),
    lambda tf, x, y, r: tf.where(x > r.uniform(-1, 1), x, y),
    lambda tf, x, y, r: tf.clip_by_value(x, -r.random(), r.random()),
    lambda tf, x, y, r: tf.add_n([x, y, x]),
    lambda tf, x, y, r: tf.stop_gradient(x) * y,
    lambda tf, x, y, r: tf.transpose(x, r.sample(range(len(x.shape)), len(x.shape))),
    lambda tf, x, y, r: tf.tile(x, [r.choice([1, 1, 2]) for _ in x.shape]),
    lambda tf, x, y, r: tf.reverse(x, _axes(x, r)),
    lambda tf, x, y, r: tf.roll(x, r.randint(-3, 3), _axis(x, r)),
    lambda tf, x, y, r: tf.broadcast_to(x, y.shape),
    lambda tf, x, y, r: tf.linalg.band_part(x, r.randint(-1, 1), r.randint(-1, 1)),
    lambda tf, x, y, r: tf.math.top_k(x, r.randint(1, x.shape[-1])).values,
    lambda tf, x, y, r: tf.nn.sigmoid_cross_entropy_with_logits(tf.sigmoid(y), x),
    *[product, product, dense, contraction, convolution, pool, normalised, cross_entropy],
    *[cut, cut, reshaped, padded, split, gathered, scattered, running_sum],
    *[branch, loop, scan, slope, gelu],
]
