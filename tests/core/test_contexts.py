"""Status codes, contexts, their devices and policies, tensors across them, and steps."""

import gc
import warnings

import numpy as np
import pytest

import keenflow as tf
from keenflow import runtime
from keenflow.runtime import Context, PlacementPolicy
from tests.core.fakes import BOX, CPU0, CPU1, M_SQUARED, BoxDevice, M, values
from tests.threads import together

CODES = """OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS
PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED INTERNAL
UNAVAILABLE DATA_LOSS UNAUTHENTICATED"""


def test_each_status_code_has_its_number_and_its_error_class():
    for number, code in enumerate(CODES.split()):
        assert getattr(tf.errors, code) == number
        if number:
            error = getattr(tf.errors, code.title().replace("_", "") + "Error")(None, None, "why")
            assert (error.error_code, error.message) == (number, "why")


def test_a_context_lists_its_cpus_with_name_type_memory_and_incarnation():
    devices = Context(cpu_count=2).devices()
    assert [(x.name, x.device_type) for x in devices] == [(CPU0, "CPU"), (CPU1, "CPU")]
    assert all(x.memory_bytes > 0 for x in devices)
    assert len({x.incarnation for x in devices + Context().devices()} - {0}) == 3


@pytest.mark.parametrize("options", [{"cpu_count": 0}, {"cpu_count": 10**9}, {"policy": 4}])
def test_bad_settings_are_rejected(options):
    with pytest.raises(tf.errors.InvalidArgumentError):
        Context(**options)


def test_contexts_nest_and_belong_to_their_thread():
    with Context() as outer:
        with Context() as inner:
            assert runtime.current_context() is inner
            assert together(runtime.current_context) == [runtime.default_context()]
        assert runtime.current_context() is outer
    assert runtime.current_context() is runtime.default_context()


def test_a_closed_context_runs_no_op_but_its_tensors_stay_readable():
    with Context(cpu_count=2) as context, tf.device("CPU:1"):
        x = tf.constant(M)
        context.close()
        context.close()
        with pytest.raises(tf.errors.FailedPreconditionError, match="closed"):
            tf.matmul(x, x)
    assert values(x) == M


def test_the_default_context_cannot_be_closed():
    with pytest.raises(tf.errors.InvalidArgumentError):
        runtime.default_context().close()


def test_a_dropped_context_closes_its_devices_once():
    context, device = Context(), BoxDevice()
    context.add_device(device)
    with context, tf.device(BOX):
        tf.function(lambda x: x * x)(tf.Variable(2.0))
    del context
    gc.collect()
    assert device.counts["close"] == 1


def test_logical_cpus_can_grow_but_not_shrink():
    config = tf.config
    (cpu,) = config.list_physical_devices("CPU")
    one = [config.LogicalDeviceConfiguration()]
    with Context():
        assert config.get_logical_device_configuration(cpu) is None
        config.set_logical_device_configuration(cpu, one * 2)
        assert config.get_logical_device_configuration(cpu) == one * 2
        listed = config.list_logical_devices()
        assert [x.name for x in listed] == ["/device:CPU:0", "/device:CPU:1"]
        with tf.device(listed[1]):
            assert (tf.constant(1) + 1).device == CPU1
        with pytest.raises(RuntimeError):
            config.set_logical_device_configuration(cpu, one)
        with pytest.raises(ValueError, match="memory_limit"):
            config.set_logical_device_configuration(cpu, [config.LogicalDeviceConfiguration(9)] * 3)


# Placement


def test_the_policies_are_numbered_and_silent_is_the_default():
    assert [(x.name, x) for x in PlacementPolicy] == [
        ("EXPLICIT", 0),
        ("WARN", 1),
        ("SILENT", 2),
        ("SILENT_FOR_INT32", 3),
    ]
    assert Context().policy is PlacementPolicy.SILENT


def test_a_thread_overrides_the_policy_only_for_itself():
    context = Context(policy=PlacementPolicy.EXPLICIT)
    with context.policy_scope(PlacementPolicy.WARN):
        assert context.policy is PlacementPolicy.WARN
        assert together(lambda: context.policy) == [PlacementPolicy.EXPLICIT]
    assert context.policy is PlacementPolicy.EXPLICIT


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize(
    ("policy", "dtype", "outcome"),
    [
        ("EXPLICIT", tf.float32, "rejected"),
        ("EXPLICIT", tf.int32, "rejected"),
        ("WARN", tf.float32, "warned"),
        ("SILENT", tf.float32, "copied"),
        ("SILENT_FOR_INT32", tf.int32, "copied"),
        ("SILENT_FOR_INT32", tf.float32, "rejected"),
    ],
)
def test_the_policy_decides_on_an_input_from_another_device(policy, dtype, outcome, asynchronous):
    context = Context(cpu_count=2, policy=PlacementPolicy[policy], asynchronous=asynchronous)
    with context, warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        x = tf.constant(np.array(M), dtype)
        with tf.device("CPU:1"):
            if outcome == "rejected":
                with pytest.raises(tf.errors.InvalidArgumentError, match=r"CPU:1.*CPU:0"):
                    tf.matmul(x, x)
                x = context.copy(x, "CPU:1")
            y = tf.matmul(x, x) * 1
    assert (values(y), y.device) == (M_SQUARED, CPU1)
    assert any("was expected on" in str(x.message) for x in warned) == (outcome == "warned")


