"""The record of the graphs that ran, and the log of devices."""

import threading

import keenflow as tf
from keenflow import runtime
from keenflow.core.state import local


def new_function():
    return tf.function(lambda x: [tf.exp(x), tf.tanh(x) * 2.0][1])


def ops_of(graph):
    return {node.op for node in graph.node}


def test_a_functions_first_call_records_its_graphs_and_export_clears_them():
    function, x = new_function(), tf.ones([2])
    with runtime.RunMetadataRecorder() as recorder:
        function(x + x)
        function(x)
        metadata = recorder.export()
        assert metadata.DESCRIPTOR.name == "RunMetadata"
        (graphs,) = metadata.function_graphs
        function(x)
        assert not recorder.export().function_graphs
    needed = {"_Arg", "Const", "Tanh", "Mul", "_Retval"}
    assert ops_of(graphs.pre_optimization_graph) == needed | {"Exp"}
    assert ops_of(graphs.post_optimization_graph) == needed
    assert list(graphs.partition_graphs) == [graphs.post_optimization_graph]


def test_functions_with_variables_and_large_constants_are_recorded():
    variable = tf.Variable(tf.ones([5000]))
    function = tf.function(lambda: variable.assign_add(tf.constant([2.0] * 5000)))
    with runtime.RunMetadataRecorder() as recorder:
        function()
    (graphs,) = recorder.export().function_graphs
    assert {"AssignAddVariableOp", "Const"} <= ops_of(graphs.post_optimization_graph)


def test_nothing_is_recorded_while_off_or_from_another_context():
    recorder = runtime.RunMetadataRecorder()
    new_function()(tf.ones([2]))
    with recorder, runtime.Context():
        new_function()(tf.ones([2]))
    new_function()(tf.ones([2]))
    assert not recorder.export().function_graphs


def test_export_waits_for_pending_calls():
    gate, x = threading.Event(), tf.ones([2])
    with runtime.Context(asynchronous=True) as context, runtime.RunMetadataRecorder() as recorder:
        context.executor._submit(lambda: [gate.wait(60)])
        new_function()(x)
        threading.Timer(0.2, gate.set).start()
        assert len(recorder.export().function_graphs) == 1


def test_a_dropped_recorder_gives_the_short_paths_back():
    recorder = runtime.RunMetadataRecorder()
    recorder.start()
    assert not local.state.plain
    del recorder
    assert local.state.plain


def test_placement_is_logged_only_while_it_is_on(capsys):
    x = tf.ones([2])
    assert not tf.debugging.get_log_device_placement()
    tf.debugging.set_log_device_placement(True)
    try:
        tf.debugging.set_log_device_placement(True)
        assert tf.debugging.get_log_device_placement()
        with runtime.Context(cpu_count=2), tf.device("CPU:1"):
            tf.exp(x)
    finally:
        tf.debugging.set_log_device_placement(False)
    tf.tanh(x)
    device = "/job:localhost/replica:0/task:0/device:CPU:1"
    assert capsys.readouterr().err == f"Executing op Exp in device {device}\n"
    assert local.state.plain and not tf.debugging.get_log_device_placement()
