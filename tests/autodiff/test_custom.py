"""Custom gradients through functions, and recomputation. See also `probes/custom_gradients.py`."""

import gc
import math
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest

import keenflow as tf
from keenflow import runtime
from tests.autodiff.ways import compiled, each_mode, each_way, gradient_of
from tests.jit.observing import plan_of


@tf.custom_gradient
def steep(x):
    """x², with 5x² for a gradient."""
    square = x * x
    return square, lambda upstream: 5 * square * upstream


@each_way
@each_mode
def test_a_custom_gradient_is_used_in_both_modes(way, mode):
    found = way(mode, lambda x: steep(2 * x) + steep(x))(tf.constant([1.0, 3.0]))
    assert found.numpy().tolist() == [45, 405]


@each_way
@each_mode
def test_a_gradient_function_may_call_its_own_function(way, mode):
    @tf.custom_gradient
    def fast(x):
        return tf.exp(x), lambda upstream: 2 * upstream * fast(x)

    third = way(lambda f: mode(gradient_of(gradient_of(f))), fast)
    assert float(third(tf.constant(1.0))) == pytest.approx(8 * math.e)


@each_way
def test_an_unused_output_gets_zeros_of_its_shape(way):
    @tf.custom_gradient
    def both(x):
        return (x, tf.concat([x, x], 0), tf.size(x)), lambda a, b, n: a * tf.reduce_sum(b + 1)

    assert way(gradient_of, lambda x: both(x)[0])(tf.ones([2])).numpy().tolist() == [4, 4]


@each_way
def test_keyword_arguments_work_in_functions_too(way):
    scaled = tf.custom_gradient(lambda x, by: (x, lambda upstream: by * upstream))
    assert float(way(gradient_of, lambda x: scaled(x, by=x + 1))(tf.constant(2.0))) == 3


@each_way
def test_the_second_gradient_reaches_a_variable_that_the_first_reads(way):
    v = tf.Variable(3.0)

    @tf.custom_gradient
    def f(x):
        return x * v, lambda upstream, variables: (upstream * v * v, [None])

    def mixed(f):
        def derivative(x):
            with tf.GradientTape() as tape:
                first = gradient_of(f)(x)
            return tape.gradient(first, v)

        return derivative

    assert float(way(mixed, f)(tf.constant(1.0))) == 6


def test_a_variable_passed_to_a_function_reaches_the_gradient_function():
    @tf.function
    def f(x, v):
        def body(x):
            return x * v, lambda upstream, variables: (upstream * variables[0], [7 * upstream])

        return tf.custom_gradient(body)(x)

    x = tf.constant(1.0)
    for value in (2.0, 3.0):
        v = tf.Variable(value)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = f(x, v)
        assert list(map(float, tape.gradient(y, [x, v]))) == [value, 7]


def test_a_gradient_function_may_read_a_tensor_of_an_enclosing_function():
    @tf.function
    def outer(x):
        slope = x + 10
        return tf.function(tf.custom_gradient(lambda x: (x, lambda g: g * slope)))(x)

    assert [float(gradient_of(outer)(tf.constant(x))) for x in (1.0, 2.0)] == [11, 12]


def test_each_call_of_a_function_has_its_own_saved_values():
    inner = tf.function(steep)
    twice = tf.function(lambda x: inner(inner(x)))
    assert [float(gradient_of(twice)(tf.constant(x))) for x in (1.0, 2.0)] == [25, 1600]


def test_a_gradient_function_fails_only_when_a_gradient_reaches_it():
    def refuse(upstream):
        raise ArithmeticError("no gradient")

    f = tf.function(lambda x: (x * x, tf.custom_gradient(lambda x: (x, refuse))(x)))
    assert float(gradient_of(lambda x: f(x)[0])(tf.constant(3.0))) == 6
    with pytest.raises(ArithmeticError, match="no gradient"):
        gradient_of(lambda x: f(x)[1])(tf.constant(3.0))


