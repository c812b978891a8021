import numpy as np

from tests.probing import attempt, differs

_X = np.float32([[0.5, -1.0, 2.0], [1.5, 0.25, -0.75]])
_W = np.float32([[1.0, -2.0], [0.5, 0.25], [-1.5, 1.0]])


def _taped(tf, function, *values, **options):
    sources = [tf.constant(x) for x in values]
    with tf.GradientTape(**options) as tape:
        tape.watch(sources)
        target = function(*sources)
    return tape, target, *sources


def _both(tf, function, value, persistent=False, **options):
    """The results of `jacobian` and `batch_jacobian`."""
    found = {}
    for method in ("jacobian", "batch_jacobian"):
        tape, y, x = _taped(tf, function, value, persistent=persistent)
        found[method] = attempt(getattr(tape, method), y, x, **options)
    return found


def _layer(tf):
    return lambda x: tf.tanh(x @ _W) * tf.reduce_sum(x * x, 1, keepdims=True)


def of_a_layer(tf):
    return _both(tf, _layer(tf), _X)


def in_chunks(tf):
    return {n: _both(tf, _layer(tf), _X, True, parallel_iterations=n) for n in (2, 3, 100)}


def bad_chunks(tf):
    return {n: _both(tf, _layer(tf), _X, parallel_iterations=n) for n in (1, 0, -1)}


def as_a_loop(tf):
    return {
        (persistent, n): _both(
            tf, _layer(tf), _X, persistent, experimental_use_pfor=False, parallel_iterations=n
        )
        for persistent in (True, False)
        for n in (None, 1)
    }


