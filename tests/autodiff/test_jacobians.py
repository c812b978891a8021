"""Jacobians against the mathematics. TensorFlow's answers are in the probes of the same name."""

import tracemalloc

import numpy as np
import pytest

import keenflow as tf
from keenflow.core import state

RANDOM = np.random.RandomState(0)
X, W = RANDOM.uniform(-1, 1, (4, 3)), RANDOM.uniform(-1, 1, (3, 2))
SLOPES = 1 - np.tanh(X @ W) ** 2
OF_EACH_ROW = np.einsum("bj,ij->bji", SLOPES, W)
OF_ALL_ROWS = np.einsum("bji,bc->bjci", OF_EACH_ROW, np.eye(4))


def layer(x):
    return tf.tanh(x @ W)


def derivative(function, method="jacobian", persistent=False, **options):
    def differentiated(x):
        with tf.GradientTape(persistent=persistent) as tape:
            tape.watch(x)
            y = function(x)
        return getattr(tape, method)(y, x, **options)

    return differentiated


def of_any_size(function):
    return tf.function(function, input_signature=[tf.TensorSpec([None, None], tf.float64)])


STAGINGS = {
    "eager": lambda function: function,
    "interpreted": lambda function: tf.function(function, jit_compile=False),
    "compiled": lambda function: tf.function(function, jit_compile=True),
    "any_size": of_any_size,
}
staged = pytest.mark.parametrize("stage", STAGINGS.values(), ids=STAGINGS)


def assert_close(got, expected):
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, atol=1e-12)


@staged
@pytest.mark.parametrize("inner", [layer, tf.function(layer)], ids=["ops", "call"])
@pytest.mark.parametrize(
    "options",
    [{}, {"parallel_iterations": 3}, {"experimental_use_pfor": False, "persistent": True}],
    ids=["whole", "chunks", "loop"],
)
def test_the_jacobians_of_a_layer(stage, inner, options):
    x = tf.constant(X)
    assert_close(stage(derivative(inner, **options))(x), OF_ALL_ROWS)
    assert_close(stage(derivative(inner, "batch_jacobian", **options))(x), OF_EACH_ROW)


@staged
@pytest.mark.parametrize("inner", [layer, tf.function(layer)], ids=["ops", "call"])
def test_a_jacobian_of_a_jacobian_is_the_hessian(stage, inner):
    curvature = -2 * np.tanh(X @ W) * SLOPES
    hessian = derivative(derivative(inner, "batch_jacobian"), "batch_jacobian")
    assert_close(stage(hessian)(tf.constant(X)), np.einsum("bj,ij,kj->bjik", curvature, W, W))


@staged
def test_forward_mode_differentiates_a_jacobian(stage):
    def along_ones(x):
        with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as accumulator:
            first = derivative(layer, "batch_jacobian")(x)
        return accumulator.jvp(first)

    expected = np.einsum("bj,ij,kj->bji", -2 * np.tanh(X @ W) * SLOPES, W, W)
    assert_close(stage(along_ones)(tf.constant(X)), expected)


@staged
def test_a_jacobian_follows_a_custom_gradient(stage):
    @tf.custom_gradient
    def steeper(x):
        y = layer(x)
        return y, lambda g: 3 * tf.matmul(g * (1 - y * y), W, transpose_b=True)

    for inner in (steeper, tf.function(steeper)):
        assert_close(stage(derivative(inner))(tf.constant(X)), 3 * OF_ALL_ROWS)


@staged
def test_a_jacobian_passes_through_recomputation(stage):
    assert_close(stage(derivative(tf.recompute_grad(layer)))(tf.constant(X)), OF_ALL_ROWS)


