"""What compiled loops and branches promise besides results: plans, limits and interruption."""

import os
import signal
import threading
from unittest import mock

import numpy as np
import pytest

import keenflow as tf
from keenflow.core.cancellation import CancellationManager
from keenflow.jit.cpu import launch, runtime
from keenflow.jit.flow import room
from keenflow.jit.loops import nested
from tests.jit.fences import fencing_every_buffer
from tests.jit.observing import natively, plan_of, watching
from tests.jit.test_kernels import whole_numbers

X = whole_numbers((6, 3), np.float64)


def compiled(function, *signature):
    return tf.function(function, signature or None, jit_compile=True)


def summed_rows(x):
    total = tf.zeros_like(x[0])
    for row in x:
        total += row
    return total


def collatz_steps(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def first_over(x):
    for i in tf.range(len(x)):
        if x[i, 0] > 1:
            return i
    return -1


def squares(n):
    found = tf.TensorArray(tf.int32, 0, dynamic_size=True, element_shape=())
    for i in tf.range(n):
        found = found.write(i, i * i)
    return found.stack()


def power(x, n):
    y = tf.ones_like(x)
    for _ in tf.range(n):
        y *= x
    return y


def slope(function):
    def derivative(x, *others):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x, *others)
        return tf.convert_to_tensor(tape.gradient(y, x))

    return derivative


NATIVE = {
    "for": (summed_rows, [X], X.sum(0)),
    "while and if": (collatz_steps, [27], 111),
    "return": (first_over, [X], np.argmax(X[:, 0] > 1)),
    "map_fn": (lambda x: tf.map_fn(tf.square, x), [X], X**2),
    "scan": (lambda x: tf.scan(tf.add, x, reverse=True), [X], X[::-1].cumsum(0)[::-1]),
    "foldl": (lambda x: tf.foldl(tf.subtract, x), [X], X[0] - X[1:].sum(0)),
    "empty list": (squares, [0], []),
    "growing list": (squares, [1000], np.arange(1000) ** 2),
    "gradient of rows": (slope(summed_rows), [X], np.ones_like(X)),
    "gradient of many turns": (slope(power), [-1.0, 301], 301),
    "second derivative": (slope(slope(power)), [X, 5], 20 * X**3),
    "third derivative": (slope(slope(slope(power))), [X, 5], 60 * X**2),
}


@pytest.mark.parametrize("name", NATIVE)
def test_it_is_native_code_alone(name):
    function, arguments, expected = NATIVE[name]
    with fencing_every_buffer():
        np.testing.assert_array_equal(natively(function, *arguments), expected)


def test_one_version_serves_every_length_and_batch():
    def running_squares(x):
        return tf.scan(lambda total, row: total + row * row, x, tf.zeros_like(x[0]))

    function = compiled(slope(running_squares), tf.TensorSpec([None, None], tf.float64))
    shapes = [(2, 3), (4, 5), (7, 6), (40, 9), (9, 33), (100, 2)]
    with watching() as seen:
        for shape in shapes:
            x = whole_numbers(shape, np.float64)
            np.testing.assert_array_equal(function(x), 2 * x * np.arange(len(x), 0, -1)[:, None])
    assert seen.numpy_ops == []
    assert len(seen.compiled) == 3


def test_only_the_recurrent_products_stay_in_the_loops():
    def gradients(x, w, u):
        with tf.GradientTape() as tape:
            tape.watch([w, u])
            h = tf.zeros_like(x[0])
            for t in tf.range(5):
                h = x[t] @ w + h @ u + tf.exp(x[0] * 0)
        return tape.gradient(h, [w, u])

    x, w, u = (whole_numbers(s, np.float64, n) for n, s in enumerate([(5, 4, 3), (3, 3), (3, 3)]))
    arguments = list(map(tf.constant, (x, w, u)))
    for found, wanted in zip(natively(gradients, x, w, u), gradients(*arguments), strict=True):
        np.testing.assert_array_equal(found, wanted)
    loops = [k.control.blocks[0] for k in plan_of(gradients, *arguments).kernels if k.control]
    assert [sum(bool(k.product) for k in turn) for turn in loops] == [1, 1]
    assert "exp" not in [step.primitive for turn in loops for k in turn for step in k.body]


@pytest.mark.parametrize("read", [lambda x, t: x[t], tf.gather], ids=["subscript", "gather"])
def test_a_turn_of_a_gradient_touches_only_its_own_row(read):
    def total(x):
        return tf.while_loop(
            lambda t, _: t < 500, lambda t, y: (t + 1, y * read(x, t)), (0, tf.ones(4))
        )[1]

    loops = [k for k in plan_of(slope(total), tf.ones((500, 4))).kernels if k.control]
    assert len(loops) == 2
    assert max(np.prod(kernel.shape) for kernel in nested(loops)) == 4


def test_an_error_leaves_the_writes_of_the_turns_before_it():
    total = tf.Variable(0.0, dtype=tf.float64)

    @compiled
    def add_rows(x, n):
        for i in tf.range(n):
            total.assign_add(1)
            total.assign_add(x[i, 0])

    with pytest.raises(tf.errors.InvalidArgumentError, match="Index 6 is out of bounds"):
        add_rows(X, tf.constant(9))
    assert total.numpy() == 7 + X[:, 0].sum()