def as_a_loop_in_a_function(tf):
    def both(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = _layer(tf)(x)
        return tape.jacobian(y, x, experimental_use_pfor=False)

    return tf.function(both)(_X)


def scalars_and_vectors(tf):
    scalars = [_both(tf, tf.square, 2.0), _both(tf, tf.reduce_sum, _X)]
    return _both(tf, tf.square, _X[0]), [each["jacobian"] for each in scalars]


def nested_sources_and_variables(tf):
    w, idle, x = tf.Variable(_W), tf.Variable([1.0]), tf.constant(_X)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = tf.sin(x @ w)
    sources = {"w": w, "rest": (x, [idle])}
    return tape.jacobian(y, sources), tape.jacobian(y, sources, "zero"), tape.jacobian(y, [])


def a_variable_as_the_target(tf):
    v = tf.Variable(_X)
    with tf.GradientTape(persistent=True) as tape:
        pass
    return tape.jacobian(v, v), tape.batch_jacobian(v, v)


def the_source_as_the_target(tf):
    return _both(tf, lambda x: x, _X)


def unconnected(tf):
    return {
        (how, pfor): _both(
            tf,
            lambda x: tf.ones([2, 2]),
            _X,
            True,
            unconnected_gradients=how,
            experimental_use_pfor=pfor,
        )
        for how in ("none", "zero", "other")
        for pfor in (True, False)
    }


def an_unused_float64_source_gives_float64_zeros(tf):
    function = tf.function(lambda x: tf.constant([[1.0], [2.0]], tf.float64))
    return [
        _both(tf, function, np.float64(_X), True, experimental_use_pfor=pfor)
        for pfor in (True, False)
    ]


@differs("TensorFlow divides by zero.", {"batch_jacobian": np.zeros((0, 7, 3), np.float32)})
def an_empty_target(tf):
    return _both(tf, lambda x: x @ tf.ones([3, 7]), np.zeros((0, 3), np.float32))


def an_empty_target_of_a_full_source(tf):
    return _both(tf, lambda x: tf.zeros([0, 7]) * tf.reduce_sum(x), _X)["jacobian"]


def empty_rows(tf):
    return _both(tf, lambda x: x[:, :0], _X)


def other_dtypes(tf):
    return {
        "wider": _both(tf, lambda x: tf.cast(x, tf.float64) ** 2, _X),
        "integer": _both(tf, lambda x: tf.cast(x, tf.int32), _X),
        "complex": _both(tf, lambda x: x * x, np.complex64(_X + 1j)),
        "half": _both(tf, lambda x: x * x, np.float16(_X)),
    }


def batch_sizes_must_agree(tf):
    return _both(tf, tf.transpose, _X)["batch_jacobian"]


def a_tape_that_is_not_persistent_is_used_up(tf):
    found = []
    for method in ("jacobian", "batch_jacobian"):
        tape, y, x = _taped(tf, tf.square, _X)
        getattr(tape, method)(y, x)
        found += [attempt(getattr(tape, method), y, x), attempt(tape.gradient, y, x)]
    return found


def a_source_must_be_given(tf):
    tape, y, x = _taped(tf, tf.square, _X, persistent=True)
    return attempt(tape.jacobian, y, None), tape.jacobian(y, x).shape


def inside_the_block_of_its_tape(tf):
    x = tf.constant(_X[0])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        first = tape.jacobian(x**3, x)
        later = x * x
    return first, tape.gradient(later, x)


def hessian(tf):
    x = tf.constant(_X)
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = _layer(tf)(x)
        first = inner.batch_jacobian(y, x)
    return outer.jacobian(first, x)


def unknown_shapes(tf):
    def run(method, shape):
        def body(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = tf.sin(x) * tf.reduce_sum(x, -1, keepdims=True)
            return getattr(tape, method)(y, x)

        function = tf.function(body, input_signature=[tf.TensorSpec(shape)])
        return function(_X), function.get_concrete_function().output_shapes

    return {
        (method, str(shape)): attempt(run, method, shape)
        for method in ("jacobian", "batch_jacobian")
        for shape in ([2, 3], [None, 3], [None, None], None)
    }


def batch_sizes_that_turn_out_to_differ(tf):
    @tf.function(input_signature=[tf.TensorSpec([None, None])])
    def body(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.transpose(x)
        return tape.batch_jacobian(y, x)

    return [attempt(body, x) for x in (_X, _X[:1], _X[:, :1])]


# vectorized_map


def map_over_nests(tf):
    def row(given):
        return {"sum": given["a"] + given["b"][0], "shared": tf.constant(1), "plain": 2.0}

    return tf.vectorized_map(row, {"a": _X, "b": (tf.Variable([1.0, 2.0]),)})


def map_broadcasts_a_single_row(tf):
    return tf.vectorized_map(lambda pair: pair[0] * pair[1], (_X, _X[:1]))


def map_of_nothing(tf):
    return tf.vectorized_map(lambda x: tf.reduce_sum(x * _X, 0), np.zeros((0, 3), np.float32))


def map_returns_none(tf):
    return tf.vectorized_map(lambda x: [x, None], _X)


def map_refuses(tf):
    return {
        "unequal": attempt(tf.vectorized_map, lambda p: p[0][0] + p[1][0], (_X, _W)),
        "misfit": attempt(tf.vectorized_map, lambda x: x + tf.ones([2]), _X),
        "no loop": attempt(tf.vectorized_map, tf.where, _X > -9, fallback_to_while_loop=False),
        "ragged": attempt(tf.vectorized_map, tf.where, np.array([[True, True], [True, False]])),
    }


def map_loops_where_it_must(tf):
    return tf.vectorized_map(lambda i: tf.range(i, i + 2), tf.constant([3, 5]), warn=False)


def map_is_not_eager(tf):
    return tf.vectorized_map(lambda x: tf.executing_eagerly(), _X)


@differs("TensorFlow writes for the first row only.", [2, 2.5])
def map_writes_once_for_each_row(tf):
    count, total = tf.Variable(0), tf.Variable(0.0)

    def row(x):
        count.assign_add(1)
        total.assign_add(tf.reduce_sum(x))
        return x

    tf.vectorized_map(row, _X, warn=False)
    return [int(count), float(total)]


def map_draws_for_each_row(tf):
    tf.random.set_seed(3)
    return [tf.vectorized_map(lambda x: tf.random.uniform([2], seed=4), _X) for _ in range(2)]


def map_gives_gradients_of_each_example(tf):
    w = tf.Variable(_W)

    def row(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.tanh(x[None] @ w))
        return tape.gradient(loss, w)

    with tf.GradientTape() as outer:
        each = tf.vectorized_map(row, _X)
        norm = tf.reduce_sum(each * each)
    return each, outer.gradient(norm, w)


def map_in_a_map(tf):
    def row(x):
        return tf.vectorized_map(tf.function(lambda w: w * tf.reduce_max(x)), _W)

    return tf.vectorized_map(row, _X)


def map_with_an_unknown_size(tf):
    function = tf.function(
        lambda x, y: tf.vectorized_map(lambda p: tf.nn.softmax(p[0] + p[1]), (x, y)),
        input_signature=[tf.TensorSpec([None, 3])] * 2,
    )
    shape = function.get_concrete_function().output_shapes
    return shape, function(_X, _X), function(_X[:1], _X), function(_X[:0], _X[:0])
