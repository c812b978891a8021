"""The batching context. Each op's rule is in `tests/ops/test_batch_rules.py`."""

import numpy as np
import pytest

import keenflow as tf
from keenflow.autodiff.batching import vmap
from keenflow.core.contexts import Context
from keenflow.function.vectorized import vectorized_map

X = np.float32([[0.5, -1.0, 2.0], [1.5, 0.25, -0.75]])
MAPS = {
    "vmap": lambda function, x: vmap(function, [tf.convert_to_tensor(x)]),
    "vectorized_map": vectorized_map,
}
STAGINGS = {
    "eager": lambda function: function,
    "compiled": lambda function: tf.function(function, jit_compile=True),
    "any_size": lambda function: tf.function(function, input_signature=[tf.TensorSpec([None, 3])]),
}
either_map = pytest.mark.parametrize("over", MAPS.values(), ids=MAPS)
staged = pytest.mark.parametrize("stage", STAGINGS.values(), ids=STAGINGS)


def assert_close(got, expected):
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6)


def gradient(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tape.gradient(y, x)


@either_map
@staged
def test_an_inner_map_shares_the_row_of_an_outer_one(over, stage):
    def products(x):
        return over(lambda a: over(lambda b: tf.reduce_sum(a * b), x), x)

    assert_close(stage(products)(tf.constant(X)), X @ X.T)


@either_map
@staged
def test_tapes_work_on_both_sides(over, stage):
    def second(x):
        return gradient(lambda x: over(lambda row: gradient(tf.sin, row), x), x)

    assert_close(stage(second)(tf.constant(X)), -np.sin(X))


@either_map
def test_what_the_rows_share_is_on_the_tapes_of_both_sides(over):
    v = tf.Variable(2.0)

    def slope(row):
        with tf.GradientTape() as inner:
            y = v * v * v * row
        return inner.gradient(y, v)

    with tf.GradientTape() as outer:
        slopes = over(slope, X)
    assert_close(slopes, 12 * X.sum(1))
    assert_close(outer.gradient(slopes, v), 12 * X.sum())


@either_map
@staged
def test_forward_mode_works_on_both_sides(over, stage):
    def tangent(function, x):
        with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as accumulator:
            y = function(x)
        return accumulator.jvp(y)

    def second(x):
        return tangent(lambda x: over(lambda row: tangent(tf.sin, row), x), x)

    assert_close(stage(second)(tf.constant(X)), -np.sin(X))


@either_map
@staged
def test_a_custom_gradient_holds_on_both_sides(over, stage):
    @tf.custom_gradient
    def normalized(x):
        length = tf.norm(x)
        return x / length, lambda g: g * length

    expected = np.linalg.norm(X, axis=1, keepdims=True) * np.ones_like(X)
    inside = stage(lambda x: over(lambda row: gradient(normalized, row), x))
    outside = stage(lambda x: gradient(lambda x: over(normalized, x), x))
    assert_close(inside(tf.constant(X)), expected)
    assert_close(outside(tf.constant(X)), expected)
    assert_close(gradient(stage(lambda x: over(normalized, x)), tf.constant(X)), expected)


@either_map
@staged
def test_the_rows_add_up_their_custom_gradients_of_what_they_share(over, stage):
    @tf.custom_gradient
    def scaled(x, factor):
        return x * factor, lambda g: (g, tf.reduce_sum(g * x * x))

    def of_factor(x):
        def nested(factor):
            return over(lambda row: over(lambda each: scaled(each, factor), row), x)

        return gradient(nested, tf.constant(2.0))

    assert_close(stage(of_factor)(tf.constant(X)), (X * X).sum())


@either_map
@staged
def test_each_row_draws_its_own_numbers(over, stage):
    def draws(row):
        uniform = tf.random.uniform([4]), tf.random.uniform([4], 0, 2**30, tf.int32)
        return *uniform, tf.random.normal([4]), tf.random.truncated_normal([4])

    for first, second in stage(lambda x: over(draws, x))(tf.constant(X)):
        assert first.shape == (4,) and first.numpy().tolist() != second.numpy().tolist()


@either_map
def test_ops_run_on_the_device_of_the_scope(over):
    with Context(cpu_count=2):
        with tf.device("CPU:1"):
            outside = over(tf.square, X)

        def placed(row):
            with tf.device("CPU:1"):
                return tf.square(row)

        for result in (outside, over(placed, X)):
            assert result.device.endswith("CPU:1")
            assert_close(result, X * X)


@either_map
@staged
def test_an_op_without_a_rule_runs_row_by_row(over, stage):
    function = stage(lambda x: over(tf.where, x > 0))
    assert function(tf.constant(X)).numpy().tolist() == [[[0], [2]], [[0], [1]]]


def test_a_loop_is_refused_on_request():
    with pytest.raises(ValueError, match="no batch rule for Where"):
        vectorized_map(tf.where, X > 0, fallback_to_while_loop=False)


def test_a_row_that_has_left_its_map_cannot_be_captured():
    rows = []
    vmap(rows.append, [tf.constant(X)])
    with pytest.raises(TypeError, match="out of scope"):
        tf.function(lambda: rows[0] + 1)()


@either_map
@pytest.mark.parametrize(
    ("function", "rows"),
    [
        (tf.math.invert_permutation, [[0, 2], [-1, 1]]),
        (lambda ids: tf.math.unsorted_segment_sum([1.0, 2.0], ids, 2), [[0, 2], [0, 1]]),
        (lambda i: tf.gather(i, i), [[0, 2], [0, 1]]),
    ],
)
def test_an_index_cannot_reach_into_the_next_row(over, function, rows):
    with pytest.raises(tf.errors.InvalidArgumentError):
        over(function, np.int32(rows))


@either_map
@staged
def test_an_assertion_holds_for_every_row(over, stage):
    def checked(row):
        tf.raw_ops.Assert(condition=row[0] < 1, data=[row])
        return row

    function = stage(lambda x: over(checked, x))
    assert_close(function(tf.constant(X / 2)), X / 2)
    with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
        function(tf.constant(X))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (bool, tf.errors.OperatorNotAllowedInGraphError),
        (lambda row: row.numpy(), AttributeError),
        (np.asarray, NotImplementedError),
        (tf.Variable, ValueError),
        (lambda row: tf.reduce_sum(row, -2), ValueError),
        (lambda row: tf.matmul(row, row), ValueError),
    ],
)
def test_the_batch_axis_is_out_of_reach(function, error):
    with pytest.raises(error):
        vmap(function, [tf.constant(X)])
    assert tf.executing_eagerly()


def test_the_graph_of_a_map_does_not_grow_with_the_batch():
    function = tf.function(lambda x: vectorized_map(lambda row: gradient(tf.nn.softmax, row), x))
    graphs = [function.get_concrete_function(tf.ones([n, 3]))._function.graph for n in (2, 200)]
    assert len(graphs[0].nodes) == len(graphs[1].nodes)


@pytest.mark.parametrize("warn", [True, False])
def test_a_loop_is_logged_on_request(warn, caplog):
    vectorized_map(tf.range, tf.constant([2, 2]), warn=warn)
    assert ("no batch rule for Range" in caplog.text) == warn


@pytest.mark.parametrize("elems", [1.0, (), (X, 1.0)])
def test_a_map_needs_rows(elems):
    with pytest.raises(ValueError, match="rank 1 or more"):
        vectorized_map(lambda row: row, elems)
