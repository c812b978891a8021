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
from keenflow.formats.reading import CALL_ATTRS, CALL_OPS
from keenflow.formats.reading.sites import Outputs, as_tensor, attr_of, check_dtypes, flattened


def run_node(
    op: str, inputs: Sequence[Tensor], attrs: Mapping[str, Message], find: Callable[[str], Any]
) -> list[Tensor]:
    """Sends its ops to the thread's context. `find` gives a function of that context, or None."""
    if op in CALL_OPS and "f" in attrs and attrs.keys() <= set(CALL_ATTRS):
        named = attrs["f"].func
        if not named.attr and (function := find(named.name)):
            return _call(function, inputs, attrs)

    def callee(name: str) -> Any:
        found = find(name)
        return found and found._callee

    made: dict[str, Outputs] = {f":{place}": {None: [x]} for place, x in enumerate(inputs)}
    node = Node(
        op, op, [Reference(name, None, None) for name in made], (), attrs, "", Origin(callee)
    )
    with listing_absent(op, [node]):
        Reader(Resources()).block(Scope("", None, made), Block(plan([node], [], [op]), []))
    return list(map(as_tensor, flattened(made[op])))


def _call(function: Any, inputs: Sequence[Tensor], attrs: Mapping[str, Message]) -> list[Tensor]:
    """As one call, which is compiled, queued and placed as a whole, and not read anew each time."""
    check_dtypes("The inputs", inputs, attr_of(attrs, "Tin", "list(type)"))
    stated = attr_of(attrs, "Tout", "list(type)")
    outputs: list[Tensor] = function(*inputs)
    check_dtypes("The outputs", outputs, stated)
    return outputs
