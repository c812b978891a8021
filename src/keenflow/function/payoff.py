"""Whether machine code would repay its compilation.

Times are reckoned from sizes and never measured, so that a program's results repeat.
"""

from collections.abc import Sequence

from keenflow.core import dtypes, shapes
from keenflow.core.tensor import Array
from keenflow.graph.inference import describe_array, infer
from keenflow.graph.ir import Graph, Value

# In nanoseconds: what compiling takes, and what it saves in each call.
_COST = 120_000_000
_COST_PER_NODE = 1_500_000
_COST_PER_SLIDING_NODE = 50_000_000
_SAVING_PER_NODE = 4_000
_SAVING_PER_ELEMENT = 1.5
_SAVING_PER_WINDOW = 9
_SAVING_PER_LOOP = 2_000_000
# A function is expected to be called this often in all, or half as often again as it has been.
_EXPECTED_CALLS = 256
_PART_TO_LOSE = 0.3


def repays(graph: Graph, contents: Sequence[Array], calls: int) -> bool:
    """`contents` are the arrays of the last of so many interpreted `calls`."""
    to_come = max(_EXPECTED_CALLS - calls, calls // 2)
    return to_come * _saving(graph, contents) >= _cost(graph)


def would_have_repaid(graph: Graph, contents: Sequence[Array], calls: int) -> bool:
    """Whether so many interpreted calls have lost a good part of what compiling costs."""
    return calls * _saving(graph, contents) >= _PART_TO_LOSE * _cost(graph)


def _cost(graph: Graph) -> float:
    sliding = sum(node.op.slides for node in graph.nodes)
    return _COST + _COST_PER_NODE * len(graph.nodes) + _COST_PER_SLIDING_NODE * sliding


def _saving(graph: Graph, contents: Sequence[Array]) -> float:
    described = {value: describe_array(x, value.dtype) for value, x in graph.constants.items()}
    for value, array in zip(graph.inputs, contents, strict=True):
        is_handle = value.dtype is dtypes.resource
        handle = Value(value.dtype, (), held=array.shape)
        described[value] = handle if is_handle else Value(value.dtype, array.shape)
    saving = 0.0
    for node in graph.nodes:
        try:
            outputs = infer(node.op, [described[value] for value in node.inputs], node.attrs)
        except (TypeError, ValueError):
            # The call is about to fail there.
            break
        described.update(zip(node.outputs, outputs, strict=True))
        saving += _SAVING_PER_LOOP if node.op.expand else _SAVING_PER_NODE
        # Reading a variable makes no array.
        if not node.op.effects:
            rate = _SAVING_PER_WINDOW if node.op.slides else _SAVING_PER_ELEMENT
            saving += rate * sum(shapes.element_count(x.shape) or 0 for x in outputs)
    return saving
