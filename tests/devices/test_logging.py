"""The logging device."""

import ast
import inspect

import keenflow as tf
from keenflow.devices import logging
from keenflow.runtime import Context
from tests.core.fakes import CPU1, CUSTOM0, CUSTOM1, M_SQUARED, M, values


def test_it_prints_each_op_and_runs_it_on_the_inner_device(capsys):
    device = logging.LoggingDevice("CPU:1")
    with Context(cpu_count=2) as context:
        context.register_custom_device(device, CUSTOM0)
        x = context.copy(M, CUSTOM0)
        y = tf.matmul(x, x)
    assert capsys.readouterr().out == "MatMul(float32(2, 2), float32(2, 2))\n"
    assert (values(y), y.device, device.unwrap(y).device) == (M_SQUARED, CUSTOM0, CPU1)


def test_a_function_is_one_line_and_devices_can_be_stacked():
    outer, inner = [], []

    @tf.function
    def cube(x):
        return x * x * x

    with Context() as context:
        context.register_custom_device(logging.LoggingDevice(log=inner.append), CUSTOM0)
        context.register_custom_device(logging.LoggingDevice(CUSTOM0, outer.append), CUSTOM1)
        assert values(cube(context.copy(2, CUSTOM1))) == 8
    assert outer == inner == ["cube(int32())"]


def test_it_uses_only_the_public_interface():
    nodes = list(ast.walk(ast.parse(inspect.getsource(logging))))
    imports = [x for x in nodes if isinstance(x, ast.Import | ast.ImportFrom)]
    ours = [text for text in map(ast.unparse, imports) if "keenflow" in text]
    assert ours == ["from keenflow import runtime"]
    private = {x.attr for x in nodes if isinstance(x, ast.Attribute) and x.attr.startswith("_")}
    assert private == {"_inner", "_log"}
