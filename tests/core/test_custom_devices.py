"""The interface of custom devices."""

import gc

import pytest

import keenflow as tf
from keenflow import runtime
from tests.core.fakes import CPU0, CPU1, CUSTOM0, CUSTOM1, M_SQUARED, M, values


class Spy(runtime.CustomDevice):
    """Has only the hooks that are required, and notes each use of one."""

    def __init__(self):
        self.events, self.calls = [], []

    def execute(self, call):
        self.events.append(call.name)
        self.calls.append((call.name, call.attrs, [x.device for x in call.inputs], call.device))
        inputs = [self.unwrap(x) if self.holds(x) else x for x in call.inputs]
        return [self.wrap(y, y.dtype) for y in call.replay("CPU:1", inputs)]

    def copy_on(self, tensor):
        self.events.append("on")
        return self.wrap(tensor, tensor.dtype)

    def copy_off(self, tensor, device):
        self.events.append("off")
        return self.unwrap(tensor)

    def shape(self, payload):
        return payload.shape

    def close(self):
        self.events.append("close")


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def context(request):
    with runtime.Context(cpu_count=2, asynchronous=request.param) as context:
        yield context


def registered(context, name=CUSTOM0, **hooks):
    device = Spy()
    vars(device).update(hooks)
    context.register_custom_device(device, name)
    return device


def test_the_hooks_to_execute_and_copy_are_required():
    with pytest.raises(TypeError, match=r"copy_off.*copy_on.*execute"):
        runtime.CustomDevice()


def test_copies_go_through_the_hooks(context):
    device = registered(context)
    x = context.copy(M, "CUSTOM:0")
    back = context.copy(x, "CPU:1")
    assert (x.device, back.device, values(back)) == (CUSTOM0, CPU1, M)
    assert device.events == ["on", "off"]


def test_packing_needs_its_hook(context):
    registered(context)
    with pytest.raises(tf.errors.UnimplementedError, match="CUSTOM:0"):
        context.pack([tf.constant(1)], CUSTOM0)
    packer = registered(context, CUSTOM1, pack=lambda parts: packer.wrap(tf.stack(parts), tf.int32))
    packed = context.pack([tf.constant(1), tf.constant(2)], CUSTOM1)
    assert (values(packed), packed.device) == ([1, 2], CUSTOM1)


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("/device:CUSTOM:1", tf.errors.InvalidArgumentError),
        ("nonsense", tf.errors.InvalidArgumentError),
        (CUSTOM0, tf.errors.AlreadyExistsError),
        (CPU0, tf.errors.AlreadyExistsError),
    ],
)
def test_a_partial_or_taken_name_is_refused_and_the_device_closed_once(context, name, error):
    first, second = registered(context), Spy()
    with pytest.raises(error):
        context.register_custom_device(second, name)
    assert (first.events, second.events) == ([], ["close"])
    context.close()
    assert (first.events, second.events) == (["close"], ["close"])


def test_a_device_is_not_listed_and_is_closed_when_its_context_is_dropped():
    context = runtime.Context()
    device = registered(context)
    assert [x.name for x in context.devices()] == [CPU0]
    del context
    gc.collect()
    assert device.events == ["close"]


def test_execute_gets_the_original_op_and_can_replay_it(context):
    device = registered(context)
    op = context.op("MatMul", CUSTOM0).add_input(context.copy(M, CUSTOM0)).add_input(M)
    (y,) = op.set_attr("transpose_b", True).execute()
    assert device.calls == [("MatMul", op.attrs, [CUSTOM0, CPU0], CUSTOM0)]
    assert op.attrs["T"] is tf.float32
    assert (values(y), device.unwrap(y).device) == ([[5, 11], [11, 25]], CPU1)


def test_an_unplaced_op_follows_its_input_to_the_device(context):
    device = registered(context)
    y = tf.matmul(M, context.copy(M, CUSTOM0))
    assert (y.device, values(y)) == (CUSTOM0, M_SQUARED)
    assert device.calls[0][3] == ""


def test_the_device_may_refuse_an_op_and_the_scope_survives(context):
    def refuse(call):
        raise tf.errors.InternalError(None, None, "no, thanks")

    registered(context, execute=refuse)
    x = context.copy(M, CUSTOM0)
    with tf.device("CPU:1"):
        with tf.device(None), pytest.raises(tf.errors.InternalError, match="no, thanks"):
            tf.matmul(x, x)
        assert tf.matmul(x, x).device == CPU1


def test_a_pin_hook_can_leave_an_unplaced_op_to_the_cpu(context):
    registered(context, pins=lambda call: call.name != "Neg")
    x = context.copy(M, CUSTOM0)
    assert (tf.negative(x).device, tf.square(x).device) == (CPU0, CUSTOM0)


def test_an_op_on_a_physical_device_copies_its_inputs_off(context):
    device = registered(context)
    x = context.copy(M, CUSTOM0)
    with tf.device("CPU:0"):
        y = tf.matmul(x, M)
    assert (y.device, values(y), device.events) == (CPU0, M_SQUARED, ["on", "off"])


def test_a_resource_pulls_an_op_to_its_device(context):
    device = registered(context)
    with tf.device(CUSTOM0):
        v = tf.Variable(1.0)
    with tf.device("CPU:0"):
        v.assign_add(2.0)
        x = v.read_value()
    assert device.events[-2:] == ["AssignAddVariableOp", "ReadVariableOp"]
    assert (x.device, values(x)) == (CUSTOM0, 3)


def test_inputs_on_two_devices_are_rejected_with_both_names(context):
    registered(context), registered(context, CUSTOM1)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"CUSTOM:0.*CUSTOM:1"):
        tf.matmul(context.copy(M, CUSTOM0), context.copy(M, CUSTOM1))


@pytest.mark.parametrize("shape", [(2, 3), (None, 3), None])
def test_a_tensor_gets_its_shape_and_summary_from_the_hooks(context, shape):
    device = registered(context, shape=lambda payload: shape, summary=lambda tensor: "a secret")
    x = device.wrap(object(), tf.float32)
    assert x.shape.rank is None if shape is None else x.shape.as_list() == list(shape)
    assert all("a secret" in text for text in (str(x), repr(x), f"{x}"))
    assert x.device == x.backing_device == CUSTOM0
    assert device.events == []


@pytest.mark.parametrize("outputs", [[], [tf.constant(1)], [1.0], None, tf.constant(1.0)], ids=str)
def test_wrong_outputs_are_the_devices_fault(context, outputs):
    registered(context, execute=lambda call: outputs)
    with tf.device(CUSTOM0), pytest.raises(tf.errors.InternalError, match="CUSTOM:0"):
        tf.negative(1.0)


def test_a_copy_that_stays_on_the_device_is_an_error_and_no_loop(context):
    registered(context, copy_off=lambda tensor, device: tensor)
    with pytest.raises(tf.errors.InternalError, match="copy_off"):
        context.copy(M, CUSTOM0).numpy()


def test_a_copy_that_never_arrives_is_an_error(context):
    registered(context, copy_on=lambda tensor: None)
    with pytest.raises(tf.errors.InternalError, match="copy_on"):
        context.copy(M, CUSTOM0)