def test_a_function_that_is_not_differentiated_never_runs_the_gradient_function():
    calls = []
    f = compiled(tf.custom_gradient(lambda x: (x + 1, calls.append)))
    assert float(f(tf.constant(1.0))) == 2
    assert calls == []


def test_a_trace_with_a_custom_gradient_does_not_keep_its_first_argument():
    f, x = tf.function(steep), tf.ones([3])
    f(x)
    argument = weakref.ref(x)
    del x
    gc.collect()
    assert argument() is None


def test_a_used_tape_frees_what_the_gradient_function_holds():
    held = []

    @tf.custom_gradient
    def f(x):
        e = tf.exp(x)
        held.append(weakref.ref(e))
        return e + 1, lambda upstream: upstream * e

    x = tf.constant(0.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = f(x)
    assert held[0]() is not None
    tape.gradient(y, x)
    assert held[0]() is None


def test_a_decorated_function_keeps_its_name_and_can_be_pickled():
    assert steep.__name__ == "steep"
    assert pickle.loads(pickle.dumps(steep)) is steep


@each_way
@each_mode
def test_a_recomputed_function_has_second_derivatives(way, mode):
    second = way(lambda f: mode(gradient_of(f)), tf.recompute_grad(lambda x: tf.sin(x) * x))
    assert float(second(tf.constant(1.0))) == pytest.approx(2 * math.cos(1) - math.sin(1))


@each_way
def test_a_tensor_passed_twice_to_a_recomputed_function_counts_once_each(way):
    product = tf.recompute_grad(lambda a, b, times: times * a * b)
    assert float(way(gradient_of, lambda x: product(x, x, 2))(tf.constant(3.0))) == 12


def test_a_method_can_be_recomputed():
    class Layer:
        weight = tf.Variable(3.0)

        @tf.recompute_grad
        def __call__(self, x):
            return x * self.weight * self.weight

    with tf.GradientTape() as tape:
        y = Layer()(tf.constant(2.0))
    assert float(tape.gradient(y, Layer.weight)) == 12


SIZE = 50_000


def block(x):
    for _ in range(10):
        x = tf.sin(x)
    return x


def arrays_held(f, x):
    """How many arrays like `x` a tape holds once `f` has run, and the gradient."""
    with tf.GradientTape() as tape:
        tape.watch(x)
        f(x)
        tracemalloc.start()
        y = f(x)
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    return round(held / (4 * SIZE)), tape.gradient(y, x)


@pytest.mark.parametrize("stage", [lambda f: f, tf.function], ids=["eager", "function"])
def test_recomputing_frees_the_intermediates(stage):
    x = tf.ones([SIZE])
    plain, expected = arrays_held(stage(block), x)
    lean, found = arrays_held(stage(tf.recompute_grad(block)), x)
    assert (plain, lean) == (10, 1)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def interpreted_peak(f, x):
    concrete = tf.function(f).get_concrete_function(x)
    tracemalloc.start()
    try:
        concrete(x)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def compiled_peak(f, x):
    return plan_of(f, x).arena_bytes


@pytest.mark.parametrize("peak", [interpreted_peak, compiled_peak])
def test_recomputing_inside_a_function_lowers_its_peak_memory(peak):
    x, w = tf.ones([SIZE // 10, 10]), tf.eye(10)

    def layers(x):
        for _ in range(4):
            x = tf.tanh(x @ w)
        return x

    def arrays(f):
        return peak(gradient_of(lambda x: f(f(f(f(f(f(x))))))), x) / (4 * SIZE)

    assert arrays(tf.recompute_grad(layers)) < 15 < 22 < arrays(layers)


def test_a_serialised_function_keeps_its_ops_and_refuses_to_guess_a_custom_gradient():
    concrete = tf.function(steep).get_concrete_function(tf.TensorSpec([]))
    parsed = runtime.Function.parse(runtime.Function.from_concrete(concrete).serialize())
    x = tf.constant(3.0)
    assert float(parsed(x)[0]) == 9
    with pytest.raises(LookupError, match="not in the FunctionDef"):
        gradient_of(lambda x: parsed(x)[0])(x)
