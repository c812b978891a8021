"""Functions on workers, across workers, and over packed handles."""

import gc
import threading

import numpy as np
import pytest

import keenflow as tf
from keenflow import runtime
from tests.devices.remote.clusters import TASKS, W0, W1, W2, eventually, on, sessions, variable_on

COMPOSITE = "/job:localhost/replica:0/task:0/device:COMPOSITE:0"
HOST = "/job:localhost"


def test_a_function_is_sent_once(cluster):
    table = np.arange(1 << 18, dtype=np.float32)
    function = tf.function(lambda i: tf.gather(table, i))
    with tf.device(W0):
        assert [float(function(tf.constant(i))) for i in range(5)] == [0, 1, 2, 3, 4]
    assert table.nbytes < cluster.bytes_sent < 1.1 * table.nbytes


def test_a_function_is_compiled_on_its_worker(client, cluster):
    def count_compiled():
        from keenflow.jit.executable import Binding

        gc.collect()
        return sum(type(x) is Binding for x in gc.get_objects())

    def compiled_there():
        return client.run(count_compiled, workers=[cluster.addresses[1]])[cluster.addresses[1]]

    # An earlier test's session would take its compiled functions away in the middle of the count.
    eventually(lambda: sessions(client)[cluster.addresses[1]] == 1)
    function = tf.function(lambda x: x * x + 1)
    counts = []
    for _ in range(4):
        with tf.device(W1):
            assert function(tf.constant([2.0, 3.0])).numpy().tolist() == [5, 10]
        counts.append((compiled_there(), count_compiled()))
    assert np.subtract(counts[-1], counts[0])[0] == 1
    assert counts[-1][1] <= counts[0][1]


def test_a_dropped_function_is_freed(cluster):
    function = tf.function(lambda: tf.ones([]) + 1)
    with tf.device(W0):
        function()
    assert cluster.usage(0).functions == 1
    del function
    gc.collect()
    assert cluster.usage(0).functions == 0


def test_a_function_goes_to_the_worker_of_its_variables(cluster):
    v = variable_on(W2, 1.0)
    double = tf.function(lambda: v.assign(2 * v))
    results = [double() for _ in range(4)]
    assert [(x.device, float(x)) for x in results] == [(W2, x) for x in (2, 4, 8, 16)]
    assert cluster.usage(2).functions == 1


def power(x, n):
    return tf.while_loop(lambda i, y: i < n, lambda i, y: (i + 1, y * x), (0, 1.0))[1]


def branch(x, n):
    return tf.cond(n > 2, lambda: x * x, lambda: -x)


def branch_in_loop(x, n):
    return tf.while_loop(lambda i, y: i < n, lambda i, y: (i + 1, y + branch(x, i)), (0, 0.0))[1]


def mapped(x, n):
    return tf.reduce_sum(tf.map_fn(lambda k: k * x, tf.cast(tf.range(n), tf.float32)))


@pytest.mark.parametrize(
    ("body", "n", "value", "slope"),
    [
        (power, 3, 27, 27),
        (branch, 3, 9, 6),
        (branch, 0, -3, -1),
        (branch_in_loop, 5, 9, 9),
        (mapped, 4, 18, 6),
    ],
)
def test_control_flow_and_its_gradient_run_on_the_worker(cluster, body, n, value, slope):
    function = tf.function(body)
    with tf.device(W0):
        x, n = tf.constant(3.0), tf.constant(n)
        results = [function(x, n) for _ in range(4)]
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x, n)
        gradient = tape.gradient(y, x)
    assert [(y.device, float(y)) for y in results] == [(W0, value)] * 4
    assert (gradient.device, float(gradient)) == (W0, slope)


def test_a_loops_turns_cost_no_messages(cluster):
    v = variable_on(W0, 0.0)

    @tf.function
    def count():
        tf.while_loop(lambda x: x < 500, lambda x: [v.assign_add(1.0)], [0.0])

    count()
    assert float(v) == 500
    assert cluster.round_trips < 20


