"""Runs one node that belongs to no graph."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from keenflow.core.tensor import Tensor
from keenflow.formats.dataflow import Block, plan
from keenflow.formats.function_reader import Reader, Scope
from keenflow.formats.graph_reader import listing_absent
from keenflow.formats.messages import Message
from keenflow.formats.nodes import Node, Reference
from keenflow.formats.origins import Origin, Resources
from keenflow.formats.reading.sites import Outputs, as_tensor, flattened


def run_node(
    op: str, inputs: Sequence[Tensor], attrs: Mapping[str, Message], find: Callable[[str], Any]
) -> list[Tensor]:
    """Sends its ops to the thread's context. `find` gives the functions that it names."""
    made: dict[str, Outputs] = {f":{place}": {None: [x]} for place, x in enumerate(inputs)}
    node = Node(op, op, [Reference(name, None, None) for name in made], (), attrs, "", Origin(find))
    with listing_absent(op, [node]):
        Reader(Resources()).block(Scope("", None, made), Block(plan([node], [], [op]), []))
    return list(map(as_tensor, flattened(made[op])))
