import numpy as np

from tests.probing import attempt


def _inside(tf, look, shape=(2, None), autograph=False):
    """What `look` makes of a traced tensor."""
    seen = []
    function = tf.function(lambda x: seen.append(attempt(look, x)), autograph=autograph)
    function.get_concrete_function(tf.TensorSpec(shape))
    return seen[0]


def python_cannot_have_the_value(tf):
    looks = [bool, int, float, np.array, hash, lambda x: x.numpy(), lambda x: [1][x]]
    return [_inside(tf, look) for look in looks], _inside(tf, lambda x: hasattr(x, "numpy"))


def unknown_length(tf):
    return [_inside(tf, look, shape) for look in (len, list) for shape in ([None], [], None)]


def known_length(tf):
    @tf.function
    def weighted(x):
        total = 0.0
        for row in x:
            total += row * len(x)
        return total * tf.ones([2])

    return weighted(tf.constant([1.0, 2.0, 3.0]))


def printing(tf):
    return [_inside(tf, look, shape) for look in (repr, str) for shape in ([2, None], [], None)]


def set_shape(tf):
    def refine(x):
        x.set_shape([None, 3])
        return x.shape, (x + 1).shape

    return _inside(tf, refine), _inside(tf, lambda x: x.set_shape([3, 3]))


def set_shape_survives_a_nested_call(tf):
    @tf.function
    def refine(x):
        y = x + 1
        y.set_shape([2, 3])
        return y

    return _inside(tf, lambda x: refine(x).shape)


def errors_while_tracing(tf):
    looks = [
        lambda x: x + tf.ones([3, 3]),
        lambda x: x + tf.constant(1),
        lambda x: tf.sin(tf.constant(1)),
        lambda x: tf.reduce_sum(x, 2),
        lambda x: tf.matmul(tf.ones([3, 3]), x),
    ]
    return [_inside(tf, look) for look in looks]


def error_at_run_time(tf):
    add = tf.function(lambda x, y: x + y, input_signature=[tf.TensorSpec([None])] * 2)
    return [attempt(add, tf.ones([2]), tf.ones([size])) for size in (2, 2, 2, 3, 2)]


def static_shapes_follow_integers(tf):
    looks = [
        lambda x: tf.zeros(tf.shape(x)),
        lambda x: tf.zeros([tf.shape(x)[0], 5]),
        lambda x: tf.zeros([tf.shape(x)[1], 5]),
        lambda x: tf.zeros(tf.concat([tf.shape(x), [4]], 0)),
        lambda x: tf.zeros(tf.cast(tf.shape(x), tf.int64)),
        lambda x: tf.reshape(x, [tf.shape(x)[0], -1]),
        lambda x: tf.range(tf.rank(x)),
    ]
    return [_inside(tf, lambda x, look=look: look(x).shape) for look in looks]


def known_size_is_an_index(tf):
    return _inside(tf, lambda x: list(range(tf.shape(x)[0])))


def leaked_tensor(tf):
    leaked = []
    tf.function(lambda x: leaked.append(x + 1))(tf.constant(1.0))
    uses = [
        lambda: leaked[0] + 1,
        tf.function(lambda: leaked[0] + 1),
        tf.function(lambda: leaked[0]),
        lambda: tf.function(lambda x: x)(leaked[0]),
    ]
    return [attempt(use) for use in uses]


def eager_or_not(tf):
    def lifted(x):
        with tf.init_scope():
            return tf.executing_eagerly(), (tf.constant(1) + 1).numpy()

    inside = _inside(tf, lambda x: tf.executing_eagerly())
    return tf.executing_eagerly(), inside, _inside(tf, lifted)