def test_a_failed_check_comes_before_an_endless_loop():
    @compiled
    def guarded(step, rounds):
        i = 0
        for _ in tf.range(rounds):
            tf.Assert(step > 0, ["no progress"])
            while i < 10:
                i += step
        return i

    assert guarded(tf.constant(3), tf.constant(2)) == 12
    with pytest.raises(tf.errors.InvalidArgumentError, match="no progress"):
        guarded(tf.constant(0), tf.constant(2))


def test_a_branch_that_is_not_taken_may_have_wrong_shapes():
    function = compiled(
        lambda x: tf.cond(x[0] > 0, lambda: x, lambda: tf.reshape(x, [5])), tf.TensorSpec([None])
    )
    assert function([1.0, 2.0]).numpy().tolist() == [1, 2]
    with pytest.raises(tf.errors.InvalidArgumentError):
        function([-1.0, 2.0])


def test_a_list_that_was_never_written_has_no_shape():
    @compiled
    def first(x, n):
        start = tf.raw_ops.TensorListReserve(
            element_shape=-1, num_elements=2, element_dtype=x.dtype
        )

        def write(i, held):
            return i + 1, tf.raw_ops.TensorListSetItem(input_handle=held, index=1, item=x)

        held = tf.while_loop(lambda i, _: i < n, write, (0, start))[1]
        return tf.raw_ops.TensorListGetItem(
            input_handle=held, index=0, element_shape=-1, element_dtype=x.dtype
        )

    np.testing.assert_array_equal(first(X, tf.constant(1)), np.zeros_like(X))
    with pytest.raises(tf.errors.InvalidArgumentError, match="was not written"):
        first(X, tf.constant(0))


def test_a_list_keeps_to_its_limit():
    @compiled
    def fill(n):
        held = tf.raw_ops.EmptyTensorList(
            element_shape=-1, max_num_elements=3, element_dtype=n.dtype
        )
        for i in tf.range(n):
            held = tf.raw_ops.TensorListPushBack(input_handle=held, tensor=i)
        return tf.raw_ops.TensorListLength(input_handle=held)

    with watching() as seen:
        assert fill(tf.constant(3)) == 3
    assert seen.numpy_ops == []
    with pytest.raises(tf.errors.InvalidArgumentError, match="at most 3"):
        fill(tf.constant(4))


def test_loops_on_both_sides_of_a_kernel_share_their_empty_list():
    def twice(x):
        return tf.map_fn(tf.square, tf.sort(tf.map_fn(tf.negative, x), 0))

    with watching() as seen:
        np.testing.assert_array_equal(compiled(twice)(X), np.sort(-X, 0) ** 2)
    assert "While" not in seen.numpy_ops


def test_a_tape_around_the_call_gets_its_lists():
    x, function = tf.constant(X), compiled(power)
    for _ in range(4):
        np.testing.assert_array_equal(slope(function)(x, tf.constant(3)), 3 * X**2)


def test_a_list_beyond_the_limit_is_left_to_the_kernels():
    function = compiled(squares)
    with mock.patch.object(room, "_MOST_BYTES", 2000), watching() as seen:
        assert function(tf.constant(100))[-1] == 99**2
        assert seen.numpy_ops == []
        assert function(tf.constant(600))[-1] == 599**2
        assert "While" in seen.numpy_ops


def test_a_long_list_of_few_elements_takes_no_memory():
    @compiled
    def sparse(x, size, i):
        return tf.TensorArray(x.dtype, size).write(i, x).read(i)

    x = tf.ones(1 << 20)
    for size in (100_000, tf.constant(100_000)):
        with watching() as seen:
            assert sparse(x, size, tf.constant(5)).shape == x.shape
        assert "TensorListReserve" in seen.numpy_ops


def test_a_branch_does_not_copy_a_large_variable():
    table = tf.Variable(tf.zeros((1 << 17, 4)))

    @compiled
    def bump(i):
        if i >= 0:
            table.scatter_add(tf.IndexedSlices(tf.ones((1, 4)), [i]))

    with watching() as seen:
        bump(tf.constant(3))
    assert "Case" in seen.numpy_ops
    assert table[3, 0] == 1


def endless(x):
    return tf.while_loop(lambda x: x >= 0, lambda x: x * 1, [x])[0]


def polling(action):
    """Calls `action` from inside the native loop, when that first lets Python run."""
    running = runtime.running
    return mock.patch.object(runtime, "running", lambda: (action(), running())[1])


def test_ctrl_c_ends_a_loop():
    function = compiled(endless)
    with polling(lambda: os.kill(os.getpid(), signal.SIGINT)), pytest.raises(KeyboardInterrupt):
        function(tf.constant(1))
    assert function(tf.constant(-1)) == -1


def test_cancellation_ends_a_loop():
    manager = CancellationManager()
    with polling(manager.cancel), manager.scope(), pytest.raises(tf.errors.CancelledError):
        compiled(endless)(tf.constant(1))


@mock.patch.object(launch, "_POLLS_IN_A_HURRY", 1)
def test_a_loop_and_another_thread_see_what_the_other_writes():
    turns, stop = tf.Variable(0), tf.Variable(False)

    @compiled
    def spin():
        while not stop:
            turns.assign_add(1)

    def watch():
        while turns.numpy() < 10:
            pass
        stop.assign(True)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    spin()
    watcher.join()
    assert turns.numpy() >= 10
