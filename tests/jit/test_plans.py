"""Fusion, the memory plan, and updates in place."""

import numpy as np
import pytest

import keenflow as tf
from tests.jit.fences import fencing_every_buffer
from tests.jit.observing import natively, on_threads, plan_of, watching
from tests.jit.test_kernels import whole_numbers

X = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.mark.parametrize(
    ("function", "kernels"),
    [
        (lambda x: tf.tanh(x * 2 + 1) / (x + 3), 1),
        (lambda x: (lambda y: (y + 1, y * y, tf.sin(y)))(tf.exp(x)), 1),
        (lambda x: tf.reduce_sum(tf.square(x - 1), 1), 1),
        (lambda x: tf.nn.relu(tf.matmul(x, x, transpose_b=True) + x[:, 0]), 1),
        (lambda x: tf.transpose(x)[1:] * 2, 1),
        (lambda x: (lambda y: tf.reduce_sum(tf.sin(y) * y, 1))(tf.exp(x)), 1),
        (lambda x: x - tf.reduce_max(x, 1, keepdims=True), 2),
    ],
)
def test_fused_work_needs_few_kernels(function, kernels):
    assert len(plan_of(function, X).kernels) == kernels


def merged_heads(x):
    return tf.reshape(tf.transpose(tf.matmul(x, x), [1, 0, 2]), [20, 60]) + 1


def convolved(x):
    return tf.nn.conv2d(x[None], tf.ones([3, 3, 20, 20]), 1, "SAME")[0]


@pytest.mark.parametrize(
    ("function", "kernels"),
    [
        (lambda x: tf.concat([x + 1, x @ x, x[:, :, 2:] * 2], -1), 3),
        (lambda x: tf.stack([x + 1, x @ x], 1), 2),
        (lambda x: tf.concat([tf.nn.relu(x @ x), x], 1), 2),
        (lambda x: (lambda y: tf.concat([y, y], 0))(x + 1), 3),
        (lambda x: (lambda y: (y, tf.concat([y, x], 0))[1] + y[0])(x + 1), 4),
        (lambda x: tf.concat([tf.transpose(x + 1, [0, 2, 1]), x], 0), 3),
        (lambda x: tf.concat([(x + 1)[::-1], x], 0), 3),
        (lambda x: tf.pad(x + 1, [[0, 0], [1, 1], [0, 0]]), 3),
        (merged_heads, 2),
        (lambda x: tf.reshape(tf.transpose(x, [2, 0, 1]), [4, 5, 60]) * 2, 1),
        (lambda x: tf.concat([convolved(x), x], -1), None),
    ],
)
def test_movement_costs_no_kernel_where_strides_can_do_it(function, kernels):
    x = whole_numbers((3, 20, 20))
    with fencing_every_buffer():
        np.testing.assert_array_equal(natively(function, x), function(tf.constant(x)), strict=True)
    assert kernels in (None, len(plan_of(function, x).kernels))


def test_temporaries_share_memory():
    def chain(x):
        for _ in range(20):
            x = tf.matmul(x, x)
        return x

    assert plan_of(chain, np.eye(64, dtype=np.float32)).arena_bytes == 2 * 64 * 64 * 4


def test_a_gradient_step_writes_the_weights_straight_from_the_product():
    weights = tf.Variable(tf.ones([4, 4]))

    def step(x):
        weights.assign_sub(0.5 * tf.matmul(x, x, transpose_a=True))

    plan = plan_of(step, X)
    assert (len(plan.kernels), plan.arena_bytes) == (1, 0)
    np.testing.assert_array_equal(weights, 1 - 0.5 * X.T @ X)


def test_a_variable_keeps_its_memory_from_step_to_step():
    v = tf.Variable(X)
    step = tf.function(lambda: v.assign_add(X, read_value=False), jit_compile=True)
    step()
    memory = v._storage.value
    step()
    assert v._storage.value is memory
    np.testing.assert_array_equal(v, 3 * X)


def swap(a, b):
    old = a.read_value()
    a.assign(b)
    b.assign(old)


def use_after_update(a, b):
    old = a.read_value()
    a.assign_add(b)
    return tf.matmul(old, a)


HAZARDS = [
    swap,
    use_after_update,
    lambda a, b: a.assign(tf.transpose(a)),
    lambda a, b: a.assign(a[::-1] + b),
    lambda a, b: a.assign(a @ b),
    lambda a, b: a.assign(b @ a + a),
    lambda a, b: a.assign(a - tf.reduce_sum(a, 0)),
    lambda a, b: (a.read_value(), a.assign(b * 2), b.assign(a + 1), a.assign_sub(b)),
    lambda a, b: (a.assign(a * b), b.assign(a)),
]


@pytest.mark.parametrize("update", HAZARDS)
def test_updates_that_read_what_they_overwrite_match_eager_execution(update):
    rng = np.random.default_rng(0)
    start = rng.integers(-3, 4, (2, 70, 70)).astype(np.float64)
    outcomes = []
    for run in (update, tf.function(update, jit_compile=True)):
        variables = [tf.Variable(array) for array in start]
        results = [run(*variables) for _ in range(2)]
        tensors = [x for x in tf.nest.flatten(results[-1]) if x is not None]
        outcomes.append([x.numpy() for x in (*variables, *tensors[:1])])
    np.testing.assert_array_equal(*outcomes)


