"""The functions of `tf.nn` that are made of other ops, and gradients that have no second."""

import numpy as np

from tests.ops.samples import flatten, rand
from tests.probing import attempt, differs


def _tensors(tf, *shapes, dtype="float64"):
    return [tf.constant(rand(*shape).draw(dtype, seed)) for seed, shape in enumerate(shapes)]


def _differentiated(tf, function, *shapes, dtype="float64"):
    """The results, and the gradients of the sum of their sines."""
    inputs = _tensors(tf, *shapes, dtype=dtype)
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        results = flatten(function(*inputs))
        target = [tf.sin(y) for y in results]
    return results, [tf.convert_to_tensor(g) for g in tape.gradient(target, inputs)]


def activations(tf):
    functions = {
        "silu": tf.nn.silu,
        "swish": lambda x: tf.nn.swish(x, 0.5),
        "crelu": lambda x: tf.nn.crelu(x, 0),
        "gelu": tf.nn.gelu,
        "approximate gelu": lambda x: tf.nn.gelu(x, True),
    }
    found = {name: _differentiated(tf, f, (2, 3), dtype="float32") for name, f in functions.items()}
    return found, attempt(tf.nn.gelu, [1, 2])


def moments(tf):
    def from_statistics(x):
        return tf.nn.normalize_moments(
            *tf.nn.sufficient_statistics(x, [0, -2], tf.constant(0.5, x.dtype))
        )

    return [
        _differentiated(tf, lambda x: tf.nn.moments(x, [0, -1]), (2, 3, 2)),
        _differentiated(tf, lambda x: tf.nn.moments(x, [1], keepdims=True), (2, 3)),
        _differentiated(tf, lambda x, w: tf.nn.weighted_moments(x, [0], w * w), (3, 2), (3, 1)),
        _differentiated(tf, from_statistics, (2, 3, 2)),
        tf.nn.moments(tf.constant([300.0, 0, 0, 0, 0], tf.float16), [0]),
        tf.nn.weighted_moments(tf.ones([2]), [0], tf.zeros([2])),
    ]


def normalization(tf):
    def normalize(x, mean, spread, offset=None, scale=None):
        return tf.nn.batch_normalization(x, mean, spread * spread, offset, scale, 0.25)

    x, scale = _tensors(tf, (2, 1, 2, 3), (3,), dtype="float32")
    fused = tf.compat.v1.nn.fused_batch_norm
    return [
        _differentiated(tf, normalize, (2, 3), (3,), (3,), (3,), (3,)),
        _differentiated(tf, normalize, (2, 3), (3,), (3,)),
        _differentiated(tf, lambda x: tf.nn.l2_normalize(x, 1), (2, 3)),
        tf.math.l2_normalize([[0.0, 0.0], [3.0, 4.0]], axis=1),
        tf.linalg.l2_normalize(tf.constant([3j, 4], tf.complex64)),
        list(fused(x, scale, scale)),
        list(fused(x, scale, scale, scale, scale * scale, 0, is_training=False)),
        attempt(fused, x, scale, scale, is_training=False),
    ]


def losses(tf):
    def weighted(labels, logits):
        return tf.nn.weighted_cross_entropy_with_logits(tf.sigmoid(labels), logits, 2.5)

    counts = tf.constant([0.0, 1.0, 2.0, 7.0])
    return [
        _differentiated(tf, weighted, (2, 3), (2, 3)),
        tf.nn.weighted_cross_entropy_with_logits([1.0, 0.0], [-200.0, 200.0], 2.0),
        attempt(tf.nn.weighted_cross_entropy_with_logits, [1.0], [1.0, 2.0], 2.0),
        [
            _differentiated(
                tf,
                lambda x, full=full: tf.nn.log_poisson_loss(counts, x, full),
                (4,),
                dtype="float32",
            )
            for full in (False, True)
        ],
    ]


def forms_of_convolution(tf):
    nn, image, line = tf.nn, ((1, 4, 5, 2), (2, 2, 2, 1)), ((1, 7, 2), (2, 2, 1))

    def dilated(x, w):
        def dense(parts, spatial, padding):
            return nn.convolution(parts, w, padding=padding)

        return nn.with_space_to_batch(x, [2, 3], "SAME", dense, filter_shape=tf.shape(w))

    x, w = _tensors(tf, *image)
    return [
        _differentiated(
            tf, lambda x, w: nn.conv2d(x, w, 1, "VALID"), (2, 1, 2, 2, 1), (1, 2, 1, 2)
        ),
        _differentiated(tf, lambda x, w: nn.convolution(x, w, dilations=3, padding="SAME"), *line),
        _differentiated(tf, lambda x, w: nn.convolution(x, w, [2]), (2, 2, 4, 2), line[1]),
        _differentiated(tf, dilated, *image),
        nn.atrous_conv2d_transpose(x[..., :1], w, [1, 4, 5, 2], 2, "SAME"),
        nn.atrous_conv2d_transpose(x[..., :1], w, [1, 6, 7, 2], 2, "VALID"),
        attempt(nn.convolution, x, w, 2, dilations=2),
        attempt(nn.convolution, x[0], w),
        attempt(nn.conv2d, x, w, 1, [[0, 0], [1, 1]]),
        attempt(nn.separable_conv2d, x, w, w, [1] * 4, "SAME"),
    ]


