"""`custom_gradient`, `recompute_grad` and `grad_pass_through`."""

import numpy as np

from tests.probing import Raises, attempt, differs


def _gradient(tf, f, *values, variables=()):
    inputs = [tf.constant(value) for value in values]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        y = f(*inputs)
    return y, tape.gradient(y, [*inputs, *variables])


def _staged(tf, f):
    return tf.function(f, autograph=False)


def _each_way(tf, f, *values, variables=()):
    """Eagerly, with the tape in a function, around one, and around two."""
    inner = _staged(tf, f)
    return [
        _gradient(tf, f, *values, variables=variables),
        _staged(tf, lambda: _gradient(tf, f, *values, variables=variables))(),
        _gradient(tf, inner, *values, variables=variables),
        _gradient(tf, _staged(tf, lambda *xs: inner(*xs)), *values, variables=variables),
        _staged(tf, lambda: _gradient(tf, inner, *values, variables=variables))(),
    ]


def the_gradient_function_replaces_that_of_the_ops(tf):
    @tf.custom_gradient
    def softplus(x):
        e = tf.exp(x)
        return tf.math.log(1 + e), lambda upstream: upstream * (1 - 1 / (1 + e))

    return _each_way(tf, lambda x: 2 * softplus(x), [100.0, 0.0])


def an_input_that_is_returned_keeps_its_other_gradients(tf):
    @tf.custom_gradient
    def reverse(x):
        return x, lambda upstream: -3 * upstream

    return _each_way(tf, lambda x: reverse(x) * x + x, 2.0)


def an_unused_output_gets_zeros(tf):
    @tf.custom_gradient
    def both(x, y):
        return (x + y, x * y), lambda a, b: (a + 10 * b + 1, None)

    return _each_way(tf, lambda x, y: both(x, y)[1], [1.0, 2.0], [3.0, 4.0])


def arguments_and_results_may_be_nests(tf):
    @tf.custom_gradient
    def f(pair, table):
        result = {"z": pair[0] * table["k"], "a": [pair[1]]}
        return result, lambda a, z: ([2 * z, 3 * a], {"k": 5 * z})

    def total(x, y, k):
        result = f([x, y], {"k": k})
        return result["z"] + 7 * result["a"][0]

    return _each_way(tf, total, 1.0, 2.0, 3.0)


def variables_are_passed_to_the_gradient_function(tf):
    w = tf.Variable([2.0, 3.0])
    frozen = tf.Variable(5.0, trainable=False)

    @tf.custom_gradient
    def f(x):
        def gradient(upstream, variables):
            assert len(variables) == 1
            return upstream * variables[0], [10 * upstream * x]

        return x * w * frozen, gradient

    return _each_way(tf, f, [1.0, 4.0], variables=[w])


def a_variable_that_is_an_argument_is_not_among_the_variables(tf):
    v = tf.Variable(3.0)

    @tf.custom_gradient
    def f(x):
        return x * x, lambda upstream: 7 * upstream

    return _each_way(tf, lambda x: f(v) * x, 2.0, variables=[v])


def a_method_has_no_gradient_for_self(tf):
    class Scale:
        factor = 4.0

        @tf.custom_gradient
        def apply(self, x):
            return x * 2, lambda upstream: upstream * self.factor

    return _each_way(tf, Scale().apply, 1.0)


def keyword_arguments_have_no_gradient(tf):
    @tf.custom_gradient
    def f(x, scale=1.0):
        return x * scale, lambda upstream: upstream * scale * 2

    return _gradient(tf, lambda x, s: f(x, scale=s), 1.0, 3.0)


def plain_arguments_count_as_inputs(tf):
    @tf.custom_gradient()
    def f(x, scale):
        return x * scale, lambda upstream: (upstream * 9, None)

    return _each_way(tf, lambda x: f(x, 2.0), 1.0)


