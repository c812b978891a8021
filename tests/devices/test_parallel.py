"""The parallel device."""

import threading

import numpy as np
import pytest

import keenflow as tf
from keenflow import runtime
from keenflow.core.op import Effect, Op

CPU = "/job:localhost/replica:0/task:0/device:CPU:"
LARGE = 1 << 19


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def context(request):
    with runtime.Context(cpu_count=3, asynchronous=request.param) as context:
        yield context
        context.async_wait()


@pytest.fixture
def sync_context():
    with runtime.Context(cpu_count=3) as context:
        yield context


@pytest.fixture
def device(context):
    return tf.ParallelDevice(["CPU:0", "CPU:1"])


def packed(device, *values):
    return device.pack([tf.constant(value) for value in values])


def values(device, tensor):
    return [part.numpy().tolist() for part in device.unpack(tensor)]


def all_reduce(x, merge_op="Add"):
    return tf.raw_ops.CollectiveReduceV2(
        input=x,
        group_size=2,
        group_key=1,
        instance_key=1,
        ordering_token=[],
        merge_op=merge_op,
        final_op="Id",
        timeout_seconds=60,
    )


def calling(kernel, effects=Effect.IO):
    """An op that gives back its input after it has called `kernel`."""

    def run(x):
        kernel()
        return x

    return Op(
        "Calling",
        "x: float32",
        "y: float32",
        kernel=run,
        shape=lambda x: x.shape,
        effects=effects,
        listed=False,
    )


def test_it_is_a_custom_device_over_an_ordered_list_that_may_repeat(context):
    device = tf.ParallelDevice(["CPU:1", "CPU:0", "CPU:1"])
    assert isinstance(device, runtime.CustomDevice)
    assert "/device:CUSTOM:" in device.name
    assert device.components == (CPU + "1", CPU + "0", CPU + "1")
    assert tf.ParallelDevice(["CPU:0"]).name != device.name


@pytest.mark.parametrize("components", [[], "CPU:0", ["CPU:7"]])
def test_components_must_be_a_list_of_devices(context, components):
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.ParallelDevice(components)


@pytest.mark.parametrize("rows", [1, LARGE])
def test_each_output_is_on_its_component_and_attributes_are_unchanged(device, rows):
    x = packed(device, np.ones((rows, 2), np.float32), np.full((rows, 2), 2, np.float32))
    with device:
        y = tf.reduce_sum(x, 0, keepdims=True)
    assert y.device == y.backing_device == device.name
    assert [part.device for part in device.unpack(y)] == [CPU + "0", CPU + "1"]
    assert values(device, y) == [[[rows] * 2], [[2 * rows] * 2]]


def test_large_work_runs_at_once_on_a_thread_for_each_component(sync_context):
    device = tf.ParallelDevice(["CPU:0", "CPU:1"])
    both, threads = threading.Barrier(2, timeout=30), set()
    op = calling(lambda: (both.wait(), threads.add(threading.current_thread())))
    with device:
        op(tf.zeros([LARGE]))
    assert len(threads - {threading.current_thread()}) == 2


def test_a_small_op_runs_its_components_in_turn_on_the_callers_thread(sync_context):
    device = tf.ParallelDevice(["CPU:1", "CPU:0"])
    seen = []
    op = calling(lambda: seen.append((threading.current_thread(), runtime.running().device.name)))
    with device:
        op(1.0)
    assert seen == [(threading.current_thread(), CPU + index) for index in "10"]


def test_packing_does_not_copy(device):
    parts = [tf.constant([1.0, 2.0]), tf.constant([3.0, 4.0])]
    for before, after in zip(parts, device.unpack(device.pack(parts)), strict=True):
        assert np.shares_memory(np.asarray(before, copy=False), np.asarray(after, copy=False))


def test_the_packing_op_rejects_a_wrong_count_and_a_parallel_input(device):
    x, one = packed(device, 1.0, 2.0), tf.constant(1.0)
    with device:
        assert values(device, tf.raw_ops.TPUReplicatedInput(inputs=[one, one])) == [1, 1]
        with pytest.raises(tf.errors.InvalidArgumentError, match="2 components"):
            tf.raw_ops.TPUReplicatedInput(inputs=[one])
        with pytest.raises(tf.errors.InvalidArgumentError, match="already"):
            tf.raw_ops.TPUReplicatedInput(inputs=[x, x])


def test_the_unpacking_op_rejects_a_wrong_count_and_a_plain_input(device):
    x, one = packed(device, 1.0, 2.0), tf.constant(1.0)
    with device:
        parts = tf.raw_ops.TPUReplicatedOutput(input=x, num_replicas=2)
        with pytest.raises(tf.errors.InvalidArgumentError, match="num_replicas"):
            tf.raw_ops.TPUReplicatedOutput(input=x, num_replicas=3)
        with pytest.raises(tf.errors.InvalidArgumentError, match="not on"):
            tf.raw_ops.TPUReplicatedOutput(input=one, num_replicas=2)
    assert [float(part) for part in parts] == [1, 2]


