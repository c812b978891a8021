"""A user's physical device; and variables, tapes and functions on every kind of device."""

import pickle

import numpy as np
import pytest

import keenflow as tf
from keenflow.devices.logging import LoggingDevice
from keenflow.runtime import Context
from tests.core.fakes import BOX, CPU0, CPU1, CUSTOM0, M_SQUARED, TASK, BoxDevice, M, values


def with_box(**options):
    context, box = Context(), BoxDevice(**options)
    context.add_device(box)
    return context, box


def test_data_is_copied_only_on_the_way_in_and_out():
    context, box = with_box()
    x = context.copy(M, "BOX:0")
    with context, tf.device("BOX:0"):
        y = tf.negative(tf.matmul(x, x))
    assert (y.device, y.shape) == (BOX, [2, 2])
    assert box.counts == {"in": 1, "MatMul": 1, "Neg": 1}
    assert (-y.numpy()).tolist() == M_SQUARED
    assert box.counts["out"] == 1


def test_a_gradient_copies_nothing_to_the_host():
    context, box = with_box()
    with context, tf.device(BOX):
        w = tf.Variable(M)
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.tanh(tf.matmul(w, w)) * 2)
        w.assign_sub(tape.gradient(loss, w))
    assert box.counts["out"] == 0


def test_an_op_that_the_device_lacks_runs_on_the_cpu_only_with_soft_placement():
    context, box = with_box(lacks={"MatMul"})
    x = context.copy(M, BOX)
    with context, tf.device(BOX):
        with pytest.raises(tf.errors.NotFoundError, match=r"BOX:0.*MatMul"):
            tf.matmul(x, x)
        context.soft_placement = True
        y = tf.matmul(x, x)
        z = tf.function(lambda: -tf.matmul(x, x))()
    assert (y.device, z.device, values(y), values(-z)) == (CPU0, BOX, M_SQUARED, M_SQUARED)
    assert "MatMul" not in box.counts


@pytest.mark.parametrize("compiles", [False, True])
def test_a_device_is_asked_once_to_compile_and_otherwise_gets_the_ops(compiles):
    context, box = with_box(compiles=compiles)

    @tf.function
    def square(x):
        return tf.matmul(x, x)

    with context, tf.device(BOX):
        results = [square(tf.constant(M)) for _ in range(4)]
    assert [(y.device, values(y)) for y in results] == [(BOX, M_SQUARED)] * 4
    assert (box.counts["compile"], box.counts["MatMul"]) == (1, 0 if compiles else 4)


def test_a_wrong_number_of_outputs_is_the_devices_fault():
    context, box = with_box()
    box.execute = lambda kernel, buffers: []
    with context, tf.device(BOX), pytest.raises(tf.errors.InternalError, match="BOX:0"):
        tf.negative(1.0)


def test_a_removed_device_is_closed_and_its_name_is_free():
    context, box = with_box()
    with pytest.raises(tf.errors.AlreadyExistsError):
        context.add_device(BoxDevice())
    context.remove_device(BOX)
    with context, tf.device(BOX), pytest.raises(tf.errors.InvalidArgumentError, match="BOX:0"):
        tf.negative(1.0)
    context.add_device(BoxDevice())
    context.close()
    assert box.counts["close"] == 1


def test_a_copy_between_two_devices_passes_through_the_host_once():
    context, first = with_box()
    second = BoxDevice(TASK + "BOX:1")
    context.add_device(second)
    context.copy(context.copy(M, BOX), "BOX:1")
    assert (first.counts, second.counts) == ({"in": 1, "out": 1}, {"in": 1})


# Programs on each kind of device

each_device = pytest.mark.parametrize(
    "name", [CPU0, CPU1, BOX, CUSTOM0], ids=lambda x: x[len(TASK) :]
)
each_mode = pytest.mark.parametrize(
    "staged",
    [lambda f: f, tf.function, tf.function(jit_compile=True)],
    ids=["eager", "function", "compiled"],
)


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def context(request):
    with Context(cpu_count=2, asynchronous=request.param) as context:
        context.add_device(BoxDevice(compiles=request.param))
        context.register_custom_device(LoggingDevice(log=len), CUSTOM0)
        yield context
        context.async_wait()