def forms_of_pooling(tf):
    def pool(kind, **options):
        return lambda x: tf.nn.pool(x, [2, 2], kind, **options)

    x = tf.ones([1, 4, 4, 1])
    return [
        _differentiated(tf, pool("MAX", dilations=[2, 3]), (2, 5, 5, 1), dtype="float32"),
        _differentiated(tf, pool("AVG", dilations=[1, 2]), (1, 3, 5, 2)),
        attempt(pool("MIN"), x),
        attempt(pool("MAX", dilations=[2, 2], padding="SAME"), x),
        attempt(pool("MAX", strides=[3, 3]), x),
        attempt(tf.nn.max_pool, x[0, 0], 2, 2, "SAME"),
        tf.nn.max_pool_with_argmax(x, 2, 2, "SAME").argmax,
    ]


def static_shapes(tf):
    def layers(x):
        y = tf.nn.conv2d(x, tf.ones([3, 3, 2, 4]), 2, "SAME")
        up = tf.nn.conv2d_transpose(y, tf.ones([3, 3, 5, 4]), [tf.shape(x)[0], 9, 8, 5], 2)
        pooled = tf.nn.pool(y, [2, 2], "AVG", dilations=[2, 2])
        return y, up, pooled, *tf.nn.moments(y, [0, 1, 2])

    traced = tf.function(layers).get_concrete_function(tf.TensorSpec([None, 9, 8, 2]))
    return [y.shape for y in traced.structured_outputs]


def morphology_gradients(tf):
    def apply(function):
        return lambda x, w: function(x, w, [1, 1, 2, 1], "SAME", "NHWC", [1, 2, 1, 1])

    functions = tf.nn.dilation2d, tf.nn.erosion2d
    return [_differentiated(tf, apply(f), (1, 3, 4, 2), (2, 3, 2)) for f in functions]


def ctc_losses(tf):
    def loss(labels, **options):
        return lambda x: tf.nn.ctc_loss(tf.constant(labels), x, [3, 1, 0], [5, 3, 2], **options)

    labels = np.int32([[1, 1, 2], [2, 0, 0], [0, 0, 0]])
    batch_major = loss(labels // 2, blank_index=-1, logits_time_major=False)
    return [
        _differentiated(tf, loss(labels), (5, 3, 3), dtype="float32"),
        _differentiated(tf, batch_major, (3, 5, 3), dtype="float32"),
        # A label may be the blank itself.
        loss(labels // 2)(*_tensors(tf, (5, 3, 3), dtype="float32")),
    ]


@differs("Labels that cannot fit have probability 0.", np.float32([np.inf, np.inf]))
def ctc_loss_of_labels_that_cannot_fit(tf):
    return tf.nn.ctc_loss(tf.constant([[1, 1], [1, 2]]), tf.zeros([2, 2, 3]), [2, 2], [2, 1])


def streams_of_candidates(tf):
    tf.random.set_seed(1)
    samplers = tf.random.uniform_candidate_sampler, tf.random.log_uniform_candidate_sampler
    return [
        list(sampler(tf.constant([[1]], tf.int64), 1, 4, True, 64, seed))
        for sampler in samplers
        for seed in (2, 2, None)
    ]


def sampled_losses(tf):
    labels = tf.constant([[1, 4], [0, 2], [3, 3]], tf.int64)

    def loss(function, **options):
        def run(weights, biases, inputs):
            tf.random.set_seed(4)
            return function(weights, biases, labels, inputs, 3, 6, num_true=2, **options)

        return _differentiated(tf, run, (6, 2), (6,), (3, 2), dtype="float32")

    given = tf.constant([1, 5, 2], tf.int64), tf.fill([3, 2], 0.5), tf.constant([0.5, 0.2, 0.3])
    return [
        loss(tf.nn.nce_loss),
        loss(tf.nn.nce_loss, sampled_values=given, remove_accidental_hits=True),
        loss(tf.nn.sampled_softmax_loss, seed=3),
    ]
