"""The functions that make tensors without one op of their own."""

import numpy as np

from tests.probing import attempt, differs


@differs("One element is repeated whatever its rank.", {"([[True]], [3])": np.ones(3, bool)})
def constant_with_a_shape(tf):
    cases = [
        ([1, 2], [2, 1]),
        (1.5, [2, 2]),
        ([[True]], [3]),
        ("a", 2),
        ([], [0, 3]),
        (1, [0]),
        ([1], []),
        ([1, 2], [3]),
        ([], [2]),
        (1, [-1]),
        (1, [None]),
        (1, [2**20, 2**20]),
    ]
    return {repr(case): attempt(tf.constant, case[0], shape=case[1]) for case in cases}


def tensors_as_values(tf):
    x = tf.range(4)
    return [
        tf.constant(x, shape=tf.TensorShape([2, 2])),
        tf.constant(tf.Variable(1.0)),
        attempt(tf.constant, x, tf.float32),
        attempt(tf.convert_to_tensor, x, tf.float32),
        tf.convert_to_tensor(x, dtype_hint=tf.float32),
        tf.convert_to_tensor(1, dtype_hint="float64"),
        tf.convert_to_tensor(1.5, dtype_hint=tf.int32),
        tf.convert_to_tensor(x) is x,
    ]


def shapes_for_zeros_and_ones(tf):
    shapes = [3, (), [2, 0], np.array([2, 1]), [np.int64(2)], tf.TensorShape([1, 2]), range(1, 3)]
    shapes += [[tf.constant(2), 1], [-1], [-1, -1], [2.0], [None, 2], None, [[2]], [2**40]]
    shapes += [tf.TensorShape([None]), tf.constant([2.0]), [2**30] * 3]
    return [attempt(make, shape) for shape in shapes for make in (tf.zeros, tf.ones)]


def dtypes_for_zeros_and_ones(tf):
    dtypes = [tf.bool, tf.string, "bfloat16", np.uint8, tf.complex64, None]
    return [attempt(make, [2], dtype) for dtype in dtypes for make in (tf.zeros, tf.ones)]


def results_are_distinct_to_a_tape(tf):
    a, b = tf.ones([]), tf.ones([])
    with tf.GradientTape() as tape:
        tape.watch(a)
        y = a * b * tf.ones([])
    return tape.gradient(y, [a, b])


def cached_arguments_keep_their_types(tf):
    x = tf.zeros([2, 1])
    return [attempt(tf.reshape, x, shape) for shape in ([1, 2], [1.0, 2], (1, 2), [True, True])]


def plain_values_to_join(tf):
    return [
        tf.stack([]),
        tf.stack([1, 2.0]),
        tf.stack([[1, 2], [3, 4]], 1),
        tf.stack(np.ones((2, 1))),
        attempt(tf.stack, [[1], [2, 3]]),
        tf.concat([[1.0], [2]], 0),
        attempt(tf.concat, [[1], [2.0]], 0),
        tf.concat([np.ones(1), tf.ones(1)], 0),
        tf.concat(tf.ones(2), 0),
        tf.unstack(tf.zeros([0])),
        tf.one_hot([], 2),
        tf.one_hot(np.int16([1]), 2),
        tf.size([1, 2], tf.float32),
    ]


def identity_matrices(tf):
    return [
        tf.eye(2),
        tf.eye(0),
        tf.eye(3, 2, dtype=tf.int32),
        tf.eye(tf.constant(2), 3, [2, 1], tf.bool),
        attempt(tf.eye, -1),
        attempt(tf.eye, 2, -1),
        attempt(tf.eye, 2.0),
        attempt(tf.eye, 2**20),
    ]


def evenly_spaced(tf):
    return [
        tf.linspace(0.1, 0.9, 7).numpy().tolist(),
        [attempt(tf.linspace, 0.0, 1.0, num) for num in (-1, 0, 1, 2)],
        tf.linspace(0, 1, 3),
        tf.linspace([0.0, 1.0], 5.0, tf.constant(3), axis=-1),
        tf.linspace([[0.0], [1.0]], [2.0, 3.0], 3, axis=1),
    ]


def gradient_of_linspace(tf):
    start, stop = tf.constant([0.0, 1.0]), tf.constant(3.0)
    with tf.GradientTape() as tape:
        tape.watch([start, stop])
        y = tf.square(tf.linspace(start, stop, 4))
    return tape.gradient(y, [start, stop])


def static_shapes_in_a_trace(tf):
    found = []

    def body(x):
        rows, columns = tf.unstack(tf.shape(x))
        results = [
            tf.reshape(x, [tf.shape(x)[0], 4]),
            tf.zeros([rows, columns, 2]),
            tf.ones(tf.concat([[3], tf.shape(x)[1:]], 0)),
            tf.zeros_like(x, tf.int32),
            tf.random.normal(tf.shape(x)),
            tf.broadcast_to(1.0, tf.shape(x)[1:]),
            tf.range(tf.rank(x)),
            tf.eye(3),
            tf.linspace(0.0, 1.0, 5),
            x[:, ::2],
            x[1:, None, -1],
        ]
        found.extend(y.shape.as_list() for y in results)

    tf.function(body, autograph=False).get_concrete_function(tf.TensorSpec([None, 4]))
    return found