@staged
@pytest.mark.parametrize(
    "times_3x",
    [
        lambda g, x: tf.function(lambda h: 3 * h * x)(g),
        lambda g, x: tf.function(lambda: tf.function(lambda: 3 * g * x)())(),
        lambda g, x: tf.cond(tf.reduce_max(x) < 5, lambda: 3 * g * x, lambda: g),
        lambda g, x: tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y + g), (0, g))[1] * x,
    ],
    ids=["forward_value", "upstream", "cond", "while_loop"],
)
def test_a_trace_that_begins_in_a_gradient_function_sees_its_tensors(stage, times_3x):
    square = tf.custom_gradient(lambda x: (x * x, lambda g: times_3x(g, x)))
    got = stage(derivative(square, "batch_jacobian"))(tf.constant(X))
    assert_close(got, np.einsum("bi,ij->bij", 3 * X, np.eye(3)))


@staged
def test_a_function_that_captures_the_upstream_gradient_is_traced_again(stage):
    latest = {}
    doubled = tf.function(lambda: 2 * latest["upstream"])

    def gradient(upstream):
        latest["upstream"] = upstream
        return doubled()

    of_rows = derivative(tf.custom_gradient(lambda x: (x, gradient)), "batch_jacobian")
    for _ in range(2):
        assert_close(stage(of_rows)(tf.constant(X)), np.stack([2 * np.eye(3)] * 4))


@staged
@pytest.mark.parametrize("options", [{}, {"experimental_use_pfor": False, "persistent": True}])
def test_a_target_that_ignores_its_source_gives_zeros_of_its_own_dtype(stage, options):
    constant = tf.function(lambda x: tf.ones([4, 2], tf.float64))
    got = stage(derivative(constant, "batch_jacobian", **options))(tf.constant(X))
    assert got.dtype == tf.float64
    assert_close(got, np.zeros((4, 2, 3)))


@staged
@pytest.mark.parametrize("options", [{}, {"experimental_use_pfor": False, "persistent": True}])
def test_an_empty_target_gives_an_empty_jacobian(stage, options):
    empty = derivative(lambda x: tf.zeros([0, 7], x.dtype) * tf.reduce_sum(x), **options)
    assert stage(empty)(tf.constant(X)).shape == (0, 7, 4, 3)


class Counter:
    count = 0

    def ran(self, kernel, started_ns, ended_ns):
        self.count += 1


@pytest.mark.parametrize("method", ["jacobian", "batch_jacobian"])
def test_the_number_of_ops_does_not_grow_with_the_target(method):
    def model(x):
        return tf.nn.softmax(tf.matmul(x, x, transpose_a=True)[:2] * tf.gather(x, [1, 0]))

    run, traced = [], []
    for width in (3, 30):
        x, counter = tf.ones([2, width]), Counter()
        state.add_observer(counter)
        try:
            derivative(model, method)(x)
        finally:
            state.remove_observer(counter)
        run.append(counter.count)
        concrete = tf.function(derivative(model, method)).get_concrete_function(x)
        traced.append(len(concrete._function.graph.nodes))
    assert run[0] == run[1] > 0
    assert traced[0] == traced[1] > 0


def test_parallel_iterations_bounds_the_memory():
    def wide_inside(x):
        return tf.reduce_sum(tf.sin(x * tf.ones([2000, 1])), 0)

    def peak(**options):
        tracemalloc.start()
        try:
            derivative(wide_inside, **options)(tf.ones([40]))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(parallel_iterations=2) < peak() / 5


@pytest.mark.parametrize(
    ("target", "source", "error"),
    [
        (lambda y: [y], lambda x: x, TypeError),
        (lambda y: y, lambda x: 1.0, TypeError),
        (tf.reduce_sum, lambda x: x, ValueError),
    ],
)
def test_a_refused_call_leaves_the_tape_usable(target, source, error):
    x = tf.constant(X)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = layer(x)
    with pytest.raises(error):
        tape.batch_jacobian(target(y), source(x))
    assert_close(tape.batch_jacobian(y, x), OF_EACH_ROW)
    assert tf.executing_eagerly()