def test_a_custom_gradient_stays_in_the_client(cluster):
    unpicklable = threading.Lock()

    @tf.custom_gradient
    def steep(x):
        return x * 1, lambda upstream: upstream * (10 + unpicklable.locked())

    function = tf.function(steep)
    with tf.device(W0):
        x = tf.constant(2.0)
        assert float(function(x)) == 2
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        assert float(tape.gradient(y, x)) == 10


def test_an_op_that_cannot_be_pickled_is_rejected(cluster):
    lock = threading.Lock()
    op = runtime.register_op("Locked", lambda: lock.locked(), inputs="", outputs="y: bool")
    try:
        with tf.device(W0), pytest.raises(tf.errors.InvalidArgumentError, match=r"pickle.*Locked"):
            op()
    finally:
        runtime.unregister_op("Locked")


@pytest.mark.parametrize("caller", [HOST, W2])
def test_a_function_over_variables_on_several_workers_and_its_gradient(cluster, caller):
    a, b = variable_on(W0, 3.0), variable_on(W1, 5.0)

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            y = a * a * b
        for v, gradient in zip([a, b], tape.gradient(y, [a, b]), strict=True):
            v.assign_sub(gradient)
        return y

    with tf.device(caller):
        assert float(step()) == 45
        with tf.GradientTape() as tape:
            product = tf.function(lambda: a * b)()
    assert (float(a), float(b)) == (-27, -4)
    assert [float(g) for g in tape.gradient(product, [a, b])] == [-4, -27]


@pytest.mark.parametrize("context", [False, True], ids=["sync", "async"], indirect=True)
def test_one_failing_part_fails_a_call_that_spans_tasks(context, cluster):
    @tf.function
    def spanning(x):
        with tf.device(W1):
            tf.raw_ops.Assert(condition=x > 0, data=["not above zero"])
        with tf.device(W0):
            return x * 2

    def call(x):
        y = spanning(tf.constant(x))
        if context.executor.is_async:
            context.async_wait()
        return y

    with pytest.raises(tf.errors.InvalidArgumentError, match="not above zero"):
        call(-1.0)
    y = call(1.0)
    assert (y.device, float(y)) == (W0, 2)


@pytest.fixture
def packed(context, cluster):
    variables = [variable_on(task, value) for value, task in enumerate(TASKS, 1)]
    return context.pack([v.handle for v in variables], "COMPOSITE:0")


def test_packed_handles_are_a_scalar_resource_that_cannot_be_read(context, packed):
    assert (packed.device, packed.dtype, packed.shape) == (COMPOSITE, tf.resource, [])
    with pytest.raises(tf.errors.InvalidArgumentError, match="resource"):
        packed.numpy()
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot be copied"):
        context.copy(packed, W0)


@pytest.mark.parametrize("caller", [HOST, W1])
def test_a_function_reads_each_packed_member_on_its_own_task(packed, caller):
    @tf.function
    def total(handle):
        reads = []
        for task in TASKS:
            with tf.device(task):
                reads.append(tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.int32))
        return tf.add_n(reads), reads

    with tf.device(caller):
        result, reads = total(packed)
    assert int(result) == 6
    assert [(x.device, int(x)) for x in reads] == [(W0, 1), (W1, 2), (W2, 3)]


def test_an_op_takes_the_packed_member_of_its_own_device(packed):
    def read():
        return tf.raw_ops.ReadVariableOp(resource=packed, dtype=tf.int32)

    with tf.device(W2):
        assert int(read()) == int(tf.function(read)()) == 3
    with pytest.raises(tf.errors.InvalidArgumentError, match="no member"):
        read()


def test_packing_takes_one_handle_from_each_device(context, cluster):
    handle = variable_on(W0, 1.0).handle
    for tensors in ([], [handle, handle], [on(W0, 1.0)]):
        with pytest.raises(tf.errors.InvalidArgumentError):
            context.pack(tensors, "COMPOSITE:0")
