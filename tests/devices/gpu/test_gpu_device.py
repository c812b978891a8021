"""Where ops and tensors are, what is copied, and when the host waits."""

import subprocess
import sys
import threading
from contextlib import nullcontext
from unittest import mock

import numpy as np
import pytest

import keenflow as tf
from keenflow import runtime
from keenflow.core import precision
from keenflow.core.device_spec import HOST_NAME as CPU
from keenflow.devices.gpu.card import CardArray

GPU0, GPU1 = (CPU.replace("CPU:0", f"GPU:{number}") for number in range(2))
X = np.arange(12, dtype=np.float32).reshape(3, 4)


def test_ops_prefer_the_gpu():
    x, v = tf.constant(X), tf.Variable(X)
    assert {y.device for y in (x, v, x + v, tf.add(X, X), tf.function(tf.exp)(X))} == {GPU0}
    with tf.device("CPU:0"):
        assert {y.device for y in (tf.constant(X), tf.Variable(X), x + x)} == {CPU}
        assert v.assign_add(x).device == GPU0
    np.testing.assert_array_equal(v, 2 * X)


def test_an_op_without_a_kernel_goes_to_the_cpu_and_the_log_says_so(capfd):
    x = tf.constant(X)
    tf.debugging.set_log_device_placement(True)
    try:
        y = tf.cumsum(x) + x
    finally:
        tf.debugging.set_log_device_placement(False)
    lines = [f"Executing op Cumsum in device {CPU}", f"Executing op AddV2 in device {GPU0}"]
    assert capfd.readouterr().err.splitlines() == lines
    np.testing.assert_array_equal(y, X.cumsum(0) + X)


def test_without_soft_placement_it_is_an_error(gpus):
    with runtime.Context(policy=runtime.PlacementPolicy.EXPLICIT) as context:
        context.add_device(gpus[0])
        with tf.device("CPU:0"):
            on_host = tf.constant(X)
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"expected on .*GPU:0"):
            on_host + on_host
        with pytest.raises(tf.errors.NotFoundError, match="no kernel for the op Cumsum"):
            tf.cumsum(context.copy(on_host, "GPU:0"))


def test_nothing_comes_back_until_it_is_asked_for(events):
    x, w = tf.constant(X), tf.Variable(X.T)
    for _ in range(2):
        events.clear()
        with tf.GradientTape() as tape:
            rows = tf.reshape(x @ w * 0.5, [tf.shape(x)[0] * 3, -1])
            loss = tf.reduce_mean(tf.tanh(rows[1:]))
        w.assign_sub(0.1 * tape.gradient(loss, w))
        assert int(tf.size(rows) + 1) == 10 and tf.rank(rows) == 2
        assert not events["download"]
    assert events["launch"] and not (events["upload"] or events["compile"])
    loss.numpy()
    assert events["download"] == 1


def test_a_reshape_and_a_read_copy_nothing(events):
    v = tf.Variable(X)
    events.clear()
    flat = tf.reshape(tf.identity(v), [-1])
    assert not events["launch"] + events["copy"]
    v.assign_add(tf.ones_like(v))
    np.testing.assert_array_equal([flat, tf.reshape(v, [-1])], [X.ravel(), X.ravel() + 1])


def test_other_sizes_need_no_new_kernel(events):
    for rows in (5, 6, 700):
        events.clear()
        tf.reduce_mean(tf.nn.relu(tf.ones([rows, 3]) - tf.ones([3])), 1)
    assert events["launch"] and not events["compile"]


def test_host_kernels_read_and_write_a_variable_on_the_card(tmp_path):
    v = tf.Variable(X)
    v.assign_add(X)
    v.scatter_div(tf.IndexedSlices(tf.fill([1, 4], 2.0), [1]))
    path = tf.train.Checkpoint(v=v).write(tmp_path / "saved")
    v.assign(v * 0)
    tf.train.Checkpoint(v=v).read(path).assert_consumed()
    (mapped,) = tf.data.Dataset.range(1).map(lambda _: v + 1)
    np.testing.assert_array_equal([v + 1, mapped], [X * [[2], [1], [2]] + 1] * 2)