def the_second_gradient_goes_through_what_the_first_reads(tf):
    @tf.custom_gradient
    def f(x):
        square = x * x
        return square * x, lambda upstream: 5 * square * upstream

    def second(g):
        def first(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = g(x)
            return tape.gradient(y, x)

        return _each_way(tf, first, 3.0)

    return second(f), second(_staged(tf, f))


def a_gradient_function_may_have_a_custom_gradient(tf):
    @tf.custom_gradient
    def f(x):
        @tf.custom_gradient
        def slope(x):
            return 2 * x, lambda upstream: 100 * upstream

        return x * x, lambda upstream: upstream * slope(x)

    def first(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = f(x)
        return tape.gradient(y, x)

    return _each_way(tf, first, 3.0)


def mistakes(tf):
    v = tf.Variable(1.0)

    def of(f):
        return attempt(_gradient, tf, tf.custom_gradient(f), 1.0)

    return {
        "too many": of(lambda x: (x, lambda g: (g, g))),
        "no variables argument": of(lambda x: (x * v, lambda g: g)),
        "too few for variables": of(lambda x: (x * v, lambda g, variables: (g, []))),
        "no pair": of(lambda x: x),
        "raises": of(lambda x: (x, lambda g: 1 // 0)),
    }


@differs("A gradient must have its input's shape.", Raises("InvalidArgumentError"))
def a_gradient_of_another_shape_is_refused(tf):
    return _gradient(tf, tf.custom_gradient(lambda x: (x, lambda g: tf.ones([2]))), 1.0)


def recomputing_gives_the_same_gradients(tf):
    w = tf.Variable([[0.5, -1.0], [2.0, 0.25]])
    block = tf.recompute_grad(lambda x, unused: tf.tanh(tf.matmul(x, w)))
    return _each_way(tf, lambda x, z: block(block(x, z), z), [[1.0, 0.5]], 1.0, variables=[w])


@differs("A keyword argument gets its gradient.", [np.float32(3), np.float32(2)])
def recomputing_differentiates_keyword_arguments(tf):
    block = tf.recompute_grad(lambda x, scale: x * scale)
    return _gradient(tf, lambda x, s: block(x, scale=s), 2.0, 3.0)[1]


def passing_through_has_the_gradient_of_the_identity(tf):
    return _each_way(tf, lambda x: tf.square(tf.grad_pass_through(tf.round)(x)), [1.4, 2.6])


def passing_through_an_assignment(tf):
    v = tf.Variable(1.0)
    return _gradient(tf, lambda x: tf.grad_pass_through(v.assign)(x * x), 3.0, variables=[v]), v


def registering_over_a_gradient_is_refused(tf):
    return {
        "written": attempt(tf.RegisterGradient("Exp"), lambda op, g: g),
        "none": attempt(tf.RegisterGradient("StopGradient"), lambda op, g: g),
        "no_gradient": attempt(tf.no_gradient, "Exp"),
        "not a name": attempt(tf.RegisterGradient, 3),
        "not a name for no_gradient": attempt(tf.no_gradient, 3),
    }


def jacobians_by_the_tape_and_by_differences(tf):
    compute = tf.test.compute_gradient
    m = np.array([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    return {
        "two inputs": compute(tf.matmul, [m, np.array([[0.5], [-1.0]])]),
        "float32": compute(lambda x: x * x, [tf.constant([1.0, 2.0])]),
        "delta": compute(lambda x: x * x * x, [np.float64(1)], delta=0.5),
        "complex": compute(lambda z: z * z, [np.array([1 + 2j, 3j])]),
        "complex to real": compute(tf.math.imag, [np.array([1 + 2j])]),
        "unconnected": compute(lambda x, y: 2 * x, [np.float64(1), np.ones(2)]),
        "stopped": compute(tf.stop_gradient, [np.ones(2)]),
        "empty": compute(lambda x: 2 * x, [np.ones((0, 2))]),
        "no list": attempt(compute, tf.exp, np.ones(2)),
    }