def test_packing_mixed_dtypes_is_an_internal_error(device):
    with pytest.raises(tf.errors.InternalError, match="dtype"):
        packed(device, 1.0, 2)


def test_reading_or_copying_a_tensor_off_says_to_unpack(context, device):
    x = packed(device, 1.0, 2.0)

    def on_a_cpu():
        with tf.device("CPU:0"):
            return x + 1

    for read in (x.numpy, lambda: float(x), lambda: context.copy(x, "CPU:0"), on_a_cpu):
        with pytest.raises(tf.errors.UnimplementedError, match="unpack"):
            read()


def test_a_tensor_with_one_component_can_be_read(context):
    assert packed(tf.ParallelDevice(["CPU:1"]), 3.0).numpy() == 3


def test_copying_onto_the_device_says_to_pack(context, device):
    with pytest.raises(tf.errors.UnimplementedError, match="pack"):
        context.copy(tf.constant(1.0), device.name)


def test_a_plain_input_or_capture_is_rejected_with_its_value_cut_short(device):
    plain = tf.range(900.0)
    for call in (lambda: plain + 1, tf.function(lambda: plain + 1)):
        with device, pytest.raises(tf.errors.InvalidArgumentError, match="pack") as caught:
            call()
        assert len(caught.value.message) < 600


def test_constants_made_in_the_scope_go_to_every_component(device):
    with device:
        made = [tf.constant(2.0), tf.ones([]) * 2, tf.convert_to_tensor(np.float32(2))]
        made.append(tf.function(lambda: tf.constant(1.0) + 1)())
    assert [values(device, x) for x in made] == [[2, 2]] * 4


def test_an_unplaced_op_with_a_parallel_input_is_an_internal_error(device):
    with pytest.raises(tf.errors.InternalError, match="not placed"):
        packed(device, 1.0, 2.0) + 1


def test_device_ids_count_the_components_each_on_its_own_device(context, device):
    (by_op,) = context.op("DeviceID", device.name).execute()
    for ids in (device.device_ids, by_op):
        assert ids.dtype is tf.int32
        assert [(int(x), x.device) for x in device.unpack(ids)] == [(0, CPU + "0"), (1, CPU + "1")]


def test_components_may_differ_in_shape(device):
    x = packed(device, [1.0, 2.0], [5.0])
    with device:
        y = x * 2
    assert y.shape.as_list() == [None]
    assert values(device, y) == [[2, 4], [10]]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
def test_components_of_different_shapes_each_get_their_gradient(device, wrap):
    x, w = packed(device, [1.0, 2.0], [5.0]), packed(device, 3.0, [[1.0], [2.0]])
    with device:
        with tf.GradientTape() as tape:
            tape.watch([x, w])
            loss = wrap(lambda x, w: tf.reduce_mean(x * x * w))(x, w)
        dx, dw = tape.gradient(loss, [x, w])
    assert values(device, dx) == [[3, 6], [15]]
    assert values(device, dw) == [2.5, [[12.5], [12.5]]]


def test_components_of_different_ranks_have_an_unknown_rank(device):
    x = packed(device, 1, [1, 2])
    assert x.shape.rank is None
    with device:
        assert values(device, tf.size(x)) == [1, 2]
        assert values(device, tf.function(tf.rank)(x)) == [0, 1]


def test_devices_nest_and_unpacking_removes_one_level(device):
    outer = tf.ParallelDevice([device.name, "CPU:2"])
    x = outer.pack([packed(device, 1.0, 2.0), tf.constant(3.0)])
    threes = outer.pack([packed(device, 3.0, 3.0), tf.constant(3.0)])
    with outer:
        products = [x * threes, x * 3, x * tf.constant(3.0), tf.function(lambda x: 3 * x)(x)]
    for product in products:
        inner, last = outer.unpack(product)
        assert (values(device, inner), float(last)) == ([3, 6], 9)


def test_printing_shows_each_component(device):
    x = packed(device, 1, 2)
    assert f"{x}" == '{"CPU:0": 1, "CPU:1": 2}'
    assert repr(x) == '<tf.Tensor: shape=(), dtype=int32, value={"CPU:0": 1, "CPU:1": 2}>'


def test_printing_gives_full_names_if_the_tasks_differ(context):
    other = "/job:other/replica:0/task:1/device:CPU:0"
    context.add_device(runtime.CpuDevice(other))
    assert (
        f"{packed(tf.ParallelDevice(['CPU:0', other]), 1, 2)}" == f'{{"{CPU}0": 1, "{other}": 2}}'
    )


