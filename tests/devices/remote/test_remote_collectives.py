"""A parallel device, and its collectives, over remote components."""

import numpy as np
import pytest

import keenflow as tf
from tests.devices.digits import all_reduce, check_two_replicas_match_one_device
from tests.devices.remote.clusters import TASKS, W0, W1

HOST = "/job:localhost"
GROUP = {"group_size": 2, "group_key": 2, "instance_key": 1}
eager_and_traced = pytest.mark.parametrize(
    "wrap", [lambda f: f, tf.function], ids=["eager", "function"]
)


@pytest.fixture
def device(cluster):
    return tf.ParallelDevice([W0, W1])


def run(device, function, *components):
    x = device.pack([*map(tf.constant, components)])
    with device:
        parts = device.unpack(function(x))
    assert tuple(part.device for part in parts) == device.components
    return [part.numpy().tolist() for part in parts]


@eager_and_traced
def test_the_digits_model_on_two_remote_replicas_matches_one_device(cluster, wrap):
    check_two_replicas_match_one_device([W0, W1], wrap)


@eager_and_traced
@pytest.mark.parametrize("context", [False, True], ids=["sync", "async"], indirect=True)
@pytest.mark.parametrize("components", [TASKS, [W1, HOST], [W0, W0]], ids=["three", "mixed", "one"])
def test_members_may_be_anywhere(cluster, components, wrap):
    size = len(components)
    function = wrap(lambda x: all_reduce(x, size, merge_op="Mul"))
    found = run(tf.ParallelDevice(components), function, *[7.0, 9.0, 2.0][:size])
    assert found == [{2: 63, 3: 126}[size]] * size


@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        (lambda x: all_reduce(x, final_op="Div"), [[1.5, 4]] * 2),
        (lambda x: all_reduce(x, merge_op="Min"), [[1, 3]] * 2),
        (
            lambda x: tf.raw_ops.CollectiveGatherV2(input=x, ordering_token=[], **GROUP),
            [[1, 5, 2, 3]] * 2,
        ),
        (
            lambda x: tf.raw_ops.CollectiveAllToAllV2(input=x, ordering_token=[], **GROUP),
            [[1, 2], [5, 3]],
        ),
    ],
    ids=["mean", "min", "gather", "all-to-all"],
)
def test_each_kind_of_collective(device, function, wanted):
    assert run(device, function, [1.0, 5.0], [2.0, 3.0]) == wanted


def test_one_function_broadcasts_from_one_worker_to_another(cluster):
    @tf.function
    def broadcast(x):
        with tf.device(W0):
            tf.raw_ops.CollectiveBcastSendV2(input=x, **GROUP)
        with tf.device(W1):
            return tf.raw_ops.CollectiveBcastRecvV2(shape=[2], T=tf.float32, **GROUP)

    received = broadcast(tf.constant([1.0, 5.0]))
    assert (received.device, received.numpy().tolist()) == (W1, [1, 5])


def test_a_collective_inside_a_loop(device):
    @tf.function
    def repeated(x):
        return tf.while_loop(lambda x: x < 10, lambda x: [all_reduce(x)], [x])[0]

    assert run(device, repeated, 1.0, 2.0) == [12, 12]


@eager_and_traced
def test_a_gradient_passes_through_a_collective(device, wrap):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = all_reduce(x * x)
        return tape.gradient(y, x)

    assert run(device, wrap(gradient), 1.0, 2.0) == [4, 8]


def test_the_values_do_not_pass_through_the_client(cluster, device):
    size = 1 << 20
    found = run(device, lambda x: tf.reduce_max(all_reduce(tf.fill([size], x))), 1.0, 2.0)
    assert found == [3, 3]
    assert cluster.bytes_sent + cluster.bytes_received < size / 10


def test_a_mismatch_names_the_group_and_fails_only_its_instance(device):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"group 2.*disagree"):
        run(device, all_reduce, [1.0], [1.0, 2.0])
    assert run(device, all_reduce, 1.0, 2.0) == [3, 3]


@eager_and_traced
@pytest.mark.parametrize("indices", [(9, 0), (0, 9)])
def test_a_failing_component_frees_the_others_and_the_next_op_works(device, indices, wrap):
    function = wrap(lambda index: all_reduce(tf.gather([10.0, 20.0], index)))
    with pytest.raises(tf.errors.InvalidArgumentError, match="Gather"):
        run(device, function, *indices)
    assert run(device, function, 0, 1) == [30, 30]


def test_a_member_that_never_comes_is_a_timeout(cluster):
    with tf.device(W0), pytest.raises(tf.errors.DeadlineExceededError, match="1 of 2"):
        tf.raw_ops.CollectiveReduceV2(
            input=np.float32(1),
            ordering_token=[],
            merge_op="Add",
            final_op="Id",
            timeout_seconds=0.1,
            **GROUP,
        )
