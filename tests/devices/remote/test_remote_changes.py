"""Workers that join, leave, die and hang, and clients that go away."""

import gc
import itertools
import os
import signal
import threading
import weakref

import pytest

import keenflow as tf
from keenflow import runtime
from keenflow.ops.collective_meetings import rendezvous_of
from tests.devices import digits
from tests.devices.remote.clusters import (
    TASKS,
    W0,
    W1,
    W2,
    eventually,
    killing,
    on,
    process_of,
    sessions,
    variable_on,
)

connect = tf.config.experimental_connect_to_cluster


def check_unavailable(message, *uses, scopes=(None, W0)):
    for use, scope in itertools.product(uses, scopes):
        with tf.device(scope), pytest.raises(tf.errors.UnavailableError, match=message):
            use()


def uses_of(tensor, variable):
    return [
        tensor.numpy,
        variable.numpy,
        lambda: (tensor + 1).numpy(),
        lambda: variable.assign_add(1.0),
        lambda: tf.function(lambda: variable + 1)().numpy(),
    ]


def test_a_new_job_name_retires_the_old_devices(context, client, cluster):
    x = on(W0, 1.0)
    renamed = connect(client, worker_job="trainer")
    assert [device.name for device in context.devices()][1:] == renamed.devices
    assert float(on("/job:trainer/task:2", 2.0)) == 2
    check_unavailable(W0, x.numpy)
    with pytest.raises(tf.errors.InvalidArgumentError, match="no such device"):
        on(W0, 1.0)
    with pytest.raises(tf.errors.FailedPreconditionError, match="disconnected"):
        cluster.update()


def test_a_worker_joins_and_the_others_keep_their_variables_and_pending_work(client, cluster):
    function = tf.function(lambda x: x * 2)
    v = variable_on(W0, 1.0)
    with tf.device(W0):
        pending = function(v.assign_add(1.0))
    client.cluster.scale(4)
    try:
        eventually(lambda: len(client.nthreads()) == 4)
        assert connect(client) is cluster
        assert cluster.devices[:3] == TASKS
        with tf.device("/job:worker/task:3"):
            assert (float(function(pending)), float(v)) == (8, 2)
    finally:
        client.cluster.scale(3)
        eventually(lambda: len(client.nthreads()) == 3)
    cluster.update()
    assert cluster.devices == TASKS


def test_a_removed_device_takes_no_new_op_but_hands_over_what_was_asked_for(cluster):
    x, v = on(W1, 2.0), variable_on(W1, 1.0)
    with tf.device(W0):
        pending = x + v
    cluster.update([0])
    assert float(pending) == 3
    with pytest.raises(tf.errors.InvalidArgumentError, match="no such device"):
        on(W1, 1.0)
    check_unavailable(W1, *uses_of(x, v))


def test_a_replaced_worker_is_not_taken_for_the_old_one(cluster):
    x, v = on(W1, 2.0), variable_on(W1, 1.0)
    cluster.update([0, 2])
    assert float(variable_on(W1, 5.0)) == 5
    check_unavailable(W1, *uses_of(x, v), scopes=[None, W0, W1])


def test_only_a_known_task_can_be_asked_whether_it_lives(cluster):
    assert cluster.is_alive(0) and cluster.is_alive("/job:worker/replica:0/task:1")
    for task in (7, "/job:worker/task:7", "/job:other/task:0", "?"):
        with pytest.raises(tf.errors.InvalidArgumentError, match="no task"):
            cluster.is_alive(task)


def test_a_killed_worker_loses_its_own_tensors_only_and_its_successor_is_new(
    context, client, cluster
):
    function = tf.function(lambda x: x * 2)
    x, v, kept = on(W1, 2.0), variable_on(W1, 1.0), variable_on(W0, 7.0)
    with tf.device(W1):
        doubled = function(x)
    rescued = context.copy(doubled, W2)
    context.async_wait()
    old, incarnation = cluster.addresses, context.devices()[2].incarnation

    with killing(client, old[1]) as kill:
        kill()
        check_unavailable(W1, *uses_of(x, v), lambda: on(W1, 1.0))
        assert (float(kept.assign_add(1.0)), float(rescued)) == (8, 4)
        assert [cluster.is_alive(task) for task in range(3)] == [True, False, True]

    check_unavailable(W1, lambda: on(W1, 1.0))
    check_unavailable(old[1], lambda: cluster.update(old))
    assert cluster.addresses == old
    cluster.update()
    assert cluster.devices == TASKS and cluster.is_alive(1)
    assert incarnation not in [device.incarnation for device in context.devices()]
    with tf.device(W1):
        assert float(function(kept + rescued)) == 24
    check_unavailable(W1, *uses_of(x, v), scopes=[None, W0, W1])


