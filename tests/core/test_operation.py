"""The op builder."""

import tracemalloc

import pytest

import keenflow as tf
from keenflow.runtime import Context
from tests.core.fakes import CPU0, CPU1, M_SQUARED, M, values

Invalid, NotFound = tf.errors.InvalidArgumentError, tf.errors.NotFoundError


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def context(request):
    return Context(cpu_count=2, asynchronous=request.param)


def matmul(context):
    return context.op("MatMul").add_input(M).add_input(M)


def test_an_op_runs_by_name_as_often_as_asked(context):
    op = matmul(context)
    assert [values(y) for y in op.execute() + op.execute()] == [M_SQUARED] * 2


def test_an_unknown_name_is_not_found(context):
    with pytest.raises(NotFound, match="Nonsense"):
        context.op("Nonsense")


def test_inputs_imply_types_and_other_attributes_take_their_defaults(context):
    op = context.op("Min").add_input(M).add_input(1)
    assert op.attrs == {"T": tf.float32, "Tidx": tf.int32, "keep_dims": False}
    assert values(op.execute()[0]) == [1, 3]


def test_a_list_implies_its_length(context):
    op = context.op("Concat").add_input(0).add_input_list([M, M])
    assert op.attrs == {"T": tf.float32, "N": 2}
    assert values(op.execute()[0]) == M + M


def test_a_mixed_list_implies_its_types(context):
    op = context.op("Assert").add_input(True).add_input_list([True, 1.0, 2])
    assert op.attrs["T"] == (tf.bool, tf.float32, tf.int32)
    assert op.execute() == []


def test_members_added_one_by_one_imply_nothing(context):
    op = context.op("Concat").add_input(0).add_input(M).add_input(M)
    assert op.attrs == {}
    with pytest.raises(NotFound, match="'N'"):
        op.execute()
    assert values(op.set_attr("N", 2).set_attr("T", tf.float32).execute()[0]) == M + M


def test_a_list_is_no_single_input(context):
    with pytest.raises(Invalid, match="one tensor"):
        context.op("MatMul").add_input_list([M, M])


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "error", "cause"),
    [
        ("MatMul", [M], {}, Invalid, "1 inputs"),
        ("MatMul", [M, M, M], {}, Invalid, "3 inputs"),
        ("MatMul", [M, tf.ones([2, 2], tf.float64)], {}, Invalid, "float64"),
        ("MatMul", [tf.constant(M)] * 2, {"T": tf.float64}, Invalid, "'T'"),
        ("MatMul", [[[True]], [[True]]], {}, Invalid, "allowed values"),
        ("AddN", [M, M], {"N": 3, "T": tf.float32}, Invalid, "'N'"),
        ("Cast", [M], {}, NotFound, "DstT"),
    ],
)
def test_a_bad_op_fails_when_it_is_run(context, name, inputs, attrs, error, cause):
    op = context.op(name).add_attrs(attrs)
    for x in inputs:
        op.add_input(x)
    with pytest.raises(error, match=cause):
        op.execute()


def test_all_the_outputs_come_back_and_too_little_room_is_rejected(context):
    op = context.op("IdentityN").add_input_list([1, 2.0])
    assert [values(y) for y in op.execute(max_outputs=5)] == [1, 2]
    with pytest.raises(Invalid, match="room for only 1"):
        op.execute(max_outputs=1)


def test_the_lengths_of_arguments_are_known_once_the_inputs_are(context):
    op = context.op("IdentityN")
    for length, name in ((op.input_length, "input"), (op.output_length, "output")):
        with pytest.raises(NotFound):
            length(name)
        with pytest.raises(Invalid, match="cheese"):
            length("cheese")
    op.add_input_list([M, 1])
    assert op.input_length("input") == op.output_length("output") == 2
    assert matmul(context).input_length("a") == 1


@pytest.mark.parametrize(
    ("name", "attr", "expected"),
    [
        ("MatMul", "transpose_a", ("bool", False)),
        ("MatMul", "T", ("type", False)),
        ("AddN", "N", ("int", False)),
        ("LeakyRelu", "alpha", ("float", False)),
        ("IdentityN", "T", ("type", True)),
        ("Squeeze", "squeeze_dims", ("int", True)),
        ("VarHandleOp", "shape", ("shape", False)),
        ("VarHandleOp", "allowed_devices", ("string", True)),
    ],
)
def test_an_attribute_tells_its_kind_and_whether_it_is_a_list(name, attr, expected):
    assert Context().op(name).attr_type(attr) == expected


@pytest.mark.parametrize(
    ("attr", "value"),
    [("nonsense", 1), ("shape", [1] * 255), ("shape", [-2]), ("dtype", "x"), ("container", 1)],
)
def test_a_bad_attribute_is_rejected(attr, value):
    with pytest.raises(Invalid, match=attr):
        Context().op("VarHandleOp").set_attr(attr, value)


def test_an_unknown_attribute_has_no_kind_and_rank_254_is_allowed():
    op = Context().op("VarHandleOp").set_attr("shape", [1] * 254)
    assert len(op.attrs["shape"]) == 254
    with pytest.raises(Invalid, match="nonsense"):
        op.attr_type("nonsense")


def test_an_attribute_keeps_its_first_value_so_that_copying_only_fills_gaps(context):
    other = context.op("VarHandleOp").set_attr("dtype", tf.int64).set_attr("shape", [2, -1])
    op = context.op("VarHandleOp").set_attr("dtype", tf.float32).set_attr("dtype", tf.int8)
    op.add_attrs(other.attrs)
    assert (op.attrs["dtype"], op.attrs["shape"]) == (tf.float32, (2, None))


@pytest.mark.parametrize(
    ("given", "read", "home"),
    [
        ("", "", CPU0),
        ("/cpu:1", "/device:CPU:1", CPU1),
        ("CPU:0", "/device:CPU:0", CPU0),
        (CPU1, CPU1, CPU1),
    ],
)
def test_a_device_reads_back_in_its_usual_form(context, given, read, home):
    op = matmul(context)
    assert op.device == ""
    assert op.set_device(given).device == read
    assert op.execute()[0].device == home


@pytest.mark.parametrize("name", ["/cpu:x", "/job:", "a b", "/cpu:0/cpu:1", None])
def test_a_malformed_device_is_rejected(name):
    with pytest.raises(Invalid):
        Context().op("NoOp").set_device(name)


def test_reset_gives_a_new_name_and_device_and_drops_the_rest(context):
    op = matmul(context).set_attr("transpose_a", True).reset("Neg", "CPU:1")
    assert (op.name, op.device, op.inputs, op.attrs) == ("Neg", "/device:CPU:1", (), {})
    assert values(op.add_input(1).execute()[0]) == -1
    (y,) = op.reset("MatMul").add_input(M).add_input(M).execute()
    assert (values(y), y.device) == (M_SQUARED, CPU0)


def test_a_tape_sees_an_op_that_is_built(context):
    x = tf.constant(3.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        (y,) = context.op("Mul", "CPU:1").add_input(x).add_input(x).execute()
    assert values(tape.gradient(y, x)) == 6


def test_lists_of_ever_new_lengths_do_not_pile_up_in_an_op():
    op, lengths = Context().op("AddN")._op, range(2, 514)
    tracemalloc.start()
    try:
        for length in lengths:
            assert op.output_dtypes((tf.float32,) * length, {}) == (tf.float32,)
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 8 * sum(lengths) * 0.6  # A key has a pointer for each member.
