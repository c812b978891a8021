"""The rules of a tracing context: tracers, shapes, names, finalizing, and parts of a trace."""

import gc
import re
import threading

import numpy as np
import pytest

import keenflow as tf
from keenflow import runtime
from keenflow.runtime import Context, Function, TracingContext

Invalid, OutOfOrder = tf.errors.InvalidArgumentError, tf.errors.FailedPreconditionError


@pytest.fixture(params=["graphdef", "mlir"])
def trace(request):
    return TracingContext("traced", request.param)


def add(context, a, b, name=None):
    op = context.op("AddV2")
    return (op.set_node_name(name) if name else op).add_input(a).add_input(b).execute()[0]


def values(tensors):
    return [x.numpy().tolist() for x in tensors]


# Tracers


def test_the_default_tracer_is_graphdef_until_it_is_set():
    assert runtime.default_tracer() == TracingContext("f").tracer == "graphdef"
    assert type(TracingContext("f").finalize([])) is Function
    runtime.set_default_tracer("mlir")
    try:
        assert "func.func public @main()" in TracingContext("f").finalize([]).stablehlo()
        assert TracingContext("f", "graphdef").tracer == "graphdef"
    finally:
        runtime.set_default_tracer("graphdef")


@pytest.mark.parametrize("choose", [runtime.set_default_tracer, lambda x: TracingContext("f", x)])
def test_an_unknown_tracer_is_rejected_with_the_known_ones_sorted(choose):
    with pytest.raises(Invalid, match=r"'hlo'.*: graphdef, mlir$"):
        choose("hlo")
    assert runtime.default_tracer() == "graphdef"


@pytest.mark.parametrize("shape", [None, [2, None], [2, 3], []])
def test_a_traced_tensor_reports_an_unknown_partial_or_full_shape(trace, shape):
    x = trace.add_parameter(tf.float32, shape)
    y = add(trace, x, x)
    for tensor in (x, y):
        assert tensor.dtype is tf.float32
        assert (None if tensor.shape.rank is None else tensor.shape.as_list()) == shape
    given = np.ones([2, 3] if shape != [] else [], np.float32)
    assert values(trace.finalize([y])(given)) == [(2 * given).tolist()]


# Types and names


def test_an_op_takes_its_type_and_then_its_name(trace):
    x = trace.add_parameter(tf.float32, [])
    op = trace.op(device="/cpu:0").reset("Neg").set_node_name("minus")
    (y,) = op.add_input(x).execute()
    assert (y.name, y.device, trace.node_names()) == ("minus:0", "/device:CPU:0", ["minus"])


@pytest.mark.parametrize(
    "use",
    [
        lambda op: op.set_node_name("early"),
        lambda op: op.add_input(1.0),
        lambda op: op.set_attr("T", tf.float32),
        lambda op: op.execute(),
    ],
)
def test_an_op_with_no_type_takes_nothing_else(trace, use):
    with pytest.raises(OutOfOrder, match="type"):
        use(trace.op())


@pytest.mark.parametrize("change", [lambda op: op.reset("Abs"), lambda op: op.set_node_name("b")])
def test_a_named_op_keeps_its_type_and_its_name(trace, change):
    op = trace.op("Neg").set_node_name("a")
    with pytest.raises(OutOfOrder, match="'a'"):
        change(op)
    assert op.name == "Neg"


def test_repeated_names_are_made_unique(trace):
    x = trace.add_parameter(tf.float32, [])
    for name in ("sum", "sum_1", "sum", "sum", "input", None, "AddV2"):
        add(trace, x, x, name)
    assert trace.node_names() == ["sum", "sum_1", "sum_2", "sum_3", "input_1", "AddV2", "AddV2_1"]


@pytest.mark.parametrize("name", ["", "a:0", 3])
def test_a_malformed_name_is_rejected(trace, name):
    with pytest.raises(Invalid, match="name of a node"):
        trace.op("Neg").set_node_name(name)
    with pytest.raises(Invalid, match="name of a function"):
        TracingContext(name)


