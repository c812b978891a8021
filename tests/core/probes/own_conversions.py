import numpy as np

from tests.probing import attempt


def _registered(tf, *functions):
    """A new class each time, since nothing can be unregistered."""

    class Box:
        pass

    for function, priority in functions:
        tf.register_tensor_conversion_function(Box, function, priority)
    return Box()


def _giving(tf, number):
    return lambda value, dtype=None, name=None, as_ref=False: tf.constant(number, dtype)


def a_registered_class_converts_everywhere(tf):
    box = _registered(tf, (_giving(tf, [1, 2]), 100))
    return [
        tf.convert_to_tensor(box),
        tf.convert_to_tensor(box, tf.float64),
        tf.constant([3.0, 4.0]) * box,
        tf.reduce_sum(box),
        tf.function(lambda: tf.square(box))(),
    ]


def the_lowest_priority_that_answers_wins(tf):
    def declining(*args, **kwargs):
        return NotImplemented

    box = _registered(tf, (_giving(tf, 1), 90), (_giving(tf, 2), 50), (declining, 10))
    return tf.convert_to_tensor(box)


def bad_conversions(tf):
    register = tf.register_tensor_conversion_function
    no_tensor = _registered(tf, (lambda *args, **kwargs: 1.0, 100))
    wrong_dtype = _registered(tf, (lambda *args, **kwargs: tf.constant(1), 100))
    return [
        attempt(tf.convert_to_tensor, no_tensor),
        attempt(tf.convert_to_tensor, wrong_dtype, tf.float32),
        [attempt(register, kind, _giving(tf, 1)) for kind in (int, np.ndarray, (float,), "text")],
        attempt(register, type(no_tensor), None),
    ]


def the_tf_tensor_protocol(tf):
    x = tf.constant([1.0, 2.0])

    class Doubled:
        def __tf_tensor__(self, dtype=None, name=None):
            return tf.cast(2 * x, dtype or tf.float32)

    with tf.GradientTape() as tape:
        tape.watch(x)
        y = x * Doubled()
    return y, tape.gradient(y, x), tf.convert_to_tensor(Doubled(), tf.float64)


def a_variable_that_skips_its_constructor(tf):
    class Backed(tf.Variable):
        def __init__(self):
            self._dtype, self._shape = tf.float32, tf.TensorShape([1, 2])

        dtype = property(lambda self: self._dtype)
        shape = property(lambda self: self._shape)

        def value(self):
            return tf.constant([[10.0, 20.0]])

    tf.register_tensor_conversion_function(Backed, _giving(tf, [[1.0, 2.0]]))
    v, x = Backed(), tf.ones([1, 2])
    return [tf.tanh(v), x + v, 1 + v, -v, tf.matmul(v, v, transpose_b=True), tf.reduce_sum(v)]


def lists_of_sizes_are_taken_as_integers(tf):
    x = tf.constant([[1.0, 2.0]])
    return (
        tf.tile(x, [tf.constant(2.0), 1]),
        tf.reduce_sum(x, [True]),
        attempt(tf.tile, x, [1.5, 1]),
    )


def references_can_be_the_keys_of_a_nest(tf):
    keyed = {tf.constant(number).ref(): number for number in range(3)}
    return sorted(tf.nest.flatten(keyed)), attempt(sorted, [*keyed, 1])
