"""A context's functions: added, called by name and removed."""

import subprocess
import sys

import pytest

import keenflow as tf
from keenflow import runtime
from tests.formats.parsing import context_with, parsed, serialized
from tests.formats.texts import FLOAT, HELD, SQUARE, function, node, partitioned_call

Invalid = tf.errors.InvalidArgumentError
NOT_SQUARE = function("square", "m:y:0", node("m", "Neg", "x", FLOAT))
FOURTH = function(
    "fourth", "b:y:0", partitioned_call("a", "square"), node("b", "square", "a:output:0")
)


def run(context, name, *inputs):
    op = context.op(name)
    for x in inputs:
        op.add_input(x)
    return op.execute()[0]


def traced(python_function, name):
    concrete = tf.function(python_function).get_concrete_function(tf.TensorSpec(None))
    return runtime.Function.from_concrete(concrete, name)


def test_an_added_function_runs_as_an_op_of_its_name_in_that_context_only():
    context = context_with([SQUARE])
    assert run(context, "square", 3.0).numpy() == 9
    assert context.op("square").input_length("x") == context.op("square").output_length("y") == 1
    assert not runtime.Context().has_function("square")


@pytest.mark.parametrize("inputs", [[], [1.0, 2.0], [tf.constant(1)]], ids=str)
def test_wrong_argument_counts_and_dtypes_are_rejected(inputs):
    context = context_with([SQUARE])
    with pytest.raises(Invalid, match="square"):
        run(context, "square", *inputs)
    with pytest.raises(Invalid, match="square"):
        context.get_function("square")(*inputs)


def test_adding_the_same_definition_twice_needs_two_removals():
    context = context_with([SQUARE, SQUARE])
    context.remove_function("square")
    assert run(context, "square", 3.0).numpy() == 9
    context.remove_function("square")
    assert not context.has_function("square")
    with pytest.raises(tf.errors.NotFoundError):
        context.op("square")


def test_another_body_under_the_same_name_is_rejected():
    context = context_with([SQUARE])
    with pytest.raises(Invalid, match="different function named 'square'"):
        context.add_function(parsed(NOT_SQUARE))
    assert run(context, "square", 3.0).numpy() == 9


def test_a_traced_function_equals_its_own_function_def_and_no_other():
    double = traced(lambda x: x * 2, "f")
    copies = {double, traced(lambda x: x * 2, "f"), runtime.Function.parse(double.serialize())}
    assert len(copies) == 1
    assert double != traced(lambda x: x * 3, "f")
    assert double != traced(lambda x: x * 2, "g")


def test_an_unknown_name_is_absent_cannot_be_removed_and_has_no_definition():
    context = runtime.Context()
    assert not context.has_function("f")
    with pytest.raises(Invalid, match="'f'"):
        context.remove_function("f")
    with pytest.raises(tf.errors.NotFoundError, match="'f'"):
        context.get_function("f")


def test_the_definition_is_given_back_as_a_copy():
    function = context_with([SQUARE]).get_function("square")
    function.function_def.signature.name = "other"
    assert function.serialize() == serialized(SQUARE)


@pytest.mark.parametrize("data", [b"\xff", b"not a proto", serialized(SQUARE)[:-1]])
def test_an_unparseable_function_def_is_rejected(data):
    with pytest.raises(Invalid, match="Unparseable FunctionDef"):
        runtime.Function.parse(data)


def test_a_callee_is_found_at_each_call_so_it_may_be_added_later_or_replaced():
    context = context_with([FOURTH, SQUARE])
    assert run(context, "fourth", 3.0).numpy() == 81
    context.remove_function("square")
    with pytest.raises(tf.errors.NotFoundError, match="'square'"):
        run(context, "fourth", 3.0)
    context.add_function(parsed(NOT_SQUARE))
    assert run(context, "fourth", 3.0).numpy() == 3


def test_a_function_def_may_call_a_traced_function():
    caller = function("caller", "a:output_0:0", node("a", "plus", "x"))
    assert run(context_with([caller, traced(lambda x: x + 5, "plus")]), "caller", 3.0).numpy() == 8


def test_nested_tapes_differentiate_a_call_by_name():
    context, x = context_with([FOURTH, SQUARE]), tf.constant(2.0)
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = run(context, "fourth", x)
        slope = inner.gradient(y, x)
    assert (slope.numpy(), outer.gradient(slope, x).numpy()) == (32, 48)


def test_a_tape_finds_the_gradient_of_a_variable_that_is_passed():
    read = node("r", "ReadVariableOp", "v", HELD), node("m", "Mul", "r:value:0 r:value:0", FLOAT)
    v = tf.Variable([2.0, 3.0])
    with tf.GradientTape() as tape:
        (y,) = parsed(function("f", "m:z:0", *read, inputs="v:DT_RESOURCE"))(v)
    assert tape.gradient(y, v).numpy().tolist() == [4, 6]


def test_a_tracing_context_finds_callees_in_its_own_library():
    trace = runtime.TracingContext("outer")
    for text in (FOURTH, SQUARE):
        trace.add_function(parsed(text))
    outer = trace.finalize([run(trace, "fourth", trace.add_parameter(tf.float32))])
    assert runtime.Function.parse(outer.serialize())(2.0)[0].numpy() == 16


def test_an_async_context_runs_a_function():
    context = context_with([FOURTH, SQUARE], asynchronous=True)
    assert run(context, "fourth", run(context, "square", 2.0)).numpy() == 256


def test_protobuf_is_loaded_only_when_a_message_is_needed():
    program = "import sys, keenflow.runtime; assert 'google.protobuf' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