def test_an_unknown_op_is_not_found(trace):
    with pytest.raises(tf.errors.NotFoundError, match="Nothing"):
        trace.op("Nothing")


# Finalizing


def test_a_finalized_trace_runs_by_name_in_an_eager_context(trace):
    a, b = trace.add_parameter(tf.float32), trace.add_parameter(tf.float32)
    eager = Context()
    eager.add_function(trace.finalize([add(trace, a, b), add(trace, b, b)]))
    assert values(eager.op("traced").add_input(2.0).add_input(3.0).execute()) == [5, 6]


def test_finalizing_consumes_the_context(trace):
    x = trace.add_parameter(tf.float32)
    pending = trace.op("Neg").add_input(x)
    function = trace.finalize([x])
    for use in (
        lambda: trace.finalize([x]),
        lambda: trace.add_parameter(tf.float32),
        lambda: trace.op("Neg"),
        lambda: trace.add_function(function),
        lambda: trace.to_function("part", [x], [x]),
        trace.__enter__,
        pending.execute,
    ):
        with pytest.raises(OutOfOrder, match="finalized"):
            use()


def test_no_op_joins_a_trace_that_was_finalized_in_its_own_scope(trace):
    with trace:
        x = trace.add_parameter(tf.float32)
        function = trace.finalize(-x)
        with pytest.raises(OutOfOrder, match="finalized"):
            tf.exp(x)
    assert values(function(2.0)) == [-2]


def test_a_failed_finalize_leaves_the_context_open(trace):
    x = trace.add_parameter(tf.float32)
    with pytest.raises(Invalid):
        trace.finalize([tf.constant(1.0)])
    assert values(trace.finalize([x, 7])(1.0)) == [1, 7]


def test_parameters_may_come_after_ops_and_constants(trace):
    doubled = add(trace, add(trace, trace.add_parameter(tf.int32), 100), 0)
    total = add(trace, doubled, trace.add_parameter(tf.int32))
    assert values(trace.finalize([total])(1, 20)) == [121]


def test_a_traced_function_survives_serialization(trace):
    with trace:
        y = tf.square(trace.add_parameter(tf.float32, [2])) + 1
    assert values(Function.parse(trace.finalize([y]).serialize())([2.0, 3.0])) == [[5, 10]]


def test_only_the_thread_that_entered_is_traced(trace):
    seen = []
    with trace:
        thread = threading.Thread(target=lambda: seen.append(tf.add(1, 2).numpy()))
        thread.start()
        thread.join()
    assert (seen, trace.node_names(), tf.add(1, 2).numpy()) == ([3], [], 3)


# Eager and traced things do not mix


@pytest.mark.parametrize(
    "use",
    [
        lambda eager: eager.finalize([]),
        lambda eager: eager.add_parameter(tf.float32),
        lambda eager: eager.op("Neg").set_node_name("minus"),
    ],
)
def test_an_eager_context_rejects_what_only_a_trace_has(use):
    with pytest.raises(Invalid, match="eager context"):
        use(Context())


@pytest.mark.parametrize("make", [tf.constant, tf.Variable])
def test_a_trace_rejects_eager_inputs(trace, make):
    eager = make(1.0)
    with pytest.raises(Invalid, match="eager"):
        trace.op("Neg").add_input(eager)
    with pytest.raises(Invalid, match="eager"):
        trace.op("AddN").add_input_list([eager])
    with trace, pytest.raises(Invalid, match="eager"):
        tf.negative(eager)
    assert trace.node_names() == []


def test_a_trace_rejects_another_trace_s_tensor(trace):
    foreign = TracingContext("other").add_parameter(tf.float32)
    with pytest.raises(Invalid, match="another trace"):
        trace.op("Neg").add_input(foreign)