def test_a_worker_killed_in_mid_step_gives_an_error_and_no_hang(client, cluster, tmp_path):
    def pause(x, is_chosen):
        if is_chosen:
            (tmp_path / "paused").touch()
            threading.Event().wait()
        return x

    def step(images, labels, is_chosen):
        loss = digits.replica_step(model, images, labels)
        return digits.all_reduce(pausing(x=loss, is_chosen=is_chosen), instance=9)

    def run(device, chosen):
        inputs = digits.halves(device, digits.batches()[0])
        is_chosen = device.scalars_from_sequence([False, chosen])
        with device:
            return [float(x) for x in device.unpack(function(*inputs, is_chosen))]

    pausing = runtime.register_op(
        "Pause", pause, inputs="x: float32, is_chosen: bool", outputs="y: float32", stateful=True
    )
    device = tf.ParallelDevice([W0, W1])
    try:
        with device:
            model, function = digits.new_model(), tf.function(step)
        first = run(device, False)
        with killing(client, cluster.addresses[1]) as kill:
            paused = (tmp_path / "paused").exists
            threading.Thread(target=lambda: (eventually(paused), kill())).start()
            check_unavailable(W1, lambda: run(device, True), lambda: run(device, False))
        cluster.update()
        with device:
            model, function = digits.new_model(), tf.function(step)
        assert run(device, False) == first
    finally:
        runtime.unregister_op("Pause")


def test_a_member_that_waits_for_a_first_meeting_hears_of_a_loss(context, client, cluster):
    with killing(client, cluster.addresses[1]) as kill:
        is_waiting = rendezvous_of(context)._open.__len__
        threading.Thread(target=lambda: (eventually(is_waiting), kill())).start()
        check_unavailable(f"group 2: {W1}", lambda: digits.all_reduce(1.0), scopes=[W0])


def test_a_silent_worker_is_given_up_and_frees_the_worker_that_waits_for_it(
    context, client, cluster, monkeypatch
):
    # A worker keeps the limit that it was connected under.
    cluster.update([0])
    monkeypatch.setenv("KEENFLOW_WORKER_TIMEOUT", "4")
    connect(client, workers=[0, 1])
    x, kept = on(W1, 1.0), on(W0, 2.0)
    context.async_wait()
    process = process_of(client, cluster.addresses[1])
    os.kill(process, signal.SIGSTOP)
    try:
        check_unavailable(W1, lambda: (x + 1).numpy(), scopes=[W0])
        assert float(kept) == 2
    finally:
        os.kill(process, signal.SIGCONT)
    check_unavailable("has not answered for 4 s", x.numpy)


@pytest.mark.parametrize("text", ["0", "inf", "soon"])
def test_the_limit_on_silence_is_a_positive_number(context, client, monkeypatch, text):
    monkeypatch.setenv("KEENFLOW_WORKER_TIMEOUT", text)
    with pytest.raises(tf.errors.InvalidArgumentError, match="KEENFLOW_WORKER_TIMEOUT"):
        connect(client)


def test_by_default_a_silent_worker_is_given_up_within_thirty_seconds(cluster):
    assert cluster._link.patience <= 20


def test_dropping_a_context_with_requests_in_flight_ends_its_work(client):
    eventually(lambda: not any(sessions(client).values()))
    context = runtime.Context()
    with context:
        cluster = connect(client)
        with tf.device(W0):
            endless = tf.function(lambda x: tf.while_loop(lambda x: x > 0, lambda x: [x], [x]))
            (never,) = endless(tf.constant(1.0))
        with tf.device(W1):
            waiting = never + 1
    eventually(lambda: cluster.round_trips >= 2)
    assert all(sessions(client).values())
    gone = weakref.ref(context)
    del context
    gc.collect()
    assert gone() is None
    check_unavailable("disconnected", never.numpy, waiting.numpy)
    eventually(lambda: not any(sessions(client).values()))
