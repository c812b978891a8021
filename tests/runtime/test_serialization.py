"""Configs and attributes as TensorFlow's messages."""

import pytest

import keenflow as tf
from keenflow import runtime
from keenflow.formats import attr_values, messages
from tests.formats.parsing import serialized

Invalid = tf.errors.InvalidArgumentError


def configured(text):
    return runtime.context_from_config(serialized(text, "ConfigProto"))


def negate_on(context, device):
    return context.op("Neg", device).add_input(1.0).execute()[0]


def test_device_count_sets_the_number_of_cpus():
    context = configured(
        'device_count { key: "CPU" value: 3 } device_count { key: "GPU" value: 1 }'
    )
    prefix = "/job:localhost/replica:0/task:0/device:CPU:"
    assert [device.name for device in context.devices()] == [prefix + n for n in "012"]


def test_an_empty_config_gives_one_cpu_and_no_soft_placement():
    context = runtime.context_from_config(b"")
    assert len(context.devices()) == 1
    with pytest.raises(Invalid, match="GPU:0"):
        negate_on(context, "/gpu:0")


def test_allow_soft_placement_falls_back_to_the_first_cpu():
    assert negate_on(configured("allow_soft_placement: true"), "/gpu:0").device.endswith("CPU:0")


def test_fields_that_only_tune_are_accepted():
    context = configured("inter_op_parallelism_threads: 2 gpu_options {} graph_options {}")
    assert negate_on(context, "").numpy() == -1


@pytest.mark.parametrize("count", [0, -1, 2**31 - 1])
def test_an_impossible_number_of_cpus_is_rejected(count):
    with pytest.raises(Invalid, match="CPUs"):
        configured(f'device_count {{ key: "CPU" value: {count} }}')


@pytest.mark.parametrize(
    "text",
    [
        'device_filters: "/job:a"',
        "log_device_placement: true",
        "operation_timeout_in_ms: 5",
        "cluster_def {}",
        "graph_options { enable_bfloat16_sendrecv: true }",
    ],
)
def test_a_field_that_would_change_behaviour_is_refused_by_name(text):
    with pytest.raises(tf.errors.UnimplementedError, match=text.split()[0].strip(":")):
        configured(text)


def test_an_unparseable_config_is_rejected():
    with pytest.raises(Invalid, match="Unparseable ConfigProto"):
        runtime.context_from_config(b"\xff")


def test_serialized_attributes_have_the_ops_name_and_its_defaults():
    op = runtime.Context().op("Sum").add_input([1.0]).add_input([0])
    expected = """name: "Sum"
        attr { key: "T" value { type: DT_FLOAT } }
        attr { key: "Tidx" value { type: DT_INT32 } }
        attr { key: "keep_dims" value { b: false } }"""
    parse = messages.NameAttrList.FromString
    assert parse(runtime.serialize_attrs(op)) == parse(serialized(expected, "NameAttrList"))


def test_an_attribute_is_set_from_a_serialized_value_and_keeps_its_first():
    op = runtime.Context().op("Cast").add_input([1.5])
    for text in ("type: DT_INT64", "type: DT_BOOL"):
        runtime.set_serialized_attr(op, "DstT", serialized(text, "AttrValue"))
    assert op.execute()[0].dtype is tf.int64


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("DstT", b"\xff", "Unparseable AttrValue"),
        ("DstT", b"", "of kind type"),
        ("DstT", serialized("i: 1", "AttrValue"), "of kind type"),
        ("DstT", serialized("list { type: DT_BOOL }", "AttrValue"), "of kind type"),
        ("other", serialized("i: 1", "AttrValue"), "no attribute 'other'"),
    ],
)
def test_a_bad_serialized_attribute_is_rejected(name, value, cause):
    with pytest.raises(Invalid, match=f"{cause}.*Cast"):
        runtime.set_serialized_attr(runtime.Context().op("Cast"), name, value)


@pytest.mark.parametrize(
    ("kind", "value", "text"),
    [
        ("bool", False, "b: false"),
        ("int", -(2**63), f"i: {-(2**63)}"),
        ("float", 0.5, "f: 0.5"),
        ("string", "é\udcff", r's: "\303\251\377"'),
        ("type", tf.float16, "type: DT_HALF"),
        ("shape", (), "shape {}"),
        ("shape", None, "shape { unknown_rank: true }"),
        ("shape", (None, 0), "shape { dim { size: -1 } dim {} }"),
        ("list(int)", (), "list {}"),
        ("list(string)", ("a", ""), 'list { s: "a" s: "" }'),
        ("list(type)", (tf.resource,), "list { type: DT_RESOURCE }"),
        ("list(shape)", ((), None), "list { shape {} shape { unknown_rank: true } }"),
    ],
)
def test_each_kind_of_attribute_has_tensorflows_form(kind, value, text):
    data = serialized(text, "AttrValue")
    assert messages.serialize(attr_values.attr_value("a", kind, value)) == data
    assert attr_values.parse_attr("a", kind, data) == value


def test_a_list_of_another_kind_is_rejected():
    with pytest.raises(Invalid, match="holds the field f"):
        attr_values.parse_attr("a", "list(int)", serialized("list { f: 1 }", "AttrValue"))


def test_an_integer_too_wide_for_the_message_is_rejected():
    op = runtime.Context().op("Pack").set_attr("axis", 2**70)
    with pytest.raises(Invalid, match="'axis' cannot be written"):
        runtime.serialize_attrs(op)
