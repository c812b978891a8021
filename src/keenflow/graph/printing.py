"""A graph as text, one line per node."""

from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.dtypes import DType
from keenflow.core.tensor import Array
from keenflow.graph.ir import Graph, Value

_ELEMENTS_SHOWN = 8


def render(graph: Graph) -> str:
    names: dict[Value, str] = {}

    def define(value: Value) -> str:
        names[value] = f"%{len(names)}"
        held = f"resource<{shapes.show(value.held)}>"
        return f"{names[value]}: {held if value.dtype is dtypes.resource else value}"

    lines = [f"graph {graph.name}({', '.join(map(define, graph.inputs))}):"]
    for value, array in graph.constants.items():
        lines.append(f"  {define(value)} = {_show_constant(array)}")
    for node in graph.nodes:
        arguments = [names[value] for value in node.inputs]
        arguments += [f"{name}={_show_attr(attr)}" for name, attr in node.attrs.items()]
        results = ", ".join(map(define, node.outputs))
        lines.append(f"  {results}{' = ' * bool(results)}{node.op.name}({', '.join(arguments)})")
    lines.append(f"  return {', '.join(names[value] for value in graph.outputs)}".rstrip())
    return "\n".join(lines)


def _show_constant(array: Array) -> str:
    if array.size > _ELEMENTS_SHOWN:
        return f"<{array.size} elements>"
    return " ".join(np.array2string(array, separator=", ").split())


def _show_attr(attr: Any) -> str:
    return attr.name if isinstance(attr, DType) else repr(attr)
