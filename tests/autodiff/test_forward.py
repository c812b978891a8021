"""Forward mode, alone and nested. What TensorFlow answers is in `probes/accumulators.py`."""

import gc
import itertools
import math
import threading
import tracemalloc
import weakref

import numpy as np
import pytest

import keenflow as tf
from keenflow.core.op import all_ops
from keenflow.core.state import local
from tests.autodiff.ways import each_way, gradient_of, tangent_of

ForwardAccumulator = tf.autodiff.ForwardAccumulator


def orders(count):
    mixes = list(itertools.product([tangent_of, gradient_of], repeat=count))
    names = ["_over_".join(mode.__name__[:-3] for mode in mix) for mix in mixes]
    return pytest.mark.parametrize("modes", mixes, ids=names)


def composed(modes):
    def transform(f):
        for mode in reversed(modes):
            f = mode(f)
        return f

    return transform


def curve(x):
    """exp(2x) + x⁴, through ops with tangent rules, without them, and with several outputs."""
    a, b = tf.unstack(tf.exp(tf.stack([x, x])), 2)
    square = tf.reshape(x * x, [1, 1])
    return a * b + tf.reduce_sum(tf.matmul(square, square))


@each_way
@orders(2)
def test_modes_nest_in_any_order(way, modes):
    second = way(composed(modes), curve)(tf.constant(0.5, tf.float64))
    assert float(second) == pytest.approx(4 * math.e + 3)


@pytest.mark.parametrize("stage", [lambda f: f, tf.function], ids=["eager", "function"])
@orders(3)
def test_modes_nest_three_deep_with_functions_between(stage, modes):
    f = curve
    for mode in modes:
        f = mode(stage(f))
    assert float(f(tf.constant(0.5, tf.float64))) == pytest.approx(8 * math.e + 12)


@orders(3)
def test_modes_nest_three_deep_around_one_function(modes):
    third = composed(modes)(tf.function(curve))(tf.constant(0.5, tf.float64))
    assert float(third) == pytest.approx(8 * math.e + 12)


@each_way
def test_nested_accumulators_keep_their_tangents_apart_when_a_value_is_used_twice(way):
    def cube(x):
        h = tf.identity(x)
        return h * h * h

    assert float(way(composed([tangent_of] * 2), cube)(tf.constant(0.7))) == pytest.approx(4.2)


@each_way
@pytest.mark.parametrize("eagerly", [True, False])
def test_running_functions_eagerly_does_not_change_a_tangent(way, eagerly):
    tf.config.run_functions_eagerly(eagerly)
    try:
        assert float(way(tangent_of, lambda x: x * x)(tf.constant(3.0))) == 6
    finally:
        tf.config.run_functions_eagerly(False)


@each_way
def test_an_accumulator_around_a_tape_gives_a_hessian_vector_product(way):
    w = tf.Variable([1.0, 2.0])

    def product(loss):
        def of(vector):
            with ForwardAccumulator(w, vector) as accumulator:
                with tf.GradientTape() as tape:
                    value = loss(tf.constant(2.0))
                gradient = tape.gradient(value, w)
            return accumulator.jvp(gradient)

        return of

    found = way(product, lambda k: k * w[0] * w[0] * w[1])(tf.constant([1.0, 10.0]))
    np.testing.assert_allclose(found, 2 * np.array([[4, 2], [2, 0]]) @ [1, 10])


def test_watching_twice_adds_the_tangents():
    x = tf.constant(3.0)
    with ForwardAccumulator(x, 2.0) as accumulator:
        accumulator._watch(x, 5.0)
        assert float(accumulator.jvp(x * x)) == 42


def test_an_op_with_no_forward_rule_uses_its_gradient(monkeypatch):
    monkeypatch.setattr(all_ops()["Sin"], "tangent", None)
    assert float(tangent_of(tf.sin)(tf.constant(1.0))) == pytest.approx(math.cos(1))


def test_a_forward_rule_is_preferred_to_the_gradient(monkeypatch):
    monkeypatch.setattr(all_ops()["Sin"], "tangent", lambda forward, tangent: 7 * tangent)
    assert float(tangent_of(tf.sin)(tf.constant(1.0))) == 7


def test_a_tangent_passes_through_a_copy_of_a_handle():
    v = tf.Variable([1.0, 2.0])
    with ForwardAccumulator(v, tf.constant([3.0, 4.0])) as accumulator:
        (handle,) = tf.raw_ops.IdentityN(input=[v.handle])
        y = tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)
    assert accumulator.jvp(y).numpy().tolist() == [3, 4]


def test_a_tangent_is_broadcast_to_its_primal_or_refused():
    x = tf.constant([1.0, 2.0])
    assert ForwardAccumulator(x, 3.0).jvp(x).numpy().tolist() == [3, 3]
    with pytest.raises(tf.errors.InvalidArgumentError):
        ForwardAccumulator(x, tf.ones([3]))
    with pytest.raises(TypeError, match="tensor or a variable"):
        ForwardAccumulator(1.0, 1.0)


def test_an_error_inside_leaves_nothing_watching():
    x = tf.constant(1.0)
    failing = tf.custom_gradient(lambda x: (x, lambda upstream: 1 // 0))
    with pytest.raises(ZeroDivisionError), tf.GradientTape(), ForwardAccumulator(x, 1.0):
        failing(x)
    assert local.state.watcher is None


def test_an_accumulator_sees_only_its_own_thread():
    x, results = tf.constant(3.0), []
    with ForwardAccumulator(x, 1.0) as accumulator:
        thread = threading.Thread(target=lambda: results.append(x * x))
        thread.start()
        thread.join()
    assert accumulator.jvp(results) == [None]


def test_tangents_are_freed_with_the_accumulator():
    x = tf.constant(3.0)
    with ForwardAccumulator(x, 1.0) as accumulator:
        y = x * x
    tangent = weakref.ref(accumulator.jvp(y))
    assert tangent() is not None
    del accumulator
    assert tangent() is None


def descend(x):
    return x - 0.01 * gradient_of(lambda x: tf.reduce_sum(tf.tanh(x)))(x)


@pytest.mark.parametrize(
    "step",
    [lambda x: tf.sin(tf.concat(tf.split(x, 2), 0)), tf.function(tf.sin), descend],
    ids=["ops", "function", "tape"],
)
def test_memory_does_not_grow_with_the_length_of_the_computation(step):
    x = tf.ones([1000])
    gc.disable()
    try:
        with ForwardAccumulator(x, x) as outer, ForwardAccumulator(x, x) as inner:
            for _ in range(5):
                x = step(x)
            tracemalloc.start()
            for _ in range(100):
                x = step(x)
            held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert outer.jvp(inner.jvp(x)) is not None
    assert held < 25 * 4000
