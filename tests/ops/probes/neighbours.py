"""Small functions that belong to no larger family."""

from tests.probing import attempt


def scopes_and_loggers(tf):
    with tf.name_scope("outer"), tf.name_scope("inner"):
        inside = tf.get_current_name_scope()
    return inside, tf.get_current_name_scope(), tf.get_logger().name


def symbolic_tensors(tf):
    values = [tf.constant(1), tf.Variable(1), 1]
    traced = tf.function(lambda x: [tf.is_symbolic_tensor(y) for y in (x, *values)])
    return [tf.is_symbolic_tensor(x) for x in values], traced(tf.constant(1))


def values_that_pass_through(tf):
    x = tf.constant([1.0])
    return (
        tf.guarantee_const([1, 2]),
        tf.tuple([x, None]),
        tf.function(lambda x: tf.tuple([x, -x]))(x),
    )


def approximate_top_k(tf):
    x = tf.constant([[3.0, -1.0, 7.0, 2.0], [0.5, 9.0, -4.0, 1.0], [6.0, 4.0, 5.0, 8.0]])

    @tf.function(jit_compile=True)
    def search(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            found = tf.math.approx_max_k(x, 2), tf.nn.approx_min_k(x, 2), tf.approx_top_k(x, 2, 0)
            best = found[1].values
        return [list(pair) for pair in found], tape.gradient(best, x)

    too_demanding = tf.function(
        lambda x: tf.approx_top_k(x, 1, recall_target=2.0), jit_compile=True
    )
    return search(x), isinstance(attempt(too_demanding, x), Exception)