@each_device
@each_mode
@pytest.mark.parametrize("call_in_scope", [True, False])
def test_training_steps(context, name, staged, call_in_scope):
    with tf.device(name):
        w = tf.Variable([8.0, 16.0])

    @staged
    def step(rate):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(w * w)
        w.assign_sub(rate * tape.gradient(loss, w))
        return loss

    with tf.device(name if call_in_scope else None):
        losses = [step(tf.constant(0.25)) for _ in range(4)]
    assert [values(x) for x in losses] == [320, 80, 20, 5]
    assert (values(w), w.device) == ([0.5, 1], name)
    assert losses[-1].device == name or not call_in_scope


@each_device
@each_mode
def test_second_derivatives_through_a_call(context, name, staged):
    with tf.device(name):
        v, x = tf.Variable(2.0), tf.constant(3.0)
        cube = staged(lambda x: v * x * x * x)
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = cube(x)
            slope = inner.gradient(y, x)
        found = outer.gradient(slope, [x, v])
    assert [(values(g), g.device) for g in (slope, *found)] == [(54, name), (36, name), (27, name)]


@each_device
@each_mode
def test_a_function_spans_devices(context, name, staged):
    with tf.device(name):
        there = tf.Variable(2.0)
    here = tf.Variable(3.0)

    @staged
    def product(x):
        with tf.device(name):
            first = there * x
        with tf.device(CPU1):
            return first, first * here

    with tf.GradientTape() as tape:
        first, second = product(tf.constant(5.0))
    # A custom device that holds one of a function's variables takes over the whole call.
    last = name if name == CUSTOM0 and hasattr(product, "get_concrete_function") else CPU1
    assert [(values(y), y.device) for y in (first, second)] == [(10, name), (30, last)]
    assert [values(g) for g in tape.gradient(second, [there, here])] == [15, 10]


@each_device
@each_mode
def test_a_function_takes_variables_and_captures_tensors(context, name, staged):
    with tf.device(name):
        variables, captured = [tf.Variable([1.0]), tf.Variable([2.0])], tf.constant([10.0])
    add = staged(lambda v: v.assign_add(captured) * 1)
    variables.append(tf.Variable([3.0]))
    assert [values(add(v)) for v in variables * 2] == [[11], [12], [13], [21], [22], [23]]


@each_device
def test_a_function_makes_its_variable_on_the_device_of_the_scope(context, name):
    made = []

    @tf.function
    def count(x):
        if not made:
            made.append(tf.Variable(x * 2))
        return made[0].assign_add(1.0) * 1

    with tf.device(name):
        assert [values(count(tf.constant(1.0))) for _ in range(2)] == [3, 4]
    assert made[0].device == name


@each_device
def test_tensors_and_variables_act_as_python_values(context, name):
    with tf.device(name):
        x, v, n = tf.constant([1.0, 2.0]) * 1, tf.Variable([1.0, 2.0]), tf.constant(1) * 1
    assert (len(x), [float(each) for each in x], "ab"[n], bool(n)) == (2, [1, 2], "b", True)
    assert values(tf.zeros([n, 2])) == [[0, 0]]
    for value in (x, v):
        assert "1." in repr(value)
        assert values(pickle.loads(pickle.dumps(value))) == [1, 2]
        assert np.array(value).tolist() == values(tf.constant(value)) == [1, 2]


@each_device
def test_an_error_in_a_function_leaves_the_device_usable(context, name):
    checked = tf.function(lambda x: tf.raw_ops.CheckNumerics(tensor=1 / x, message="inverse"))
    with tf.device(name):
        with pytest.raises(tf.errors.InvalidArgumentError, match="inverse"):
            checked(tf.constant(0.0)).numpy()
        tf.experimental.async_clear_error()
        assert values(checked(tf.constant(2.0))) == 0.5