def test_a_trace_makes_no_variable(trace):
    with trace, pytest.raises(Invalid, match="resource parameter"):
        tf.Variable(1.0)


def test_a_traced_tensor_has_no_value(trace):
    x = trace.add_parameter(tf.float32, [])
    with pytest.raises(AttributeError, match="no value"):
        x.numpy()
    with pytest.raises(TypeError, match="out of scope"):
        Context().op("Neg").add_input(x).execute()


def test_constants_made_in_a_trace_belong_to_it(trace):
    x = trace.add_parameter(tf.float32, [2])
    with trace:
        y = add(trace, x * np.float32([1, 2]), tf.constant(10.0)) + tf.ones([2])
    assert values(trace.finalize([y])([1.0, 1.0])) == [[12, 13]]


# Calls


def doubler(tracer="graphdef"):
    context = TracingContext("double", tracer)
    x = context.add_parameter(tf.float32)
    return context.finalize([add(context, x, x)])


@pytest.mark.parametrize("inner", ["graphdef", "mlir"])
def test_a_trace_calls_a_function_that_is_added_to_it(trace, inner):
    trace.add_function(doubler(inner))
    assert trace.has_function("double")
    assert not runtime.default_context().has_function("double")
    x = trace.add_parameter(tf.float32, [])
    for _ in range(2):
        (x,) = trace.op("double").set_node_name("call").add_input(x).execute()
    assert trace.node_names() == ["call/AddV2", "call_1/AddV2"]
    trace.remove_function("double")
    assert trace.function_names() == []
    assert values(trace.finalize([x])(3.0)) == [12]


def test_a_parsed_function_finds_its_callee_in_the_trace_s_library(trace):
    definition = doubler().function_def
    definition.signature.name = "outer"
    node = definition.node_def[0]
    node.op, node.name = "double", "inner"
    node.attr.clear()
    del node.input[1:]
    del definition.node_def[1:]
    definition.ret["output_0"] = "inner:output_0:0"
    trace.add_function(Function.parse(definition.SerializeToString()))
    trace.add_function(doubler())
    outputs = trace.op("outer").add_input(trace.add_parameter(tf.float32)).execute()
    assert values(trace.finalize(outputs)(4.0)) == [8]


def test_a_trace_calls_a_tf_function(trace):
    x = trace.add_parameter(tf.float32, [])
    with trace:
        y = tf.function(lambda z: z * x + 1)(x)
    assert values(trace.finalize([y])(3.0)) == [10]


def test_a_custom_gradient_stays_with_the_function(trace):
    @tf.custom_gradient
    def odd(x):
        return x * x, lambda g: g * x * 100

    x = trace.add_parameter(tf.float32, [])
    with trace:
        y = odd(x + 1)
    function, at = trace.finalize([y]), tf.constant(2.0)
    with tf.GradientTape() as tape:
        tape.watch(at)
        (result,) = function(at)
    assert values([result, tape.gradient(result, at)]) == [9, 300]


# Functions of part of a trace


@pytest.fixture
def chain(trace):
    """a, b, then first = a + b, second = first + b and third = second + second."""
    a, b = trace.add_parameter(tf.int32, []), trace.add_parameter(tf.int32, [])
    first = add(trace, a, b, "first")
    second = add(trace, first, b, "second")
    return a, b, first, second, add(trace, second, second, "third")


def op_count(function):
    return sum(node.op == "AddV2" for node in function.function_def.node_def)


def test_a_function_has_all_the_nodes_unless_some_are_listed(trace, chain):
    a, b, first, second, third = chain
    whole = trace.to_function("whole", [b, a], [second, a])
    part = trace.to_function("part", [first, b], [second], ["second"])
    assert (whole.name, op_count(whole), values(whole(10, 1))) == ("whole", 3, [21, 1])
    assert (part.name, op_count(part), values(part(5, 10))) == ("part", 1, [15])
    assert values(trace.finalize([third])(1, 10)) == [42]


