import textwrap

import numpy as np
import pytest

import keenflow as tf
from keenflow.core import dtypes
from keenflow.core.state import switch_context
from keenflow.graph import passes
from keenflow.graph.interpreter import Interpreter
from keenflow.graph.ir import Value
from keenflow.graph.printing import render
from keenflow.graph.tracing import Tracer


def trace(function, shape=(2,)):
    """The graph of a function of one tensor, with the captured tensors as constants."""
    tracer = Tracer("f")
    x = tracer.parameter(Value(dtypes.float32, shape), "x")
    with switch_context(tracer):
        tracer.graph.outputs = [tracer.value_of(y) for y in tf.nest.flatten(function(x))]
    graph = tracer.graph
    for value, tensor in zip(graph.inputs[1:], tracer.captures, strict=True):
        if value.dtype is not dtypes.resource:
            graph.inputs.remove(value)
            graph.constants[value] = tensor._value
    return graph


def names(graph):
    return [node.op.name for node in graph.nodes]


def test_render():
    v = tf.Variable([1.0, 2.0])

    def f(x):
        v.assign_add(x * 0.5)
        return v.read_value()

    assert render(trace(f, (None,))) == textwrap.dedent("""\
        graph f(%0: float32[?], %1: resource<[2]>):
          %2: float32[] = 0.5
          %3: float32[?] = Mul(%0, %2)
          AssignAddVariableOp(%1, %3)
          %4: float32[2] = ReadVariableOp(%1, dtype=float32)
          return %4""")


FOLD, MERGE, PRUNE = passes.fold_constants, passes.merge_duplicates, passes.prune
LONG = np.ones(1000, np.float32)


@pytest.mark.parametrize(
    ("rewrite", "function", "before", "after"),
    [
        (FOLD, lambda x: x * tf.exp(tf.sin(1.0)), "Sin Exp Mul", "Mul"),
        (FOLD, lambda x: tf.exp(tf.sin(LONG)), "Sin Exp", ""),
        (FOLD, lambda x: tf.add(LONG[:, None], LONG), "AddV2", "AddV2"),
        (FOLD, lambda x: (x * 0.0, x + 0.0, x - x), "Mul AddV2 Sub", "Mul AddV2 Sub"),
        (
            MERGE,
            lambda x: tf.sin(x * 2.0) + tf.sin(x * 2.0),
            "Mul Sin Mul Sin AddV2",
            "Mul Sin AddV2",
        ),
        (MERGE, lambda x: (x * tf.constant(3.0), x * tf.constant(3.0)), "Mul Mul", "Mul"),
        (MERGE, lambda x: (x * 0.0, x * -0.0), "Mul Mul", "Mul Mul"),
        (MERGE, lambda x: (tf.reduce_sum(x), tf.reduce_sum(x, None, True)), "Sum Sum", "Sum Sum"),
        (PRUNE, lambda x: [tf.exp(tf.sin(x)), tf.cos(x)][1], "Sin Exp Cos", "Cos"),
    ],
)
def test_before_and_after(rewrite, function, before, after):
    graph = trace(function)
    rewritten = rewrite(graph)
    assert (names(graph), names(rewritten)) == (before.split(), after.split())
    x = np.float32([1.5, np.inf])
    for got, expected in zip(Interpreter(rewritten)([x]), Interpreter(graph)([x]), strict=True):
        assert (got.shape, got.tobytes()) == (expected.shape, expected.tobytes())


def test_effects_are_all_kept_in_order():
    v = tf.Variable(1.0)

    def f(x):
        for _ in range(2):
            v.read_value()
            v.assign_add(1.0)
            tf.random.uniform([2])
        return x

    graph = trace(f)
    effects = [node.op.name for node in graph.nodes if node.op.effects]
    assert len(effects) == 6
    assert names(passes.optimize(graph)) == effects


def test_failure_is_left_for_run_time():
    graph = passes.optimize(trace(lambda x: tf.constant(1) // tf.constant(0)))
    with pytest.raises(tf.errors.InvalidArgumentError, match="FloorDiv"):
        Interpreter(graph)([np.ones(2, np.float32)])


def test_long_chain_needs_no_recursion():
    def chain(x):
        for _ in range(5000):
            x = x + 1.0
        return x

    assert tf.function(chain).get_concrete_function(tf.TensorSpec([]))(0.0).numpy() == 5000


def test_float_arithmetic_is_not_reordered():
    f = tf.function(lambda x: (1 - x) + 1e-8)
    assert [f(tf.constant(1.0)).numpy() for _ in range(4)] == [np.float32(1e-8)] * 4


def test_multiplying_by_zero_is_not_skipped():
    f = tf.function(lambda x: x * 0)
    for _ in range(4):
        np.testing.assert_array_equal(f(tf.constant([1, np.inf, np.nan])), [0, np.nan, np.nan])
