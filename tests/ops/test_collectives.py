"""Collectives among threads, among a function's devices, and on a parallel device."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import keenflow as tf
from keenflow import runtime
from keenflow.ops.collective_meetings import rendezvous_of

raw = tf.raw_ops
KEYS = {"group_size": 2, "group_key": 7, "instance_key": 3, "timeout_seconds": 60}


@pytest.fixture
def context():
    with runtime.Context(cpu_count=3) as context:
        yield context


def reduce_v1(x, merge_op="Add", final_op="Id", **keys):
    return raw.CollectiveReduce(
        input=x, merge_op=merge_op, final_op=final_op, subdiv_offsets=[], **KEYS | keys
    )


def reduce_v2(x, merge_op="Add", final_op="Id", op="CollectiveReduceV2", **keys):
    return getattr(raw, op)(
        input=x, merge_op=merge_op, final_op=final_op, ordering_token=[], **KEYS | keys
    )


def reduce_scatter(x, merge_op="Add", final_op="Id"):
    return reduce_v2(x, merge_op, final_op, "CollectiveReduceScatterV2")


def gather_v1(x):
    return raw.CollectiveGather(input=x, shape=[], **KEYS)


def gather_v2(x):
    return raw.CollectiveGatherV2(input=x, ordering_token=[], **KEYS)


def all_to_all(x):
    return raw.CollectiveAllToAllV2(input=x, ordering_token=[], **KEYS)


def members(context, *calls):
    """Runs each call on its own thread and CPU, the last one first. Errors are returned."""

    def member(index):
        with context, tf.device(f"CPU:{index}"):
            try:
                return calls[index]().numpy().tolist()
            except tf.errors.OpError as error:
                return error

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(member, reversed(range(len(calls)))))[::-1]


def each(context, call, *inputs):
    return members(context, *[lambda x=x: call(tf.constant(x)) for x in inputs])


def once_waiting(context, action):
    """Does `action` on another thread, as soon as a member is waiting."""

    def watch():
        while not rendezvous_of(context)._open:
            threading.Event().wait(0.001)
        action()

    threading.Thread(target=watch, daemon=True).start()


def assert_all_fail(results, error_class, words):
    for result in results:
        assert type(result) is error_class, result
        assert "group 7" in result.message and words in result.message


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
@pytest.mark.parametrize("reduce", [reduce_v1, reduce_v2])
@pytest.mark.parametrize(
    ("merge_op", "final_op", "inputs", "expected"),
    [
        ("Add", "Id", (1.0, 2.0), 3),
        ("Add", "Div", (1.0, 2.0), 1.5),
        ("Add", "Div", ([1, -1], [2, -2]), [1, -1]),
        ("Mul", "Id", (3.0, 2.0), 6),
        ("Mul", "Div", (3.0, 2.0), 3),
        ("Min", "Id", ([1, 5], [2, 3]), [1, 3]),
        ("Max", "Id", ([1, 5], [2, 3]), [2, 5]),
        ("Max", "Div", ([], []), []),
    ],
)
def test_a_reduction_merges_then_finishes(
    context, wrap, reduce, merge_op, final_op, inputs, expected
):
    assert each(context, wrap(lambda x: reduce(x, merge_op, final_op)), *inputs) == [expected] * 2


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (gather_v1, [[1, 5, 2, 3]] * 2),
        (gather_v2, [[1, 5, 2, 3]] * 2),
        (all_to_all, [[1, 2], [5, 3]]),
        (reduce_scatter, [[3], [8]]),
    ],
)
def test_members_are_in_the_order_of_their_devices(context, call, expected):
    assert each(context, call, [1, 5], [2, 3]) == expected


def test_a_broadcast_gives_the_receivers_the_senders_value(context):
    keys = KEYS | {"group_size": 3}
    assert members(
        context,
        lambda: raw.CollectiveBcastRecv(T=tf.int32, shape=[2], **keys),
        lambda: raw.CollectiveBcastSendV2(input=[4, 5], **keys),
        lambda: raw.CollectiveBcastRecvV2(T=tf.int32, shape=[2], **keys),
    ) == [[4, 5]] * 3  # fmt: skip


def test_a_broadcast_needs_exactly_one_sender(context):
    results = each(context, lambda x: raw.CollectiveBcastSend(input=x, shape=[], **KEYS), 1.0, 2.0)
    assert_all_fail(results, tf.errors.InvalidArgumentError, "one sender")


def test_every_member_gets_the_same_bits_whatever_the_order_of_arrival(context):
    inputs = (1e8, 1.0, -1e8)
    for _ in range(5):
        assert each(context, lambda x: reduce_v2(x, group_size=3), *inputs) == [0.0] * 3


def test_members_meet_by_their_keys_and_an_instance_can_run_again(context):
    def twice(x):
        return reduce_v2(reduce_v2(x))

    other = tf.function(lambda: reduce_v2(5.0, group_key=8, group_size=1))
    assert members(context, lambda: twice(1.0), lambda: twice(2.0), other) == [6, 6, 5]


@pytest.mark.parametrize("size", [0, -1])
def test_a_group_needs_a_member(context, size):
    with pytest.raises(tf.errors.InvalidArgumentError, match="group_size"):
        reduce_v2(1.0, group_size=size)


@pytest.mark.parametrize(
    "other",
    [
        lambda: reduce_v2([1.0, 2.0]),
        lambda: reduce_v2([1]),
        lambda: reduce_v2([1.0], "Max"),
        lambda: gather_v2([1.0]),
    ],
    ids=["shape", "dtype", "merge", "kind"],
)
def test_a_mismatch_fails_all_members_and_only_its_own_instance(context, other):
    results = members(context, lambda: reduce_v2([1.0]), other)
    assert_all_fail(results, tf.errors.InvalidArgumentError, "disagree")
    assert each(context, reduce_v2, 1.0, 2.0) == [3, 3]


def test_members_that_disagree_on_the_size_both_fail(context):
    results = members(context, lambda: reduce_v2(1.0), lambda: reduce_v2(1.0, group_size=3))
    assert_all_fail(results, tf.errors.InternalError, "size")


def test_a_groups_size_cannot_change(context):
    each(context, reduce_v2, 1.0, 2.0)
    with pytest.raises(tf.errors.InternalError, match=r"group 7.*size 2"):
        reduce_v2(1.0, group_size=1, instance_key=4)


def test_a_missing_member_is_a_timeout_of_that_instance_alone(context):
    results = members(context, lambda: reduce_v2(1.0, timeout_seconds=0.01))
    assert_all_fail(results, tf.errors.DeadlineExceededError, "1 of 2")
    assert each(context, reduce_v2, 1.0, 2.0) == [3, 3]


def test_there_is_a_default_timeout(context, monkeypatch):
    monkeypatch.setenv("KEENFLOW_COLLECTIVE_TIMEOUT", "0.01")
    with pytest.raises(tf.errors.DeadlineExceededError, match=r"0\.01 s"):
        reduce_v2(1.0, timeout_seconds=0)


@pytest.mark.parametrize("is_early", [False, True], ids=["while they wait", "before they come"])
def test_a_member_that_fails_on_its_way_fails_its_peers(context, is_early):
    f = tf.function(lambda index: reduce_v2(tf.gather([10.0, 20.0], index)))
    bad = tf.constant(9)

    def fail():
        with context, tf.device("CPU:1"), pytest.raises(tf.errors.InvalidArgumentError):
            f(bad)

    fail() if is_early else once_waiting(context, fail)
    assert_all_fail(each(context, f, 0), tf.errors.AbortedError, "Gather")
    assert each(context, f, 0, 1) == [30, 30]


def test_a_member_with_a_bad_argument_fails_its_peers(context):
    good, bad = members(context, lambda: gather_v2([1.0]), lambda: gather_v2(1.0))
    assert type(bad) is tf.errors.InvalidArgumentError
    assert_all_fail([good], tf.errors.AbortedError, "scalar")


def test_cancelling_frees_a_member_that_waits(context):
    manager = runtime.CancellationManager()
    once_waiting(context, manager.cancel)
    with manager.scope(), pytest.raises(tf.errors.CancelledError, match="group 7"):
        tf.function(reduce_v2)(1.0)


def test_after_an_abort_every_collective_repeats_its_error(context):
    error = tf.errors.UnavailableError(None, None, "the peer is gone")
    once_waiting(context, lambda: runtime.abort_collectives(context, error))
    for size in (2, 1):
        with pytest.raises(tf.errors.UnavailableError, match="the peer is gone"):
            reduce_v2(1.0, group_size=size)


def across_devices(call):
    @tf.function
    def both(x, y):
        with tf.device("CPU:0"):
            first = call(x)
        with tf.device("CPU:1"):
            return first, call(y)

    return both


def test_one_function_may_hold_every_member(context):
    both = across_devices(lambda index: reduce_v2(tf.gather([10.0, 20.0], index)))
    for inputs in itertools.permutations([0, 9]):
        with pytest.raises(tf.errors.InvalidArgumentError, match="Gather"):
            both(*map(tf.constant, inputs))
    results = both(tf.constant(0), tf.constant(1))
    assert [(float(x), x.device[-5:]) for x in results] == [(30, "CPU:0"), (30, "CPU:1")]


def whole(merge, final=1):
    return lambda x: tf.stack([merge(x, 0) / final] * 2)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
@pytest.mark.parametrize(
    ("call", "on_one_device"),
    [
        (reduce_v1, whole(tf.reduce_sum)),
        (lambda x: reduce_v2(x, "Add", "Div"), whole(tf.reduce_mean)),
        (lambda x: reduce_v1(x, "Mul", "Div"), whole(tf.reduce_prod, 2)),
        (lambda x: reduce_v2(x, "Min"), whole(tf.reduce_min)),
        (lambda x: reduce_v2(x, "Max"), whole(tf.reduce_max)),
        (gather_v1, lambda x: tf.stack([tf.reshape(x, [8])] * 2)),
        (gather_v2, lambda x: tf.stack([tf.reshape(x, [8])] * 2)),
        (
            all_to_all,
            lambda x: tf.reshape(tf.transpose(tf.reshape(x, [2, 2, 2]), [1, 0, 2]), [2, 4]),
        ),
        (reduce_scatter, lambda x: tf.reshape(tf.reduce_sum(x, 0), [2, 2])),
        (lambda x: reduce_scatter(x, "Mul"), lambda x: tf.reshape(tf.reduce_prod(x, 0), [2, 2])),
    ],
)
def test_gradients_are_those_of_the_sum_of_all_losses(context, wrap, call, on_one_device):
    def gradients(f, x, weight):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                loss = tf.reduce_sum(weight * f(x) ** 2)
            first = inner.gradient(loss, x)
            size = first * first
        return first, outer.gradient(size, x)

    x = tf.constant([[1.0, 0.0, 3.0, -2.0], [2.0, 4.0, 3.0, 0.5]], tf.float64)
    weight = tf.constant([[1.0], [3.0]], tf.float64)
    expected = gradients(on_one_device, x, weight)
    device = tf.ParallelDevice(["CPU:0", "CPU:1"])
    inputs = device.pack(tf.unstack(x)), device.pack(tf.unstack(weight))
    with device:
        found = gradients(wrap(call), *inputs)
    for parallel, right in zip(found, expected, strict=True):
        np.testing.assert_allclose(device.unpack(parallel), right, rtol=1e-12)
