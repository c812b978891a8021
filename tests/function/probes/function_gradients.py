import numpy as np

from tests.probing import differs


def _derivatives(tf, function, x, order):
    """The value, and each derivative up to `order`, by nested tapes."""
    if order == 0:
        return [function(x)]
    with tf.GradientTape() as tape:
        tape.watch(x)
        lower = _derivatives(tf, function, x, order - 1)
    return [*lower, tape.gradient(lower[-1], x)]


def tape_around_to_fourth_order(tf):
    f = tf.function(lambda x: tf.tanh(x) * tf.exp(x * x))
    return [_derivatives(tf, f, tf.constant([0.3, -0.8], tf.float64), 4) for _ in range(3)]


def tapes_inside_and_around(tf):
    cube = tf.function(lambda x: x * x * x * tf.sin(x))
    slope = tf.function(lambda x: _derivatives(tf, cube, x, 1)[1])
    return _derivatives(tf, slope, tf.constant(0.7, tf.float64), 2)


def unknown_dimensions(tf):
    w = tf.Variable([[1.0, 2.0], [3.0, -4.0]], dtype=tf.float64)

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.float64)])
    def f(x):
        return tf.reduce_mean(tf.square(tf.matmul(x, w) + tf.reduce_max(x, 0)))

    batches = [np.arange(2.0 * size).reshape(size, 2) for size in (1, 3, 2)]
    return [_derivatives(tf, f, tf.constant(batch), 2) for batch in batches]


def variables_are_watched(tf):
    w, frozen, given = tf.Variable(2.0), tf.Variable(3.0, trainable=False), tf.Variable(5.0)
    inner = tf.function(lambda v: w * w * frozen * v)
    outer = tf.function(lambda v: inner(v) + w)

    def gradients(f):
        with tf.GradientTape() as tape:
            y = f(given)
        return tape.gradient(y, [w, frozen, given])

    return [(gradients(f), tf.function(gradients)(f)) for f in (inner, outer, inner)]


def second_derivative_by_a_variable(tf):
    w = tf.Variable(2.0)
    f = tf.function(lambda x: w * w * w * x)
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            y = f(tf.constant(5.0))
        slope = inner.gradient(y, w)
    return slope, outer.gradient(slope, w)


def capture_watched_only_later(tf):
    scale = tf.constant(3.0)
    f = tf.function(lambda x: x * scale * scale)
    x = tf.constant(2.0)
    plain = [f(x) for _ in range(3)]
    with tf.GradientTape() as tape:
        tape.watch(scale)
        y = f(x)
    return plain, tape.gradient(y, scale)


def capture_of_an_enclosing_trace(tf):
    @tf.function
    def f(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.function(lambda: x * x)()
        return tape.gradient(y, x)

    return f(tf.constant(3.0))


def forward_runs_once_and_saves_snapshots(tf):
    w, calls = tf.Variable(2.0), tf.Variable(0)

    @tf.function
    def f(x):
        y = x * w
        w.assign(w * 10)
        calls.assign_add(1)
        return y * w

    results = []
    for _ in range(4):
        x = tf.constant(3.0)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = f(x)
        w.assign(2.0)
        results.append(tape.gradient(y, [x, w]))
    return results, calls


def gradient_sees_the_same_random_draw(tf):
    f = tf.function(lambda x: x * tf.random.uniform([4]))
    y, slope = _derivatives(tf, f, tf.ones([4]), 1)
    return y == slope


def mixed_results(tf):
    f = tf.function(lambda x, n: (x, x * x, x * x, n + 1, None, 2.0))
    x = tf.constant(3.0)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        results = f(x, tf.constant(1))
    seeded = tape.gradient(results[:3], x, [tf.constant(seed) for seed in (1.0, 10.0, 100.0)])
    return results, [tape.gradient(y, x) for y in results[:3]], seeded


def one_tensor_as_two_arguments(tf):
    f = tf.function(lambda a, b: a * a * b)
    return _derivatives(tf, lambda x: f(x, x), tf.constant(2.0), 3)


def unused_argument(tf):
    x, y = tf.constant(1.0), tf.constant(2.0)
    with tf.GradientTape() as tape:
        tape.watch([x, y])
        z = tf.function(lambda x, y: x * 2)(x, y)
    return tape.gradient(z, [x, y])


@differs("Unconnected is None, as it is without tf.function.", [np.float32(2), None])
def source_of_another_result(tf):
    x, y = tf.constant(1.0), tf.constant(2.0)
    with tf.GradientTape() as tape:
        tape.watch([x, y])
        z, _ = tf.function(lambda x, y: (x * 2, y * 3))(x, y)
    return tape.gradient(z, [x, y])


def training_step(tf):
    w, b = tf.Variable([[0.5], [-0.5]]), tf.Variable([0.1])

    @tf.function
    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(tf.matmul(x, w) + b - y))
        for variable, gradient in zip([w, b], tape.gradient(loss, [w, b]), strict=True):
            variable.assign_sub(0.1 * gradient)
        return loss

    x, y = np.float32([[1, 2], [0, -1], [2, 1]]), np.float32([[1], [0], [2]])
    return [step(x, y) for _ in range(5)], w, b