@pytest.mark.parametrize(("batch", "width"), [(128, 256), (32, 784), (259, 130)])
def test_a_large_step_on_several_threads_matches_the_mathematics(batch, width):
    rng = np.random.default_rng(0)
    x, first, second = (rng.normal(0, 0.1, (rows, width)) for rows in (batch, width, width))
    variables = [tf.Variable(first), tf.Variable(second)]

    @tf.function(jit_compile=True)
    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.square(x @ variables[0] @ variables[1])) / 2
        for variable, gradient in zip(variables, tape.gradient(loss, variables), strict=True):
            variable.assign_sub(0.01 * gradient)

    for _ in range(3):
        step(x)
        out = x @ first @ second
        first, second = first - 0.01 * x.T @ out @ second.T, second - 0.01 * (x @ first).T @ out
    np.testing.assert_allclose(variables, [first, second], atol=1e-12)


@pytest.mark.parametrize("threads", [2, 3, 8])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize(
    "sizes",
    [
        [(batch, 515, 128) for batch in (30, 33, 37, 2, 3, 300)],
        [(batch, 128, 160) for batch in (600, 601, 1027, 2, 7, 9, 130)],
        [(8, 700, 64), (9, 801, 65), (10, 1027, 96), (2, 2, 2), (3, 7, 33), (70, 2999, 17)],
    ],
    ids=["deep", "streamed", "all_vary"],
)
def test_split_products_are_exact_at_every_size_on_any_number_of_threads(sizes, dtype, threads):
    rng = np.random.default_rng(0)
    weights = tf.Variable(np.zeros(1, dtype), shape=tf.TensorShape(None))

    @tf.function(input_signature=[tf.TensorSpec([None, None], dtype)], jit_compile=True)
    def step(x):
        signs = tf.sign(x @ weights)
        weights.assign_sub(tf.matmul(x, signs, transpose_a=True))
        return tf.reduce_sum(signs, 0), tf.matmul(x[2:], signs[2:] + 1, transpose_a=True)

    for batch, depth, width in sizes:
        x, start = (rng.integers(-2, 3, s).astype(dtype) for s in [(batch, depth), (depth, width)])
        weights.assign(start)
        with on_threads(threads), watching() as seen:
            sums, product = step(x)
        assert seen.numpy_ops == []
        signs = np.sign(x @ start)
        np.testing.assert_array_equal(weights, start - x.T @ signs)
        np.testing.assert_array_equal(sums, signs.sum(0))
        np.testing.assert_array_equal(product, x[2:].T @ (signs[2:] + 1))


def test_a_failed_check_keeps_the_effects_before_it_and_none_after():
    before, after = tf.Variable(0), tf.Variable(0)

    @tf.function(jit_compile=True)
    def step(x):
        before.assign_add(1)
        quotient = 12 // x
        after.assign_add(1)
        return quotient

    assert step(tf.constant(4)).numpy() == 3
    with pytest.raises(tf.errors.InvalidArgumentError, match="FloorDiv"):
        step(tf.constant(0))
    assert (before.numpy(), after.numpy()) == (2, 1)


def test_ops_without_a_lowering_run_between_native_calls():
    count = tf.Variable(0.0)

    @tf.function(jit_compile=True)
    def mixed(x):
        count.assign_add(1.0)
        half = tf.cast(x * count, tf.float16)
        found = tf.where(x > 9)
        count.assign_add(1.0)
        return tf.cast(half, tf.float32) + count, found * 2

    for calls in (1, 2):
        with watching() as seen:
            total, found = mixed(X)
        np.testing.assert_array_equal(total, X * (2 * calls - 1) + 2 * calls)
        assert found.numpy().tolist() == [[4, 4], [4, 6]]
        assert seen.numpy_ops == ["Cast", "Where", "Cast", "Mul"]


def test_a_random_draw_does_not_cut_a_step_in_two():
    def dropout(x):
        hidden = tf.tanh(x)
        return tf.reduce_sum(hidden * tf.cast(tf.random.gamma(tf.shape(hidden), 1) < 0.5, x.dtype))

    with watching() as seen:
        tf.function(dropout, jit_compile=True)(X)
    assert [stage.plan is not None for stage in seen.compiled[0]] == [False, True]


def test_inputs_that_are_not_contiguous_run_natively():
    function = tf.function(lambda x: x + 1, jit_compile=True)
    with watching() as seen:
        for _ in range(2):
            np.testing.assert_array_equal(function(tf.transpose(X)), X.T + 1)
    assert seen.numpy_ops == []


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_turns_of_an_unrolled_loop_share_their_code(dtype):
    def loop(x):
        for turn in range(300):
            x = x[::-1] + (turn + 0.5)
        return x

    function, x = tf.function(loop, jit_compile=True), X.astype(dtype)
    np.testing.assert_array_equal(function(x), x + 300**2 / 2, strict=True)
    assert function.experimental_get_compiler_ir(x)(stage="llvm").count("@elementwise.") < 310


def test_a_very_long_chain_compiles():
    def chain(x):
        for _ in range(5000):
            x = -x + 1
        return x

    np.testing.assert_array_equal(tf.function(chain, jit_compile=True)(X), X)


def test_groups_of_channels_that_start_off_a_cache_line_are_not_streamed():
    x, weights = whole_numbers((32, 8, 8, 48)), whole_numbers((3072, 64)) / 4
    kernel = whole_numbers((3, 3, 12, 48)) / 4

    def gradient(x):
        hidden = tf.reshape(tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME")), [32, -1])
        return tf.matmul(hidden, tf.sign(hidden @ weights), transpose_a=True)

    with on_threads(2):
        np.testing.assert_array_equal(natively(gradient, x), gradient(tf.constant(x)))