@pytest.mark.parametrize("nodes", [None, ["second", "third"]])
def test_an_input_replaces_the_node_that_made_it(trace, chain, nodes):
    *_, second, third = chain
    tail = trace.to_function("tail", [second], [third], nodes)
    assert (op_count(tail), values(tail(4))) == (1, [8])


def test_an_input_forgets_the_elements_that_the_trace_knew(trace):
    x = trace.add_parameter(tf.float32, [6])
    sizes = add(trace, np.int32([1, 2]), 1)
    with trace:
        y = tf.reshape(x, sizes)
        outputs = [y, sizes * 2]
    function = trace.to_function("f", [x, sizes], outputs)
    reshaped, doubled = function(tf.zeros([6]), [6, 1])
    assert (reshaped.shape, values([doubled])) == ([6, 1], [[12, 2]])


def test_a_call_s_name_stands_for_its_nodes(trace):
    trace.add_function(doubler())
    x = trace.add_parameter(tf.float32)
    outputs = trace.op("double").set_node_name("call").add_input(x).execute()
    assert values(trace.to_function("f", [x], outputs, ["call"])(2.0)) == [4]


def test_a_function_outlives_its_trace_and_ignores_later_changes():
    trace = TracingContext("short_lived")
    x = trace.add_parameter(tf.int32, [None])
    function = trace.to_function("kept", [x], [add(trace, x, 1)])
    x.set_shape([5])
    del trace, x
    gc.collect()
    assert values(function([1, 2])) == [[2, 3]]


def test_append_hash_ends_the_name_with_a_hash_of_the_definition(trace, chain):
    a, b, first, second, _ = chain
    names = [
        trace.to_function("f", [a, b], [output], append_hash=True).name
        for output in (first, first, second)
    ]
    assert all(re.fullmatch("f_[0-9a-f]{16}", name) for name in names)
    assert names[0] == names[1] != names[2]


def test_a_repeated_input_is_rejected(trace, chain):
    a, b, first, *_ = chain
    with pytest.raises(Invalid, match=r"'input:0'.*twice"):
        trace.to_function("f", [a, b, a], [first])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [(["second"], r"'second'.*'first:0'"), (None, r"'first'.*'input:0'")],
)
def test_a_node_fed_from_outside_the_body_and_inputs_is_rejected(trace, chain, nodes, message):
    _, b, _, second, _ = chain
    with pytest.raises(Invalid, match=message):
        trace.to_function("f", [b], [second], nodes)


def test_an_output_from_outside_the_body_and_an_unknown_node_are_rejected(trace, chain):
    a, b, _, second, _ = chain
    with pytest.raises(Invalid, match="output 'second:0'"):
        trace.to_function("f", [a, b], [second], ["first"])
    with pytest.raises(Invalid, match="no node named 'fourth'"):
        trace.to_function("f", [a, b], [second], ["fourth"])


# The StableHLO of the "mlir" tracer


def test_stablehlo_has_the_declared_shapes_or_those_of_given_arguments():
    function = doubler("mlir")
    with pytest.raises(tf.errors.UnimplementedError, match="rank"):
        function.stablehlo()
    assert "@main(%arg0: tensor<?x3xf32>)" in function.stablehlo(tf.TensorSpec([None, 3]))
    assert "stablehlo.add %arg0, %arg0 : tensor<2xf32>" in function.stablehlo([1.0, 2.0])


@pytest.mark.parametrize(
    "arguments", [(tf.TensorSpec([3]),), (tf.TensorSpec([2], tf.int32),), ([1.0, 2.0], 1.0)]
)
def test_stablehlo_rejects_arguments_that_do_not_fit(arguments):
    trace = TracingContext("f", "mlir")
    function = trace.finalize([trace.add_parameter(tf.float32, [2])])
    with pytest.raises(Invalid, match="f takes"):
        function.stablehlo(*arguments)
