"""Tensors, variables and single ops on workers."""

import gc
import os

import ml_dtypes
import numpy as np
import pytest

import keenflow as tf
from keenflow import runtime
from keenflow.devices.remote import link
from tests.devices.remote.clusters import TASKS, W0, W1, W2, eventually, on, process_of, variable_on
from tests.threads import together

M = [[1.0, 2.0], [3.0, 4.0]]
MEGABYTE = 1 << 20
both_executors = pytest.mark.parametrize(
    "context", [False, True], ids=["sync", "async"], indirect=True
)


@pytest.mark.parametrize(
    "given", [lambda x: x, lambda x: x.scheduler.address], ids=["client", "address"]
)
def test_connecting_adds_a_device_for_each_worker(context, client, given):
    cluster = tf.config.experimental_connect_to_cluster(given(client))
    assert [device.name for device in context.devices()][1:] == cluster.devices == TASKS
    assert set(cluster.addresses.values()) == client.nthreads().keys()


def test_the_default_context_lists_the_workers_until_the_cluster_is_closed(client):
    before = tf.config.list_logical_devices()
    with tf.config.experimental_connect_to_cluster(client):
        assert [x.name for x in tf.config.list_logical_devices()][len(before) :] == TASKS
        with tf.device("/job:worker/task:1"):
            y = tf.constant(2.0) * 3
        assert (y.device, float(y)) == (W1, 6)
    assert tf.config.list_logical_devices() == before


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"cluster_spec_or_resolver": {"worker": []}}, TypeError),
        ({"job_name": "chief"}, tf.errors.UnimplementedError),
        ({"task_index": 1}, tf.errors.UnimplementedError),
        ({"protocol": "grpc"}, tf.errors.UnimplementedError),
        ({"cluster_device_filters": []}, tf.errors.UnimplementedError),
        ({"worker_job": "localhost"}, tf.errors.InvalidArgumentError),
        ({"worker_job": "a/b"}, tf.errors.InvalidArgumentError),
        ({"workers": "0"}, TypeError),
        ({"workers": [0, 0]}, tf.errors.InvalidArgumentError),
        ({"workers": {-1: 0}}, tf.errors.InvalidArgumentError),
        ({"workers": ["nobody"]}, tf.errors.UnavailableError),
    ],
    ids=str,
)
def test_a_refused_connection_adds_no_device(context, client, options, error):
    with pytest.raises(error):
        tf.config.experimental_connect_to_cluster(**{"cluster_spec_or_resolver": client} | options)
    assert len(context.devices()) == 1


def test_a_worker_that_cannot_import_keenflow_is_named(context, client, monkeypatch):
    absent = link._INSTALL.replace(b"keenflow", b"keenfl0w")
    monkeypatch.setattr(link, "_INSTALL", absent)
    with pytest.raises(tf.errors.FailedPreconditionError, match=r"at tcp://.* needs keenflow"):
        tf.config.experimental_connect_to_cluster(client)
    assert len(context.devices()) == 1


def test_a_workers_address_is_not_taken_for_a_schedulers(cluster):
    with pytest.raises(tf.errors.InvalidArgumentError, match="not the address of a Dask scheduler"):
        tf.config.experimental_connect_to_cluster(cluster.addresses[0])


@both_executors
def test_an_op_gives_what_it_gives_locally(cluster):
    with tf.device(W1):
        product = tf.matmul(M, M)
    assert product.device == product.backing_device == W1
    assert (product.shape, product.numpy().tolist()) == ([2, 2], [[7, 10], [15, 22]])


def test_a_users_op_runs_in_the_workers_process(client, cluster):
    where = runtime.register_op("Where_", lambda: os.getpid(), inputs="", outputs="pid: int64")
    try:
        with tf.device(W2):
            assert int(where()) == process_of(client, cluster.addresses[2]) != os.getpid()
    finally:
        runtime.unregister_op("Where_")


@pytest.mark.parametrize(
    "array",
    [
        np.array([b"a", b"\x00\xff"], object),
        np.array([1.5, -2], ml_dtypes.bfloat16),
        np.array(1j, np.complex64),
        np.zeros((2, 0), bool),
        np.arange(6).reshape(2, 3).T,
    ],
    ids=lambda x: x.dtype.name,
)
def test_a_value_survives_a_journey_through_two_workers(context, cluster, array):
    back = context.copy(on(W0, array), W1).numpy()
    np.testing.assert_array_equal(back, array, strict=True)


def test_a_shape_that_depends_on_the_data_is_asked_for(cluster):
    with tf.device(W0):
        assert tf.where(tf.constant([1.0, 0.0, 2.0]) > 0).shape == [2, 1]


@both_executors
def test_inputs_move_between_any_tasks(cluster):
    a, b, c = on(W0, 1.0), on(W1, 2.0), tf.constant(4.0)
    with tf.device(W2):
        total = a + b + c
    assert (total.device, float(total), float(a + b)) == (W2, 7, 3)


def test_the_explicit_policy_rejects_an_input_on_another_task(context, cluster):
    x = on(W0, 1.0)
    context.set_thread_policy(runtime.PlacementPolicy.EXPLICIT)
    with tf.device(W1), pytest.raises(tf.errors.InvalidArgumentError, match="expected on"):
        tf.square(x)


def test_a_tensor_stays_on_workers_until_it_is_read(cluster):
    with tf.device(W0):
        large = tf.fill([MEGABYTE], 2.0) + 1
    with tf.device(W1):
        total = tf.reduce_sum(large)
    assert float(total) == 3 * MEGABYTE
    assert cluster.bytes_sent + cluster.bytes_received < MEGABYTE / 100
    assert large.numpy().min() == 3
    assert cluster.bytes_received > 4 * MEGABYTE
    on(W0, np.ones(MEGABYTE, np.float32)).numpy()
    assert cluster.bytes_sent > 4 * MEGABYTE