def _step(v):
    @tf.function
    def step(x, rows):
        total = tf.reduce_sum(tf.gather(x, rows), 0)
        v.assign_add(total * tf.reduce_max(x))
        return total

    return step


def test_a_step_is_replayed_as_one_graph(events):
    v = tf.Variable(X[0])
    step, batches = _step(v), [tf.constant(X + n) for n in range(9)]
    for x in batches:
        events.clear()
        total = step(x, tf.constant([0, 2]))
    assert (events["graph"], events["launch"], events["record"], events["upload"]) == (1, 0, 0, 0)
    np.testing.assert_array_equal(total, X[0] + X[2] + 16)
    np.testing.assert_array_equal(v, X[0] + sum((X[0] + X[2] + 2 * n) * (11 + n) for n in range(9)))


@pytest.mark.parametrize("reads", [1, 5], ids=["always", "at times"])
def test_snapshots_survive_replays_and_a_bad_index_changes_nothing(reads):
    v, ones = tf.Variable(tf.zeros([4])), tf.ones([3, 4])
    step, snapshots = _step(v), []
    for n in range(12):
        snapshots += [(n, v.read_value())] if n % reads == 0 else []
        step(ones, tf.constant([1]))
        with pytest.raises(tf.errors.InvalidArgumentError, match="is not in"):
            step(ones, tf.constant([3]))
    assert all(x.numpy().tolist() == [n] * 4 for n, x in [*snapshots, (12, v)])


def test_a_counted_loop_never_waits(events):
    scan = tf.function(lambda x: tf.scan(lambda h, row: tf.tanh(h + row), x))
    x = tf.constant(X)
    for _ in range(4):
        events.clear()
        y = scan(x)
    assert (events["graph"], events["launch"], events["download"]) == (1, 0, 0)
    np.testing.assert_allclose(y[2], np.tanh(np.tanh(X[0] + X[1]) + X[2]), 1e-6)


def test_threads_share_a_function_and_lose_no_update():
    v = tf.Variable(tf.zeros([4]))
    step, ones = _step(v), tf.ones([3, 4])

    def work():
        for _ in range(10):
            step(ones, tf.constant([0]))
            v.assign_add(ones[0])

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert v.numpy().tolist() == [80] * 4


def test_seeded_draws_are_those_of_the_cpu():
    def draws():
        tf.random.set_seed(3)
        staged = tf.function(lambda: tf.random.uniform([20]))
        return [
            tf.random.uniform([20]),
            tf.random.uniform([20], seed=1),
            *[staged() for _ in "abcde"],
        ]

    with tf.device("CPU:0"):
        expected = draws()
    np.testing.assert_array_equal(draws(), expected)
    tf.random.set_seed(None)
    unseeded = tf.function(lambda: tf.reduce_sum(tf.nn.softmax(tf.random.normal([3, 9]))[0, :4]))
    assert len({float(unseeded()) for _ in range(6)}) == 6


