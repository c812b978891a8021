"""What can be checked of a FunctionDef without its ops: its signature, names and order."""

import functools
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from keenflow.core import errors
from keenflow.core.errors import invalid
from keenflow.core.schema import Arg
from keenflow.formats import messages
from keenflow.formats.dataflow import Step, plan
from keenflow.formats.messages import Message
from keenflow.formats.nodes import (
    GRADIENT_NOTE,
    Node,
    Reference,
    function_reference,
    reached,
    read_node,
    sort_nodes,
)
from keenflow.formats.tensors import read_dtype


class Outline:
    """`nodes` has each node after those that it names as an input or a control input.

    With `pruned`, it lacks those that no output and no control output depends on.
    """

    def __init__(self, proto: Message, pruned: bool = False) -> None:
        signature = proto.signature
        self.proto = proto
        self.name: str = signature.name
        if not self.name:
            raise invalid("The FunctionDef has no name")
        try:
            if signature.attr:
                raise _unbuilt(f"The function's own attribute {signature.attr[0].name!r}")
            self.inputs = list(map(_read_arg, signature.input_arg))
            self.outputs = list(map(_read_arg, signature.output_arg))
            self.nodes = self._sorted_nodes()
            self.results = self._results()
            if pruned:
                self.nodes = self._needed()
        except errors.OpError as error:
            raise within(error, self.name) from None

    @functools.cached_property
    def steps(self) -> list[Step]:
        return plan(self.nodes, self.results, self.proto.control_ret.values())

    def _sorted_nodes(self) -> list[Node]:
        nodes = [read_node(proto, function_reference) for proto in self.proto.node_def]
        names = [x.name for x in self.inputs] + [node.name for node in nodes]
        _refuse_repeats(names, "arguments or nodes")
        self._names = set(names)
        for node in nodes:
            self._refuse_absent(node.sources, f"The node {node.name!r}")
        # A custom gradient may read any tensor that was made before it in Python.
        return sort_nodes(sorted(nodes, key=_has_custom_gradient))

    def _needed(self) -> list[Node]:
        """Functions from before control outputs existed run all their nodes for their effects."""
        controls = self.proto.control_ret.values()
        is_old = self.proto.signature.is_stateful and not controls
        if is_old or any(map(_has_custom_gradient, self.nodes)):
            return self.nodes
        by_name = {node.name: node for node in self.nodes}
        needed = reached([*[x.source for x in self.results], *controls], by_name.get)
        return [node for node in self.nodes if node.name in needed]

    def _results(self) -> list[Reference]:
        _refuse_repeats([arg.name for arg in self.outputs], "outputs")
        self._refuse_absent(self.proto.control_ret.values(), "A control output")
        results = []
        for arg in self.outputs:
            if arg.name not in self.proto.ret:
                raise invalid(f"The output {arg.name!r} has no value")
            results.append(function_reference(self.proto.ret[arg.name]))
            self._refuse_absent([results[-1].source], f"The output {arg.name!r}")
        return results

    def _refuse_absent(self, names: Iterable[str], user: str) -> None:
        for name in names:
            if name not in self._names:
                raise invalid(f"{user} refers to {name!r}, which is no node and no argument")


def _has_custom_gradient(node: Node) -> bool:
    return node.op == "IdentityN" and GRADIENT_NOTE in node.attr


def canonical(proto: Message) -> bytes:
    """Bytes that are equal for FunctionDefs that differ only in the order of unordered parts."""
    copy = messages.FunctionDef()
    copy.CopyFrom(proto)
    copy.node_def.sort(key=lambda node: node.name)
    copy.signature.control_output.sort()
    for node in copy.node_def:
        node.input.sort(key=lambda text: text if text[:1] == "^" else "")
    return messages.serialize(copy)


def within(error: errors.OpError, function: str, node: Any = None) -> errors.OpError:
    """The error, with the place that it is about. A graph is a function with no name."""
    where = f"the function {function!r}" if function else "the graph"
    place = "" if node is None else f", at the node {node.name!r} ({node.op})"
    return type(error)(None, None, f"In {where}{place}: {error.message}")


def public_attrs(attrs: Mapping[str, Message]) -> list[str]:
    """Those whose names start with an underscore are notes for TensorFlow's optimisers."""
    return sorted(name for name in attrs if not name.startswith("_"))


def _read_arg(arg: Message) -> Arg:
    if arg.type_attr or arg.number_attr or arg.type_list_attr or arg.is_ref:
        raise _unbuilt(f"The argument {arg.name!r}, which is not one tensor of a fixed dtype,")
    return Arg(arg.name, read_dtype(arg.type), None)


def _refuse_repeats(names: Iterable[str], what: str) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise invalid(f"{count} {what} are named {name!r}")


def _unbuilt(what: str) -> errors.OpError:
    return errors.UnimplementedError(None, None, f"{what} is not built")
