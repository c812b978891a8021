import numpy as np

from tests.probing import attempt

_TABLE = np.arange(8, dtype=np.float32).reshape(4, 2)


def _shown(tf, gradient):
    if isinstance(gradient, tf.IndexedSlices):
        return "slices", gradient.values, gradient.indices, gradient.dense_shape, gradient.shape
    return gradient


def _gradient(tf, function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x) ** 2
    return tape.gradient(y, x)


def _uses(tf):
    return {
        "rows": lambda x: tf.gather(x, [[3], [1], [3]]),
        "one row": lambda x: tf.gather(x, 2),
        "lookup": lambda x: tf.nn.embedding_lookup(x, np.int64([1, 1])),
        "clipped": lambda x: tf.nn.embedding_lookup(x, [0, 3], max_norm=2.0),
        "through identity": lambda x: tf.gather(tf.identity(x), [1]),
        "twice": lambda x: tf.gather(x, [1]) + tf.gather(x, [2]),
        "also dense": lambda x: tf.gather(x, [1]) + x + tf.gather(x, [2]),
        "after an op": lambda x: tf.gather(x * 2, [1]),
        "columns": lambda x: tf.gather(x, [1], axis=1),
        "points": lambda x: tf.gather_nd(x, [[1, 0]]),
    }


def gradients_for_a_variable(tf):
    v = tf.Variable(_TABLE)
    return {name: _shown(tf, _gradient(tf, use, v)) for name, use in _uses(tf).items()}


def gradients_for_a_tensor(tf):
    x = tf.constant(_TABLE)
    return {name: _shown(tf, _gradient(tf, use, x)) for name, use in _uses(tf).items()}


def gradients_inside_a_function(tf):
    v = tf.Variable(_TABLE)
    f = tf.function(lambda rows: _gradient(tf, lambda x: tf.gather(x, rows), v))
    return [_shown(tf, f(tf.constant([row, 1])))[:4] for row in range(4)]


def gradients_through_a_call_a_branch_and_a_loop(tf):
    v = tf.Variable(_TABLE)

    def loop(x):
        step = lambda i, total: (i + 1, total * 0.5 + tf.gather(x, i))  # noqa: E731
        return tf.while_loop(lambda i, _: i < tf.constant(3), step, (0, tf.zeros([2])))[1]

    def branch(x):
        return tf.cond(x[0, 1] > 0, lambda: tf.gather(x, [2]), lambda: x[:1])

    functions = [tf.function(f) for f in (lambda x: tf.gather(x, [1, 1]), loop, branch)]
    return [
        tf.convert_to_tensor(way(lambda f=f, x=x: _gradient(tf, f, x))())
        for f in functions
        for x in (v, tf.constant(_TABLE))
        for way in (lambda g: g, tf.function)
    ]


def a_variable_of_unknown_shape(tf):
    v = tf.Variable(_TABLE, shape=[None, 2])
    dense = lambda: tf.convert_to_tensor(_gradient(tf, lambda x: tf.gather(x, [[1]]), v))  # noqa: E731
    return dense(), tf.function(dense)()


def higher_orders(tf):
    v = tf.Variable(_TABLE)
    with tf.GradientTape(persistent=True) as outer:
        first = _gradient(tf, lambda x: tf.gather(x, [1, 3, 1]) ** 2, v)
        targets = first.values, tf.convert_to_tensor(first) ** 2
    return [tf.convert_to_tensor(outer.gradient(target, v)) for target in targets]


def jacobians(tf):
    found = []
    for x in (tf.Variable(_TABLE), tf.constant(_TABLE)):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            y = tf.gather(x, [1, 3]) ** 2
        found += [tape.jacobian(y, x), tape.jacobian(y, x, parallel_iterations=3)]
    return found


def a_table_in_parts(tf):
    parts = [tf.Variable(_TABLE[:2]), tf.Variable(_TABLE[2:])]
    with tf.GradientTape() as tape:
        rows = tf.nn.embedding_lookup(parts, [[3, 0], [2, 3]])
    return rows, [_shown(tf, gradient) for gradient in tape.gradient(rows, parts)]


def as_a_value(tf):
    slices = tf.IndexedSlices(tf.ones([2, 2]), tf.constant([2, 2]), tf.constant([3, 2]))
    unsized = tf.IndexedSlices(slices.values, slices.indices)
    return (
        tf.convert_to_tensor(slices),
        tf.ones([3, 2]) * slices,
        tf.reduce_sum(slices),
        _shown(tf, -slices),
        _shown(tf, tf.identity(slices)),
        (slices.dtype, unsized.shape, tf.is_tensor(slices), slices in {slices}, slices == unsized),
        attempt(tf.convert_to_tensor, unsized),
        tf.nest.flatten(slices, expand_composites=True),
        tf.Variable(tf.zeros([3, 2])).assign_sub(slices),
    )


def kept_sparse(tf):
    slices = tf.IndexedSlices(tf.ones([2, 2]), tf.constant([2, 2]), tf.constant([3, 2]))
    (clipped, dense), norm = tf.clip_by_global_norm([slices, tf.ones([5])], 1.0)
    kept = clipped, tf.clip_by_norm(slices, 1.0), tf.cast(slices, tf.float64)
    return [_shown(tf, x) for x in kept], dense, norm, tf.add_n([slices, slices])


def as_an_argument(tf):
    spec = tf.IndexedSlicesSpec([None, 2], tf.float32, tf.int32, tf.int32)
    f = tf.function(lambda x: tf.convert_to_tensor(x) + 1, input_signature=[spec])
    slices = tf.IndexedSlices(tf.ones([1, 2]), tf.constant([1]), tf.constant([2, 2]))
    return f(slices), spec.is_compatible_with(slices), spec.value_type is tf.IndexedSlices


def updates_of_a_variable(tf):
    v = tf.Variable(_TABLE)
    before = v.read_value()
    after = v.scatter_sub(_gradient(tf, lambda x: x.sparse_read([1, 1]), v)) + 0
    v.batch_scatter_update(tf.IndexedSlices(tf.ones([4, 1]), tf.constant([[0], [1], [1], [0]])))
    return before, after, v + 0, attempt(v.scatter_add, _TABLE)
