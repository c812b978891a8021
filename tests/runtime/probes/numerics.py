from contextlib import contextmanager

from tests.probing import attempt


@contextmanager
def _checking(tf):
    tf.debugging.enable_check_numerics()
    tf.debugging.enable_check_numerics()
    try:
        yield
    finally:
        tf.debugging.disable_check_numerics()


def the_op_that_gives_nan_or_inf_raises(tf):
    x = tf.constant([-1.0, 0.0])
    with _checking(tf):
        errors = [
            attempt(tf.sqrt, x),
            attempt(lambda: 1 / x),
            attempt(tf.function(lambda x: tf.math.is_nan(tf.sqrt(x))), x),
        ]
        fine = tf.exp(x), tf.constant(7) // 2
    return errors, "Sqrt" in str(errors[0]), "Sqrt" in str(errors[2]), fine, tf.sqrt(x)


def gradients_are_checked(tf):
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.sqrt(x)
        return tape.gradient(y, x)

    with _checking(tf):
        return [attempt(f, tf.constant(x)) for f in (slope, tf.function(slope)) for x in (4.0, 0.0)]
