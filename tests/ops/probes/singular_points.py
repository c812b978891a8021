"""Values and gradients where a plain formula gives NaN, raises or loses its digits."""

from math import inf, nan

import numpy as np

from tests.probing import differs

_SINGULAR = [
    [[0, 0], [0, 0]],
    [[0]],
    [[1, 2], [2, 4]],
    [[2, 0, 0], [0, 0, 1], [0, 0, 0]],
    [[[1, 0], [0, 1]], [[1, 2], [2, 4]], [[0, 1], [1, 0]], [[0, 0], [0, 0]]],
    np.zeros((0, 2, 2)),
]


def _with_gradient(tf, function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return y, tape.gradient(y, x)


def _each_way(tf, function, x, dtype="float32"):
    """Eagerly, then in a trace that knows only the rank, often enough that it is compiled."""
    x = tf.constant(np.asarray(x, dtype))
    spec = tf.TensorSpec([None] * len(x.shape), x.dtype)
    traced = tf.function(
        lambda x: _with_gradient(tf, function, x), input_signature=[spec], autograph=False
    )
    return _with_gradient(tf, function, x), [traced(x) for _ in range(4)][::3]


def _hessian(tf, function, x):
    x = tf.constant(x, tf.float64)
    with tf.GradientTape() as tape:
        tape.watch(x)
        gradient = _with_gradient(tf, function, x)[1]
    return tape.jacobian(gradient, x)


def norms_of_zero(tf):
    functions = [
        tf.norm,
        lambda x: tf.norm(x, 2, 1),
        lambda x: tf.norm(x, "fro", (0, 1)),
        lambda x: tf.linalg.normalize(x, axis=1)[1],
        lambda x: tf.math.reduce_euclidean_norm(x, 1),
    ]
    inputs = [[[0, 0], [0, 0]], [[0, 0], [3, 4]]]
    dtypes = ["float32", "complex128"]
    return [_each_way(tf, f, x, dtype) for f in functions for x in inputs for dtype in dtypes]


def spectral_norm_of_zero(tf):
    return _with_gradient(tf, lambda x: tf.norm(x, 2, (0, 1)), tf.zeros([2, 2]))


def pairwise_distances(tf):
    def distances(x):
        return tf.norm(x[:, None] - x[None], axis=-1)

    points = [[0.0, 0], [3, 4], [3, 4]]
    return _each_way(tf, distances, points), _hessian(tf, distances, points)


@differs("Subnormal numbers are kept.", 2.0**-70)
def norm_with_a_subnormal_square(tf):
    return float(tf.norm([2.0**-70, 0]))


def masked_out_poles(tf):
    def masked(function):
        return lambda x: tf.where(x > 0, function(x), 0)

    functions = [tf.sqrt, tf.math.rsqrt, tf.math.reciprocal]
    dtypes = ["float16", "float32", "float64"]
    return [_each_way(tf, masked(f), [0, -1, 4, nan], dtype) for f in functions for dtype in dtypes]


def unused_deviation_of_a_constant(tf):
    return _each_way(tf, lambda x: tf.math.reduce_std(x, 1)[1], [[2, 2], [1, 3]])


def infinite_clip_norms(tf):
    def both(limit):
        return lambda x: tf.clip_by_norm(x, limit) + tf.clip_by_global_norm([x], limit)[0][0]

    def by_an_input(x):
        return both(x[0])(x[1:])

    limits = [inf, 1e39, tf.constant(inf), tf.constant(1, tf.float64)]
    return [
        [_each_way(tf, both(limit), [3, 4]) for limit in limits],
        [_each_way(tf, by_an_input, [limit, 3, 4]) for limit in (inf, 1)],
        tf.clip_by_norm([inf, 1], inf),
        tf.clip_by_global_norm([tf.constant([inf, 1])], inf),
        tf.clip_by_global_norm([tf.constant([3, 4], tf.float16)], 1.0, tf.constant(5.0)),
    ]


@differs("TensorFlow refuses limits that broadcast.", np.float32([[3, 4], [0.6, 0.8]]))
def a_clip_norm_for_each_row(tf):
    return tf.clip_by_norm([[3.0, 4], [3, 4]], tf.constant([[inf], [1]]), 1)


def singular_determinants(tf):
    functions = [tf.linalg.det, tf.linalg.logdet]
    return [_each_way(tf, f, x, "float64") for f in functions for x in _SINGULAR]


def determinants_out_of_range(tf):
    return [_each_way(tf, tf.linalg.det, np.diag([size, 2 * size])) for size in (1e-25, 1e25)]


def logdet_of_any_matrix(tf):
    return [
        _each_way(tf, tf.linalg.logdet, [[1, 2], [3, 4]], "float64"),
        _each_way(tf, tf.linalg.logdet, [[1j, 2], [0, 3]], "complex128"),
        _each_way(tf, tf.linalg.logdet, [[1j, 2], [0, 0]], "complex128"),
        tuple(tf.linalg.slogdet([[nan, 0], [0, 1]])),
    ]


@differs("The gradient is the conjugate of the cofactors.", np.complex128([[4, 2j], [-2, -1j]]))
def complex_cofactors(tf):
    return _with_gradient(tf, tf.linalg.det, tf.constant([[1j, 2], [2j, 4]]))[1]


# The determinant is ad - bc.
_DET_HESSIAN = np.fliplr(np.diag([1.0, -1, -1, 1])).reshape(2, 2, 2, 2)


@differs("It is right at repeated singular values.", [_DET_HESSIAN] * 2)
def second_derivative_of_det(tf):
    return [_hessian(tf, tf.linalg.det, x) for x in ([[1, 0], [0, 1]], [[1, 2], [2, 4]])]


def variance_beside_a_rounded_mean(tf):
    return _each_way(tf, lambda x: tf.nn.moments(x, [0])[1], [1e7, 1e7 + 1, 1e7 + 1])


def running_logsumexp_after_a_mask(tf):
    return _each_way(tf, lambda x: tf.math.cumulative_logsumexp(x), [-1e7, 1, 2])


def tails(tf):
    """Each is alone in its tensor, so that it is compared by its own size."""
    return [
        [_each_way(tf, tf.nn.selu, [x]) for x in (-20, -50, 0)],
        tf.math.real(tf.math.log1p(tf.constant(1e-10 + 1e-10j, tf.complex64))),
        tf.math.zeta([1e25, inf], 2.0),
        _with_gradient(tf, tf.math.special.bessel_k1e, tf.constant(0.0)),
    ]


@differs("At 0 the slope is ((1 - label) - label * weight) / 2.", np.float32([0.5, -1]))
def weighted_cross_entropy_at_zero(tf):
    def loss(logits):
        return tf.nn.weighted_cross_entropy_with_logits([0.0, 1], logits, 2.0)

    return _with_gradient(tf, loss, tf.zeros(2))[1]


@differs("The saturation is 1 - red / blue.", np.float32([-0.25, 0, 0]))
def saturation_with_a_channel_of_zero(tf):
    return _with_gradient(tf, lambda x: tf.image.rgb_to_hsv(x)[1], tf.constant([0.0, 2, 4]))[1]