def test_a_variable_has_a_buffer_for_each_component(device):
    delta = packed(device, 3.0, -2.0)
    with device:
        v = tf.Variable(0.0)
        v.assign(20.0)
        v.assign_add(delta)
    assert v.device == device.name
    assert values(device, v) == [23, 18]


def test_a_function_runs_once_for_each_component_and_may_hold_a_collective(device):
    x = packed(device, 7.0, 9.0)
    f = tf.function(lambda x: all_reduce(x, "Mul"))
    with device:
        assert [values(device, f(x)) for _ in range(4)] == [[63, 63]] * 4


def test_a_compiled_step_trains_each_components_variable(device):
    made = []

    @tf.function(jit_compile=True)
    def step(target):
        if not made:
            made.append(tf.Variable(0.0))
        with tf.GradientTape() as tape:
            loss = tf.square(made[0] - target)
        made[0].assign_sub(0.25 * tape.gradient(loss, made[0]))

    target = packed(device, 8.0, -16.0)
    with device:
        for _ in range(3):
            step(target)
    assert values(device, made[0]) == [7, -14]


def test_a_tape_gives_each_component_its_gradient(device):
    x = packed(device, 1.0, 2.0)
    with device:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x * x
        assert values(device, tape.gradient(y, x)) == [2, 4]


def test_gradients_pass_through_packing_and_unpacking(device):
    a, b = tf.constant(1.0), tf.constant(2.0)
    with tf.GradientTape() as tape:
        tape.watch([a, b])
        y = 3 * device.unpack(device.pack([a, b]))[1]
    assert [float(g) for g in tape.gradient(y, [a, b])] == [0, 3]


def test_a_seed_gives_every_component_the_same_numbers(device):
    with device:
        first, second = values(device, tf.random.uniform([3], seed=5))
    assert first == second


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failing_component_cancels_the_others_and_the_next_op_works(device, failing):
    f = tf.function(lambda index: all_reduce(tf.gather([10.0, 20.0], index)))
    bad = packed(device, *[9 if place == failing else 0 for place in range(2)])
    with device:
        with pytest.raises(tf.errors.InvalidArgumentError, match="Gather"):
            f(bad)
        assert values(device, f(device.device_ids)) == [30, 30]


def test_start_returns_at_once_and_a_full_shape_is_trusted_without_waiting(sync_context):
    device = tf.ParallelDevice(["CPU:0", "CPU:1"])
    gate = threading.Event()
    op = calling(lambda: gate.wait(30))
    started = device.start(sync_context.op(op.name).add_input(packed(device, [1.0], [2.0])))
    (output,) = started.join([[1]])
    assert output.shape == [1]
    assert not gate.is_set() and not device.unwrap(output).run._done.is_set()
    gate.set()
    assert values(device, started.join()[0]) == [[1], [2]]


def test_join_raises_the_error_of_a_started_op(context, device):
    x = packed(device, [1.0], [2.0])
    started = device.start(context.op("MatMul").add_input(x).add_input(x))
    with pytest.raises(tf.errors.InvalidArgumentError, match="MatMul"):
        started.join()


def test_scalars_from_a_sequence_need_one_for_each_component(device):
    assert values(device, device.scalars_from_sequence([10, 11])) == [10, 11]
    with pytest.raises(tf.errors.InvalidArgumentError, match="2 components"):
        device.scalars_from_sequence([10])


def test_pack_and_unpack_take_nests_and_read_variables_by_value(device):
    v = tf.Variable(1.0)
    nests = [{"a": v, "b": [tf.constant(2)]}, {"a": tf.constant(3.0), "b": [tf.constant(4)]}]
    parallel = device.pack(nests)
    v.assign(9.0)
    found = tf.nest.map_structure(float, device.unpack(parallel))
    assert found == [{"a": 1, "b": [2]}, {"a": 3, "b": [4]}]


def test_pack_and_unpack_refuse_a_wrong_count_and_what_is_no_tensor(device):
    one = tf.constant(1.0)
    for call in (
        lambda: device.pack([one]),
        lambda: device.pack([one, 2.0]),
        lambda: device.unpack(1),
    ):
        with pytest.raises(ValueError):
            call()


def test_it_cannot_be_entered_packed_or_unpacked_in_a_function(device):
    for use in (lambda x: device.__enter__(), lambda x: device.pack([x, x]), device.unpack):
        with pytest.raises(NotImplementedError, match="inside a tf"):
            tf.function(use)(tf.constant(1.0))


def test_it_cannot_be_entered_twice(device):
    with device, pytest.raises(AssertionError):
        device.__enter__()
