import numpy as np

from tests.probing import Raises, attempt, differs


def _at(tf, body, x=(1.0, 2.0)):
    return attempt(tf.function(body, autograph=False), tf.constant(x))


def sources_of_every_kind(tf):
    v, outside = tf.Variable([3.0, 4.0]), tf.constant(5.0)

    def body(x):
        middle = x * v
        y = tf.reduce_sum(middle * middle * outside)
        return tf.gradients(y, [x, v, middle, outside, y, x + 1])

    return _at(tf, body)


def options(tf):
    def body(x):
        doubled, idle = 2 * x, tf.ones([3])
        ys = [doubled * x, tf.sin(x)]
        return [
            tf.gradients(ys, x),
            tf.gradients(ys, x, [tf.constant([1.0, -1.0]), None]),
            tf.gradients(ys, [x, doubled], stop_gradients=doubled),
            tf.gradients(ys, idle, unconnected_gradients="zero"),
            tf.gradients(ys, x, aggregation_method=tf.AggregationMethod.EXPERIMENTAL_TREE),
        ]

    return _at(tf, body)


def higher_orders(tf):
    def body(x):
        y = tf.reduce_prod(x) ** 3
        return tf.gradients(tf.gradients(y, x), x), tf.hessians(y, x)

    x = tf.constant([1.0, 2.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        (first,) = tf.function(lambda x: tf.gradients(x**3, x))(x)
    return _at(tf, body), tape.gradient(first, x)


def effects_happen_once(tf):
    v = tf.Variable([3.0, 4.0])

    def body(x):
        noise = tf.random.uniform([2])
        y = x * v * noise
        v.assign_add([1.0, 1.0])
        by_x, by_v = tf.gradients(y, [x, v])
        return by_x / noise, by_v / noise

    return _at(tf, body), v


def control_flow_and_custom_gradients(tf):
    @tf.custom_gradient
    def blocked(x):
        scale = 3 * x
        return tf.stop_gradient(x), lambda g: g * scale

    def body(x):
        y = tf.cond(x[0] > 0, lambda: x * x, lambda: -x)
        _, y = tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, y * x), (0, y))
        return tf.gradients(y, x), tf.gradients(blocked(2 * x) ** 2, x)

    return _at(tf, body)


def not_eagerly(tf):
    x = tf.constant(1.0)
    return tf.gradients(x, x)


@differs("A tape would miss what is traced again.", Raises("NotImplementedError"))
def not_under_a_tape(tf):
    def body(x):
        with tf.GradientTape():
            return tf.gradients(x * x, x)

    return _at(tf, body)


@differs("It would have to run twice.", Raises("NotImplementedError"))
def not_through_a_branch_with_effects(tf):
    v = tf.Variable(np.float32(1))
    return _at(
        tf, lambda x: tf.gradients(tf.cond(x[0] > 0, lambda: x * v.assign_add(1), x.__neg__), x)
    )
