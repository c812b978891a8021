"""The StableHLO of a traced function, for given arguments."""

from collections.abc import Sequence
from typing import Any

from keenflow.core import dtypes, errors
from keenflow.core.resources import Storage
from keenflow.core.tensor import Array
from keenflow.core.tensor_shape import as_shape
from keenflow.core.tensor_spec import TensorSpec
from keenflow.formats.stablehlo.module import Parameter, write_module
from keenflow.function.calls import GraphFunction, arrays_of
from keenflow.graph.ir import Graph, Value


def write_function(function: GraphFunction, arguments: Sequence[Any]) -> str:
    """Each of the flat `arguments` is a tensor, a handle, a `TensorSpec` or a graph's input."""
    captures = [
        _variable(array) if tensor._dtype is dtypes.resource else array
        for tensor, array in zip(function.captures, arrays_of(function.captures), strict=True)
    ]
    graph = function.graph
    parameters = [_declared(graph, x) if type(x) is Value else _parameter(x) for x in arguments]
    return write_module(graph, parameters, captures)


def _declared(graph: Graph, value: Value) -> Parameter:
    """What the graph says of an input. Only the ops that use a variable tell its dtype."""
    if value.dtype is not dtypes.resource:
        return Parameter(value.dtype, value.shape)
    aliases = {value}
    for node in graph.nodes:
        if not aliases.isdisjoint(node.inputs):
            for other in (*node.inputs, *node.outputs):
                if other.dtype is not dtypes.resource:
                    return Parameter(other.dtype, value.held)
            aliases.update(node.outputs)
    return Parameter(value.dtype, value.held)


def _parameter(argument: Any) -> Parameter:
    if argument.dtype is dtypes.resource and not isinstance(argument, TensorSpec):
        return _variable(arrays_of([argument])[0])
    return Parameter(argument.dtype, as_shape(argument.shape))


def _variable(handle: Array) -> Parameter:
    storage = handle.item()
    if not isinstance(storage, Storage):
        message = f"Cannot write a {type(storage).__name__} as StableHLO, which has only variables"
        raise errors.UnimplementedError(None, None, message)
    shape = storage.shape if storage.value is None else storage.value.shape
    return Parameter(storage.dtype, shape, storage)