def test_running_out_of_memory_leaves_the_device_usable(gpus):
    count = gpus[0].memory_bytes // 2
    for fill in (tf.ones, tf.function(lambda shape: tf.fill(shape, tf.constant(X)[0, 1]))):
        with pytest.raises(tf.errors.ResourceExhaustedError, match="GPU 0 is out of memory"):
            fill([count // 4096, 4096])
    assert tf.reduce_sum(tf.ones([1000])) == 1000


def test_a_memory_limit_and_the_memory_in_use(gpus):
    gpu = tf.config.list_physical_devices("GPU")[0]
    before = tf.config.experimental.get_memory_usage("GPU:0")
    limit = tf.config.LogicalDeviceConfiguration(before / 2**20 + 6)
    tf.config.set_logical_device_configuration(gpu, [limit])
    try:
        held = tf.constant(np.zeros(2**20, np.float32))
        assert tf.config.experimental.get_memory_usage("GPU:0") - before >= 2**22 - 2**16
        with pytest.raises(tf.errors.ResourceExhaustedError):
            held + held
    finally:
        with gpus[0].card:
            gpus[0].card.limit_memory(gpus[0].memory_bytes)


def test_visible_gpus_are_numbered_from_zero(events):
    cpu, _, second = tf.config.list_physical_devices()
    assert tf.config.experimental.get_device_details(second)["compute_capability"] == (9, 0)
    tf.config.set_visible_devices(second, "GPU")
    assert tf.config.get_visible_devices() == [cpu, second]
    assert tf.constant(X).__dlpack_device__() == (2, 1) and tf.constant(X).device == GPU0
    tf.config.set_visible_devices([], "GPU")
    assert tf.constant(X).device == CPU and not tf.test.is_gpu_available()


def test_tf32_is_used_unless_it_is_turned_off(events, monkeypatch):
    monkeypatch.setattr(precision, "settings", precision.Settings())
    x = tf.ones([9, 300])
    for wanted in (1, 0):
        events.clear()
        tf.matmul(x, x, transpose_b=True)
        assert (events["gemm"], events["tf32"]) == (1, wanted)
        tf.config.experimental.enable_tensor_float_32_execution(False)


def test_determinism_adds_repeated_rows_in_order():
    tf.config.experimental.enable_op_determinism()
    values = np.random.default_rng(0).normal(0, 1e3, (500, 3)).astype(np.float32)
    total = tf.math.unsorted_segment_sum(values, np.zeros(500, np.int32), 1)
    np.testing.assert_array_equal(total, values.cumsum(0)[-1:])


def test_dlpack_shares_memory_that_no_other_tensor_uses():
    import cupy

    x = tf.constant(X) + 1
    address, twin = x._buffer.address, tf.identity(tf.constant(X) + 1)
    other = tf.reshape(twin, [-1])
    exported = [cupy.from_dlpack(tf.experimental.dlpack.to_dlpack(y)) for y in (x, twin)]
    assert exported[0].data.ptr == address and exported[1].data.ptr != other._buffer.address
    back = tf.experimental.dlpack.from_dlpack(x)
    assert back.device == GPU0 and back._buffer.address == address
    np.testing.assert_array_equal([back * 2, np.from_dlpack(x, device="cpu")], [2 * X + 2, X + 1])


@pytest.mark.parametrize("name", ["torch", "jax.numpy"])
def test_dlpack_with_other_frameworks(name, gpus):
    if gpus[0].card.details()["device_name"] == "simulated":
        pytest.skip("they need a real card")
    x = tf.constant(X) + 1
    doubled = pytest.importorskip(name).from_dlpack(x) * 2
    np.testing.assert_array_equal(tf.experimental.dlpack.from_dlpack(doubled), 2 * X + 2)


def _reduced(x, merge="Add", final="Id"):
    keys = {"group_size": 2, "group_key": 71, "instance_key": 1}
    return tf.raw_ops.CollectiveReduceV2(
        input=x, **keys, ordering_token=[], merge_op=merge, final_op=final
    )


def test_a_parallel_device_mixes_a_gpu_and_a_cpu():
    device = tf.ParallelDevice(["GPU:0", "CPU:0"])
    x = device.pack([tf.constant(X), tf.constant(2 * X)])
    with device:
        v = tf.Variable(x)
        total = tf.function(lambda: _reduced(v * x))()
    parts = device.unpack(total)
    assert [part.device for part in parts] == [GPU0, CPU]
    np.testing.assert_array_equal(parts, [5 * X * X] * 2)


def _spread(op, **attrs):
    keys = {"group_size": 2, "group_key": 71, "instance_key": 2}
    return lambda x: op(input=x, **keys, ordering_token=[], **attrs)


COLLECTIVES = {
    "mean": (lambda x: _reduced(x, final="Div"), [2 * X.T] * 2),
    "max": (lambda x: _reduced(x, "Max"), [3 * X.T] * 2),
    "gather": (_spread(tf.raw_ops.CollectiveGatherV2), [np.concatenate([X.T, 3 * X.T])] * 2),
    "scatter": (
        _spread(tf.raw_ops.CollectiveReduceScatterV2, merge_op="Add", final_op="Id"),
        np.split(4 * X.T, 2),
    ),
}


@pytest.mark.parametrize("name", COLLECTIVES)
def test_collectives_among_gpus_do_not_visit_the_host(name, two_gpus, events):
    collective, expected = COLLECTIVES[name]
    device = tf.ParallelDevice(["GPU:0", "GPU:1"])
    x = device.pack([tf.constant(X.T), tf.constant(3 * X.T)])
    with device:
        parts = device.unpack(collective(x))
    assert (events["nccl"], events["download"]) == (1, 0)
    assert [part.device for part in parts] == [GPU0, GPU1]
    np.testing.assert_array_equal(parts, expected)


def test_a_mirrored_strategy_takes_the_gpus(two_gpus):
    strategy = tf.distribute.MirroredStrategy()
    with strategy.scope():
        v = tf.Variable(X, aggregation=tf.VariableAggregation.SUM)
    tf.function(lambda: strategy.run(lambda: v.assign_add(v * 2)))()
    assert [x.device for x in v.values[:2]] == [GPU0, GPU1]
    np.testing.assert_array_equal(v.values[1], X + 2 * X * len(v.values))


def test_a_driver_without_the_extra_gives_advice():
    program = """
import sys
sys.modules["cupy"] = None
from keenflow.devices.gpu import discovery
discovery.may_have_cards = lambda: True
assert discovery.cards() == ()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert b"pip install 'keenflow[gpu]'" in done.stderr


def test_the_cuda_stage_and_the_list_of_gpus_need_no_cupy():
    program = """
import sys
sys.modules["cupy"] = None
import keenflow as tf
assert tf.config.list_physical_devices("GPU") == [] and "keenflow.jit.cuda" not in sys.modules
step = tf.function(lambda x: tf.reduce_sum(tf.nn.softmax(x @ x), 0))
print(step.experimental_get_compiler_ir(tf.TensorSpec([4, 4]))(stage="cuda"))
"""
    from keenflow.jit.cuda import nvrtc

    source = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout
    assert b"#include" not in source and b"expf(" in source
    assert nvrtc.machine_code(source.decode(), "sm_90").startswith(b"\x7fELF")


def test_a_size_that_a_function_works_out_from_an_integer_forces_no_wait(events):
    take = tf.function(lambda x, n: tf.reshape(x[: n * 2 - 1], [n + 2, -1]) * 2)
    results = [take(tf.constant(X), tf.constant(n)) for n in (2, 2)]
    assert not events["download"]
    np.testing.assert_array_equal(results, [X.reshape(4, 3) * 2] * 2)


@pytest.mark.parametrize(
    ("use", "downloads"),
    [
        (lambda v: v[0].assign(np.ones(4, np.float32)), 1),
        (lambda v: v.scatter_nd_add([[0, 0]], [1.0]), 1),
        (lambda v: tf.raw_ops.VariableShape(input=v.handle), 0),
    ],
)
def test_a_host_kernel_fetches_a_variable_at_most_once(use, downloads, events):
    v = tf.Variable(X)
    v.assign_add(X)
    with mock.patch.object(
        CardArray, "to_numpy", autospec=True, side_effect=CardArray.to_numpy
    ) as f:
        use(v)
    assert sum(call.args[0].shape == X.shape for call in f.call_args_list) == downloads


def test_a_card_that_nobody_uses_gets_no_context(events):
    from tests.devices.gpu import simulator

    simulator.active.clear()
    with tf.device("GPU:1"):
        assert tf.reduce_sum(tf.constant(X) * 2) == 2 * X.sum()
    assert simulator.active == {1}


@pytest.mark.parametrize("failures", [1, 2])
def test_the_pool_gives_up_its_memory_to_a_kernel_that_finds_none(failures, gpus, events):
    import cupy

    from tests.devices.gpu.simulator import Module

    refusals = [cupy.cuda.runtime.CUDARuntimeError(2)] * failures + [mock.DEFAULT]
    expected = pytest.raises(tf.errors.ResourceExhaustedError) if failures > 1 else nullcontext()
    with mock.patch.object(Module, "load", side_effect=refusals), expected, gpus[0].card:
        gpus[0].card.load("", [])
    assert events["release"] == 1