def test_the_default_contexts_policy_holds_on_the_short_paths():
    elsewhere = Context(cpu_count=2).copy([1.0], "CPU:1")
    here, v = tf.constant([1.0]), tf.Variable([1.0])
    calls = [tf.tanh, here.__add__, v.assign, v.assign_add, tf.reduce_sum]
    with runtime.default_context().policy_scope(PlacementPolicy.EXPLICIT):
        for call in calls:
            with pytest.raises(tf.errors.InvalidArgumentError, match="CPU:1"):
                call(elsewhere)


@pytest.mark.parametrize("name", ["CPU:2", "GPU:0"])
def test_an_absent_device_is_rejected_unless_placement_is_soft(name):
    x = tf.constant(M)
    with Context(cpu_count=2) as context, tf.device(name):
        with pytest.raises(tf.errors.InvalidArgumentError, match=name):
            tf.matmul(x, x)
        context.soft_placement = True
        assert tf.matmul(x, x).device == CPU0


# Tensors


def test_a_tensor_reports_its_dtype_shape_and_devices():
    x = Context(cpu_count=2).copy(np.zeros((3, 2), np.float32), "CPU:1")
    assert (x.dtype, x.ndim, x.shape, x.shape.num_elements()) == (tf.float32, 2, [3, 2], 6)
    assert x.device == x.backing_device == CPU1


def test_a_tensor_is_copied_between_all_listed_devices_and_to_no_other():
    context = Context(cpu_count=2)
    context.add_device(BoxDevice())
    for source in context.devices():
        for target in context.devices():
            copy = context.copy(context.copy(M, source.name), target.name)
            assert (values(copy), copy.device) == (M, target.name)
    for name in ("CPU:2", "nonsense"):
        with pytest.raises(tf.errors.InvalidArgumentError, match=name):
            context.copy(M, name)


@pytest.mark.parametrize("name", [CPU0, CPU1])
def test_a_copy_to_the_same_device_is_a_new_tensor_on_the_same_memory(name):
    context = Context(cpu_count=2)
    x = context.copy(M, name)
    copy = context.copy(x, name)
    assert copy is not x
    assert np.shares_memory(np.asarray(x, copy=False), np.asarray(copy, copy=False))


def test_a_gradient_flows_through_a_copy():
    x = tf.constant(3.0)
    with Context(cpu_count=2) as context, tf.GradientTape() as tape:
        tape.watch(x)
        y = context.copy(x * x, "CPU:1") * x
    assert values(tape.gradient(y, x)) == 27


def test_a_tensor_is_an_input_in_any_context_even_after_its_own_is_gone():
    with Context(cpu_count=2, asynchronous=True) as first, tf.device("CPU:1"):
        x = tf.identity(M)
    first.close()
    assert values(tf.matmul(x, x)) == M_SQUARED
    with Context():
        assert values(tf.matmul(x, x)) == M_SQUARED


# Steps


def new_stack():
    return tf.raw_ops.StackV2(max_size=-1, elem_type=tf.float32)


def push(stack):
    return values(tf.raw_ops.StackPushV2(handle=stack, elem=1.0))


@pytest.mark.parametrize("make", [new_stack, tf.function(new_stack)], ids=["op", "function"])
@pytest.mark.parametrize(
    "start", [runtime.default_context, Context, lambda: Context(asynchronous=True)]
)
def test_a_stack_survives_an_inner_step_and_ends_with_the_outermost(start, make):
    with start() as context:
        with context.step():
            with context.step():
                stack = make()
            assert push(stack) == 1
        with pytest.raises(tf.errors.NotFoundError, match="step has ended"):
            push(stack)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_stack_from_before_a_step_or_from_another_context_outlives_it(asynchronous):
    with Context(asynchronous=asynchronous) as context:
        before = new_stack()
        with context.step(), Context():
            other = new_stack()
        assert push(before) == push(other) == 1


def test_a_step_that_was_not_started_cannot_end():
    with pytest.raises(tf.errors.FailedPreconditionError):
        Context().end_step()
