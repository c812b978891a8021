"""FunctionDefs pass between keenflow and TensorFlow, both ways, for every op record."""

import functools
import importlib

import numpy as np
import pytest
import tensorflow
from google.protobuf import text_format
from tensorflow.core.framework import attr_value_pb2, function_pb2, graph_pb2
from tensorflow.python.eager import context as tf_context
from tensorflow.python.eager import execute

import keenflow
from keenflow import runtime
from keenflow.formats import graph_writer, messages
from tests import answers, probing
from tests.formats import recording, texts
from tests.ops.running import Run
from tests.ops.samples import Bad

FAMILIES = [importlib.import_module(name) for name in probing.module_names("records")]
RECORDS = [pytest.param(record, id=record.op) for family in FAMILIES for record in family.RECORDS]
ANSWERS = {key: answer for family in FAMILIES for key, answer in answers.load(family).items()}


def run_in_tensorflow(definitions, inputs):
    """Calls the first of the serialized FunctionDefs."""
    protos = list(map(function_pb2.FunctionDef.FromString, definitions))
    tf_context.ensure_initialized()
    context = tf_context.context()
    for proto in protos:
        context.add_function_def(proto)
    signature = protos[0].signature
    try:
        return (
            execute.execute(signature.name, len(signature.output_arg), inputs, None, context) or []
        )
    finally:
        for proto in protos:
            context.remove_function(proto.signature.name)


def as_inputs(run, places):
    return [run.inputs[i].handle if run.is_variable[i] else run.inputs[i] for i in places]


def comparable(record):
    """The cases that TensorFlow can trace, and on which both frameworks are meant to agree.

    Infinities and NaNs are left out: in a graph, TensorFlow's optimisers treat them otherwise.
    """
    return [
        case
        for case in record.cases()
        if case.sample.traced and not isinstance(case.sample, Bad) and not case.sample.differs
        if not case.leading or "static" in ANSWERS[case.key]
        if all(x.dtype == object or np.isfinite(x).all() for x in case.arrays)
    ]


def staged(run, case, body):
    """Unknown sizes, where a sample allows them, keep shape arithmetic in the graph."""
    return run.staged(body, "any_size" if "any_size" in ANSWERS[case.key] else "static")


def agree(case, ours, theirs, **options):
    ours, theirs = answers.encode(keenflow, list(ours)), answers.encode(tensorflow, list(theirs))
    assert not (problem := answers.mismatch(ours, theirs, **options)), f"{case.key} {problem}"


def check_ours_in_tensorflow(case, body_of, **options):
    run, theirs = Run(keenflow, case), Run(tensorflow, case)
    traced, tensors = staged(run, case, body_of(run))
    function = runtime.Function.from_concrete(traced.get_concrete_function())
    by_handle = {
        id(x.handle): y
        for x, y in zip(run.inputs, theirs.inputs, strict=True)
        if hasattr(x, "handle")
    }
    inputs = [x for x, held in zip(theirs.inputs, run.is_variable, strict=True) if not held]
    for x in function.captured_inputs:
        is_handle = x.dtype is keenflow.resource
        inputs.append(by_handle[id(x)].handle if is_handle else tensorflow.constant(x.numpy()))
    # Ours runs first, since TensorFlow lists files before it has run the ops that write them.
    ours = function(*tensors, *function.captured_inputs)
    agree(case, ours, run_in_tensorflow([function.serialize()], inputs), **options)
    return {node.op for node in function.function_def.node_def}


@pytest.mark.parametrize("record", RECORDS)
def test_tensorflow_runs_our_function_def(record):
    written = set()
    for case in comparable(record):
        written |= check_ours_in_tensorflow(case, lambda run: run.outputs)
    if not comparable(record):
        pytest.skip("No sample can be traced")
    assert record.op in written


@pytest.mark.parametrize("record", RECORDS)
def test_tensorflow_runs_the_function_def_of_our_gradient(record):
    for case in comparable(record):
        if case.leading and "first" in ANSWERS[case.key]:
            check_ours_in_tensorflow(case, functools.partial(first_gradient, case), scale=1.0)


def first_gradient(case, run):
    fresh = Run(keenflow, case)
    return functools.partial(run.first, fresh.weights(fresh.outputs(*fresh.inputs), "first"))


@pytest.mark.parametrize("record", RECORDS)
def test_we_run_tensorflows_function_def(record):
    absent = set()
    for case in comparable(record):
        run = Run(tensorflow, case)
        traced, tensors = staged(run, case, run.outputs)
        concrete = traced.get_concrete_function()
        functions = list(map(runtime.Function.parse, recording.definitions(concrete)))
        inputs = as_inputs(Run(keenflow, case), recording.input_places(run, concrete))
        with runtime.Context() as context:
            for function in functions:
                context.add_function(function)
            try:
                ours = functions[0](*inputs)
            except keenflow.errors.NotFoundError as error:
                absent.add(
                    error.message.partition("that are absent: ")[2] or pytest.fail(str(error))
                )
                continue
        agree(case, ours, concrete(*tensors))
    if absent:
        pytest.xfail(f"For some samples TensorFlow writes ops that we lack: {sorted(absent)}")