@both_executors
def test_a_variable_stays_on_its_worker_and_its_reads_are_snapshots(cluster):
    v = variable_on(W1, [1.0, 2.0])
    before = v.read_value()
    with tf.device(W0):
        v.assign_add([10.0, 10.0])
    assert v.device == v.handle.device == W1
    assert (before.numpy().tolist(), v.numpy().tolist()) == ([1, 2], [11, 12])


def test_what_is_dropped_is_freed(cluster):
    with tf.device(W0):
        held = [tf.fill([MEGABYTE], 1.0), tf.Variable(tf.fill([MEGABYTE], 2.0))]
    with tf.device(W1):
        held.append(held[0] + 1)
    assert [cluster.usage(task).bytes // MEGABYTE for task in (0, 1)] == [8, 4]
    held.clear()
    gc.collect()
    assert cluster.usage(0) == cluster.usage(1) == (0, 0, 0)


def test_an_idle_client_still_frees_what_it_drops(cluster):
    x = on(W0, 1.0)
    assert float(x) == 1
    before = cluster.round_trips
    del x
    eventually(lambda: cluster.round_trips > before)


def test_ops_that_nobody_reads_still_run(cluster, tmp_path):
    def touch():
        (tmp_path / "ran").touch()

    op = runtime.register_op("Touch", touch, inputs="", outputs="", stateful=True)
    try:
        with tf.device(W0):
            op()
        eventually((tmp_path / "ran").exists)
    finally:
        runtime.unregister_op("Touch")


@both_executors
def test_a_thousand_dependent_ops_and_a_read_take_under_twenty_round_trips(cluster):
    with tf.device(W0):
        x = tf.constant(0.0)
        for _ in range(1000):
            x = x + 1.0
    assert float(x) == 1000
    assert 0 < cluster.round_trips < 20


def test_gradients_cross_workers(cluster):
    a, b = variable_on(W0, 3.0), variable_on(W1, 5.0)
    with tf.GradientTape() as tape, tf.device(W2):
        y = a * a * b
    assert [float(g) for g in tape.gradient(y, [a, b])] == [30, 9]


def test_a_seed_gives_the_numbers_that_it_gives_locally(cluster):
    def draws(device):
        tf.random.set_seed(3)
        with tf.device(device):
            made = [tf.random.uniform([2], seed=seed) for seed in (None, 1, 1)]
            return [x.numpy().tolist() for x in [*made, function(), function()]]

    function = tf.function(lambda: tf.random.uniform([2], seed=4))
    try:
        assert draws(W0) == draws(W0) == draws("/job:localhost")
    finally:
        tf.random.set_seed(None)


def test_an_error_that_the_shapes_show_is_raised_at_once(cluster):
    with tf.device(W0), pytest.raises(tf.errors.InvalidArgumentError, match="MatMul"):
        tf.matmul(tf.ones([2, 2]), tf.ones([3, 2]))


def test_an_error_in_the_data_follows_the_tensor_and_harms_no_other(cluster):
    with tf.device(W0):
        bad, good = tf.gather([1.0], 7), tf.constant(2.0)
    with tf.device(W1):
        moved = bad + 1
    for tensor in (moved, bad, bad):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"Gather.*task:0"):
            tensor.numpy()
    assert float(good) == 2


@pytest.mark.parametrize(
    "hear", [lambda v: v.numpy(), lambda v: runtime.current_context().async_wait()]
)
def test_a_write_that_failed_is_reported_once(cluster, hear):
    v = variable_on(W0, 1.0)
    with tf.device(W0):
        v.assign(tf.gather([5.0], 7))
    with pytest.raises(tf.errors.InvalidArgumentError, match="Gather"):
        hear(v)
    assert float(v) == 1


def test_an_error_that_nobody_heard_is_a_warning_in_the_end(cluster):
    with tf.device(W0):
        tf.gather([5.0], 7)
    with pytest.warns(RuntimeWarning, match="Gather"):
        cluster.close()


def test_a_remote_tensor_has_no_memory_to_lend(cluster):
    x = on(W0, [1.0])
    for lend in (tf.experimental.dlpack.to_dlpack, runtime.data_pointer):
        with pytest.raises(tf.errors.InvalidArgumentError):
            lend(x)


def test_an_op_sees_imported_memory_as_it_was_when_the_op_was_called(cluster):
    array = np.ones(1, np.float32)
    imported = tf.experimental.dlpack.from_dlpack(array.__dlpack__())
    with tf.device(W0):
        y = tf.identity(imported)
    array[0] = 7
    assert y.numpy() == [1]


def test_threads_share_a_worker(context, cluster):
    v = variable_on(W0, 0.0)

    def count():
        with context, tf.device(W1):
            for _ in range(50):
                v.assign_add(tf.constant(0.5) * 2)
            return float(v)

    assert max(together(count, count, count)) == 150


def test_two_clients_of_one_worker_share_nothing(client, cluster):
    def named():
        with tf.device(W0):
            return tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="v")

    tf.raw_ops.AssignVariableOp(resource=named(), value=1.0)
    assert tf.raw_ops.VarIsInitializedOp(resource=named())
    with runtime.Context(), tf.config.experimental_connect_to_cluster(client):
        assert not tf.raw_ops.VarIsInitializedOp(resource=named())
