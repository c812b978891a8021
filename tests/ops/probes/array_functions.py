import numpy as np

from tests.probing import attempt

_MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)


def _gradient(tf, function, x=_MATRIX):
    x = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
        loss = y * y
    return y, tf.convert_to_tensor(tape.gradient(loss, x))


def repeats(tf):
    cases = [(2, None), (2, 0), ([0, 3], 0), ([2], -1), ([1, 0, 2], 1), (0, 1)]
    return [_gradient(tf, lambda x, c=case: tf.repeat(x, *c)) for case in cases], [
        tf.repeat("a", 2),
        tf.repeat(3, [2], 0),
        attempt(tf.repeat, _MATRIX, [1, 2], 1),
        attempt(tf.repeat, _MATRIX, [[1]], 1),
        attempt(tf.repeat, _MATRIX, 1, 2),
    ]


def repeats_with_unknown_sizes(tf):
    specs = tf.TensorSpec([None, 3]), tf.TensorSpec([None], tf.int32)
    f = tf.function(lambda x, n: (tf.repeat(x, n, 0), tf.repeat(x, 2, 1)), input_signature=specs)
    return f(_MATRIX, [2, 1]), f(_MATRIX, [2])


def grids(tf):
    x, y, z = [1, 2, 3], [4, 5], [6]
    return (
        [
            tf.meshgrid(*v, indexing=how)
            for v in ([], [x], [x, y], [x, y, z])
            for how in ("xy", "ij")
        ],
        attempt(tf.meshgrid, x, indexing="yx"),
        attempt(tf.meshgrid, x, sparse=True),
    )


def sequence_masks(tf):
    return (
        tf.sequence_mask([1, 3, 0]),
        tf.sequence_mask(np.int64([[1], [5]]), 2, tf.float32),
        tf.sequence_mask(2),
        tf.sequence_mask(np.int32([])),
        attempt(tf.sequence_mask, [1], [2]),
    )


def segment_averages(tf):
    averages = tf.math.unsorted_segment_mean, tf.math.unsorted_segment_sqrt_n
    ids = [2, 2], [[0, -1, 0], [2, 0, 2]]
    return [_gradient(tf, lambda x, f=f, i=i: f(x, i, 3)) for f in averages for i in ids]


def named_outputs(tf):
    top, found = tf.nn.top_k([1, 3, 2], 2), tf.unique_with_counts([2, 2, 1])
    return top.values, top.indices, found.y, found.idx, found.count, tf.unique([1]).idx


def static_shapes(tf):
    pairs = [([2, 1], [3]), ([None, 1], [4, None]), (None, [1]), ([2], [3])]
    return [attempt(tf.broadcast_static_shape, *map(tf.TensorShape, pair)) for pair in pairs]


def static_values(tf):
    seen = []

    @tf.function(input_signature=[tf.TensorSpec([2, None])], autograph=False)
    def f(x):
        sizes = tf.shape(x)
        seen.extend(map(tf.get_static_value, [x, sizes, tf.constant([1.5])]))
        partly = tf.get_static_value(tf.stack([tf.constant(2), sizes[1]]), partial=True)
        seen.extend([int(partly[0]), partly[1]])

    f.get_concrete_function()
    return seen, [tf.get_static_value(x) for x in (tf.constant([1]), 3, None, tf.Variable(1))]


def shapes_are_ensured_when_a_function_runs(tf):
    f = tf.function(lambda x: tf.ensure_shape(x, [2]), input_signature=[tf.TensorSpec([None])])
    return [attempt(f, tf.zeros([size])) for size in (2, 2, 2, 2, 3)]


def small_functions(tf):
    return (
        tf.identity_n([1, [2.0]]),
        tf.function(lambda: tf.parallel_stack([[1], [2]]))(),
        tf.required_space_to_batch_paddings([5, 4], [3, 2]),
        tf.required_space_to_batch_paddings([5], [4], [[1, 1]]),
    )


def a_prevented_gradient_is_an_error(tf):
    return _gradient(tf, lambda x: tf.raw_ops.PreventGradient(input=x, message="why"))


def gradient_of_an_overwritten_stitch(tf):
    return _gradient(tf, lambda x: tf.dynamic_stitch([[0, 1, 0]], [x]), np.float32([1, 2, 3]))[1]


def subscripts_of_variables(tf):
    v = tf.Variable(_MATRIX)
    before = v[0]
    results = [v[0, tf.constant(1) :].assign([7, 8]) + 0, v[1].assign(tf.ones([3])) + 0]
    results.append(tf.strided_slice(v, [0], [1], var=v, name="part").assign([[4.0, 4, 4]]) + 0)
    return before, results, hasattr(tf.constant([1])[0], "assign")