@pytest.mark.parametrize("name", texts.EXAMPLES)
def test_tensorflow_gives_the_results_stated_for_the_texts(name):
    example = texts.EXAMPLES[name]
    protos = [text_format.Parse(text, function_pb2.FunctionDef()) for text in example.functions]
    v = tensorflow.Variable([10.0, 20.0])
    inputs = [v.handle] * bool(example.variable) + [tensorflow.constant([1.0, 2.0])]
    (result,) = run_in_tensorflow([proto.SerializeToString() for proto in protos], inputs)
    assert result.numpy().tolist() == example.result
    assert v.numpy().tolist() == (example.variable or [10, 20])


def test_tensorflow_keeps_our_effects_in_program_order():
    def program(v, x):
        seen = []
        for step in range(20):
            v.assign(x * step) if step % 3 else v.assign_add(x)
            seen.append(v.read_value())
        v.assign_sub(x)
        return seen

    theirs, x = tensorflow.Variable([1.0, 2.0]), np.float32([3, 5])
    expected = program(theirs, x), theirs.numpy().tolist()
    traced = keenflow.function(program).get_concrete_function(keenflow.Variable(x), x)
    theirs.assign([1.0, 2.0])
    data = runtime.Function.from_concrete(traced).serialize()
    seen = run_in_tensorflow([data], [theirs.handle, tensorflow.constant(x)])
    assert (np.array(seen) == np.array(expected[0])).all()
    assert theirs.numpy().tolist() == expected[1]


@pytest.mark.parametrize("name", [None, "<lambda>", "größe 大小"])
def test_tensorflow_accepts_any_name(name):
    def größe(größe):
        return größe + "!"

    traced = keenflow.function(größe).get_concrete_function(keenflow.TensorSpec([], "string"))
    data = runtime.Function.from_concrete(traced, name).serialize()
    assert run_in_tensorflow([data], [tensorflow.constant("a")])[0].numpy() == b"a!"


def test_tensorflow_imports_our_graph_def():
    traced = keenflow.function(lambda x: keenflow.split(x * x, 2)[1])
    graph = traced.get_concrete_function(keenflow.TensorSpec([2]))._function
    data = graph_writer.graph_def(graph.graph, [x.numpy() for x in graph.captures])
    with tensorflow.Graph().as_default(), tensorflow.compat.v1.Session() as session:
        proto = graph_pb2.GraphDef.FromString(data.SerializeToString())
        tensorflow.import_graph_def(proto, {"input_0": tensorflow.constant([2.0, 3.0])}, name="")
        assert session.run(proto.node[-1].input[0]).tolist() == [9]


def test_tensorflow_reads_our_attributes():
    op = runtime.Context().op("VarHandleOp").add_attrs({"dtype": "int64", "shape": [2, None]})
    proto = attr_value_pb2.NameAttrList.FromString(runtime.serialize_attrs(op))
    assert (proto.name, proto.attr["dtype"].type) == ("VarHandleOp", 9)
    assert tensorflow.TensorShape(proto.attr["shape"].shape).as_list() == [2, None]


def test_our_messages_have_tensorflows_fields():
    roots = {
        "GraphDef": graph_pb2.GraphDef,
        "ConfigProto": tensorflow.compat.v1.ConfigProto,
        "RunMetadata": tensorflow.compat.v1.RunMetadata,
        "HistogramProto": tensorflow.compat.v1.HistogramProto,
    }
    pending = [(getattr(messages, x).DESCRIPTOR, theirs.DESCRIPTOR) for x, theirs in roots.items()]
    seen = set()

    def facts(field):
        group = field.containing_oneof
        return field.number, field.type, field.is_repeated, group and group.name

    while pending:
        ours, theirs = pending.pop()
        seen.add(ours.name)
        for field in ours.fields:
            other = theirs.fields_by_name[field.name]
            assert facts(field) == facts(other), field.full_name
            if field.enum_type:
                values = {(x.name, x.number) for x in other.enum_type.values}
                assert {(x.name, x.number) for x in field.enum_type.values} <= values
            if field.message_type and field.message_type.name not in seen:
                pending.append((field.message_type, other.message_type))
    assert seen >= messages._MESSAGES.keys()


def with_a_stack(tf, x):
    stack = tf.raw_ops.StackV2(max_size=4, elem_type=tf.float32)
    for element in (x, x * 2):
        tf.raw_ops.StackPushV2(handle=stack, elem=element)
    last, first = (tf.raw_ops.StackPopV2(handle=stack, elem_type=tf.float32) for _ in range(2))
    tf.raw_ops.StackCloseV2(handle=stack)
    return last - first * 5


def with_a_named_variable(tf, x):
    handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[2], shared_name="exchanged")
    tf.raw_ops.AssignVariableOp(resource=handle, value=x * -3)
    value = tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)
    tf.raw_ops.DestroyResourceOp(resource=handle)
    return value + tf.cast(tf.raw_ops.VarIsInitializedOp(resource=handle), tf.float32)


@pytest.mark.parametrize("program", [with_a_stack, with_a_named_variable])
def test_resources_made_inside_a_function_pass_both_ways(program):
    def trace(tf):
        function = tf.function(lambda x: program(tf, x), autograph=False)
        return function.get_concrete_function(tf.TensorSpec([2]))

    ours = runtime.Function.from_concrete(trace(keenflow)).serialize()
    assert run_in_tensorflow([ours], [tensorflow.constant([1.0, 2.0])])[0].numpy().tolist() == [
        -3,
        -6,
    ]
    theirs = runtime.Function.parse(trace(tensorflow).function_def.SerializeToString())
    assert theirs([1.0, 2.0])[0].numpy().tolist() == [-3, -6]
