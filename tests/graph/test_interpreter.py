import tracemalloc

import numpy as np
import pytest

from keenflow.core import dtypes, errors
from keenflow.graph.interpreter import Interpreter
from keenflow.graph.ir import Graph, Node, Value
from keenflow.ops.arithmetic import AddV2
from keenflow.ops.movement import Squeeze


def doubling(times):
    graph = Graph("doubling")
    value = Value(dtypes.float64, (None,))
    graph.inputs.append(value)
    for _ in range(times):
        doubled = Value(dtypes.float64, (None,))
        graph.nodes.append(Node(AddV2, [value, value], {}, [doubled]))
        value = doubled
    graph.outputs = [value, graph.inputs[0], graph.nodes[0].outputs[0]]
    return Interpreter(graph)


def test_results_may_be_inputs_and_intermediates():
    assert [array.tolist() for array in doubling(3)([np.ones(1)])] == [[8], [1], [2]]


def test_intermediates_are_freed_at_their_last_use():
    run, x = doubling(30), np.ones(100_000)
    tracemalloc.start()
    try:
        run([x])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * x.nbytes


def test_wrong_input_count():
    with pytest.raises(TypeError, match="takes 1 inputs, not 0"):
        doubling(1)([])


def squeezing(*axes):
    graph = Graph("squeezing")
    graph.inputs, graph.outputs = [Value(dtypes.float64, None)], [Value(dtypes.float64, None)]
    graph.nodes.append(Node(Squeeze, graph.inputs, {"squeeze_dims": axes}, graph.outputs))
    return Interpreter(graph)


def test_what_a_specialised_kernel_refuses_goes_to_the_general_one():
    assert squeezing(0, 0)([np.ones((1, 2))])[0].shape == (2,)
    with pytest.raises(errors.InvalidArgumentError, match=r"size is not 1 \[Op:Squeeze\]"):
        squeezing(1)([np.ones((1, 2))])
