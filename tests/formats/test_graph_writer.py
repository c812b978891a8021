"""What keenflow writes. `tests/interop/test_function_defs.py` runs it in TensorFlow."""

import numpy as np
import pytest

import keenflow as tf
from keenflow import runtime
from keenflow.formats import graph_writer
from tests import answers
from tests.ops.samples import PLAIN, rand


def function_of(python_function, *arguments, name=None):
    traced = tf.function(python_function).get_concrete_function(*arguments)
    return runtime.Function.from_concrete(traced, name)


def again(function):
    return runtime.Function.parse(function.serialize())


def nodes_of(function, op):
    return [node for node in function.function_def.node_def if node.op == op]


@pytest.mark.parametrize("dtype", PLAIN)
@pytest.mark.parametrize("shape", [(), (0, 2), (20, 30)])
def test_a_constant_comes_back_bit_for_bit(dtype, shape):
    array = rand(*shape).draw(dtype, 0).T
    (result,) = again(function_of(lambda: tf.constant(array)))()
    assert answers.encode(tf, result) == answers.encode(tf, array, arrays_as="Tensor")


def test_captured_tensors_and_variables_are_the_last_inputs_and_python_values_are_constants():
    v, scale = tf.Variable([1.0, 2.0]), tf.constant(10.0)
    function = function_of(lambda x: v * x * scale + 5, tf.TensorSpec([2]))
    assert [x.dtype for x in function.captured_inputs] == [tf.resource, tf.float32]
    assert len(nodes_of(function, "Const")) == 1
    assert again(function)([3, 4], *function.captured_inputs)[0].numpy().tolist() == [35, 85]
    assert again(function)([3, 4], tf.Variable([0.0, 1.0]), 2)[0].numpy().tolist() == [5, 13]


def test_each_effect_waits_for_the_one_before_and_the_last_is_a_control_output():
    def program(v, x):
        before = v.read_value()
        v.assign(x * x)
        v.assign_add(before)

    proto = function_of(program, tf.Variable(1.0), tf.TensorSpec([])).function_def
    waits = {node.name: [x for x in node.input if x[0] == "^"] for node in proto.node_def}
    assert waits == {
        "ReadVariableOp": [],
        "Mul": [],
        "AssignVariableOp": ["^ReadVariableOp"],
        "AssignAddVariableOp": ["^AssignVariableOp"],
    }
    assert list(proto.control_ret.values()) == proto.signature.control_output
    assert proto.signature.control_output == ["AssignAddVariableOp"]
    assert proto.signature.is_stateful


def test_a_collective_does_not_wait_for_that_of_another_device():
    def program(x):
        for device in ("/cpu:0", "/cpu:1", "/cpu:0"):
            with tf.device(device):
                keys = {"group_size": 2, "group_key": 1, "instance_key": 1}
                merge = {"merge_op": "Add", "final_op": "Id", "subdiv_offsets": [0]}
                tf.raw_ops.CollectiveReduce(input=x, **keys, **merge)

    proto = function_of(program, tf.TensorSpec([1])).function_def
    assert [node.input[1:] for node in proto.node_def] == [[], [], ["^CollectiveReduce"]]
    assert set(proto.control_ret) == {"CollectiveReduce_1", "CollectiveReduce_2"}


def test_a_custom_gradient_works_until_it_is_serialized_and_is_then_refused():
    def scaled_by(factor):
        custom = tf.custom_gradient(lambda x: (x * x, lambda g: g * factor))
        return function_of(lambda x: custom(x), tf.TensorSpec([]), name="f")

    def slope(function):
        x = tf.constant(1.0)
        with tf.GradientTape() as tape:
            tape.watch(x)
            (y,) = function(x)
        return tape.gradient(y, x).numpy()

    assert slope(scaled_by(7)) == 7
    assert scaled_by(7) != scaled_by(8)
    with pytest.raises(LookupError, match="CustomGradient"):
        slope(again(scaled_by(7)))


def test_shapes_of_arguments_and_variables_come_back():
    function = again(function_of(lambda v, x: v + x, tf.Variable([1.0]), tf.TensorSpec([None, 2])))
    assert function(tf.Variable([1.0]), [[1, 2]])[0].numpy().tolist() == [[2, 3]]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"takes \[\?,2\]"):
        function(tf.Variable([1.0]), [1, 2])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"takes \[1\]"):
        function(tf.Variable([1.0, 2.0]), [[1, 2]])


def test_each_random_node_comes_back_with_a_stream_of_its_own():
    function = function_of(lambda: [tf.random.uniform([3], seed=1) for _ in range(2)])
    assert "stream" not in nodes_of(function, "RandomUniform")[0].attr
    parsed = again(function)
    first, second = np.array(parsed()), np.array(parsed())
    assert (first == np.array(function())).all()
    assert (first[0] == first[1]).all()
    assert (first != second).all()


def test_strings_are_joined_by_the_op_that_tensorflow_has_for_it():
    function = function_of(lambda x: x + x, tf.TensorSpec([], tf.string))
    assert [node.op for node in function.function_def.node_def] == ["Add"]
    assert again(function)("a")[0].numpy() == b"aa"


def test_devices_come_back():
    def placed(x):
        with tf.device("/cpu:1"):
            return -x

    with runtime.Context(cpu_count=2):
        assert again(function_of(placed, tf.TensorSpec([])))(1.0)[0].device.endswith("CPU:1")


def test_the_default_name_is_plain_and_follows_the_content():
    names = [function_of(lambda x, n=n: x * n, tf.TensorSpec([])).name for n in (2, 2, 3)]
    assert names[0] == names[1] != names[2]
    assert names[0].startswith("__inference_lambda_")


def test_a_graph_def_has_arguments_and_results_as_nodes():
    function = function_of(lambda x: tf.split(x, 2)[1], tf.TensorSpec([2]))._function
    proto = graph_writer.graph_def(function.graph, [x.numpy() for x in function.captures])
    assert [(node.op, list(node.input)) for node in proto.node] == [
        ("_Arg", []),
        ("Const", []),
        ("Split", ["Const", "input_0"]),
        ("_Retval", ["Split:1"]),
    ]
