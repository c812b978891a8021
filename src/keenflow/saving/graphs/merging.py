"""Adds the nodes of a GraphDef to a graph, under other names and with other inputs."""

import bisect
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from keenflow.core.errors import invalid
from keenflow.formats import messages
from keenflow.formats.graph_writer import PRODUCER
from keenflow.formats.messages import Message
from keenflow.formats.nodes import FLAT, Node, Reference, graph_reference, read_node, sort_nodes
from keenflow.formats.origins import ModelOrigin
from keenflow.saving.graphs import op_defs
from keenflow.saving.graphs.drafts import NODE_NAME, type_name
from keenflow.saving.graphs.typed_graph import TypedGraph

# In place of an output's index, it means the node as a control input.
CONTROL = -1
COLOCATED, LOCATION = "_class", b"loc:@"


@dataclass
class MergeOptions:
    """`mapped` has tensors of the graph, by the name and index of those that they replace."""

    prefix: str = ""
    default_device: str = ""
    uniquify_names: bool = False
    uniquify_prefix: bool = False
    checks_colocation: bool = True
    mapped: dict[tuple[str, int], Reference] = field(default_factory=dict)
    after: list[str] = field(default_factory=list)
    outputs: list[tuple[str, int]] = field(default_factory=list)
    operations: list[str] = field(default_factory=list)


class Merged(NamedTuple):
    """What the options asked for, and the keys of `mapped` that the GraphDef does not know."""

    outputs: list[Reference]
    operations: list[str]
    unused: list[tuple[str, int]]


def merge(
    graph: TypedGraph, graph_def: Message, options: MergeOptions, origin: ModelOrigin
) -> Merged:
    """If it raises, the graph is as it was."""
    versions = graph_def.versions
    if versions.min_consumer > PRODUCER or PRODUCER in versions.bad_consumers:
        raise invalid(f"The GraphDef cannot be read by version {PRODUCER} of the format")
    with graph.lock:
        nodes = _read(graph_def, options, origin)
        # The types of the nodes under their own names, with nothing of the graph at risk.
        own = TypedGraph()
        own.library.functions = graph.library.functions | {
            x.signature.name: x for x in graph_def.library.function
        }
        own.add_nodes(nodes)
        names = _new_names(graph, own.names, options)
        merged = _results(own, names, options)
        _check_edges(graph, own, options.mapped)
        moved = [_moved(node, names, options) for node in nodes]
        graph.add_origin(origin)
        graph.add_nodes(moved)
        return merged


def _read(graph_def: Message, options: MergeOptions, origin: ModelOrigin) -> list[Node]:
    nodes: dict[str, Node] = {}
    for proto in graph_def.node:
        if proto.name in nodes:
            raise invalid(f"Node {proto.name!r} is not unique")
        if not (proto.op and NODE_NAME.fullmatch(proto.name.removeprefix("_"))):
            raise invalid(f"The node {proto.name!r:.200} has no op, or no valid name")
        nodes[proto.name] = read_node(proto, graph_reference, origin)
    for node in nodes.values():
        needed = [(x.source, x.member) for x in node.inputs] + [(x, CONTROL) for x in node.after]
        for key in needed:
            if key[0] not in nodes and key not in options.mapped:
                raise invalid(f"The node {node.name!r} needs {key[0]!r}, which is no node")
        for other in _colocated(node) if options.checks_colocation else ():
            if other not in nodes:
                raise invalid(f"The node {node.name!r} is to be with {other!r}, which is no node")
    return sort_nodes(list(nodes.values()))


def _colocated(node: Node) -> list[str]:
    groups = node.attr[COLOCATED].list.s if COLOCATED in node.attr else ()
    return [x.removeprefix(LOCATION).decode() for x in groups if x.startswith(LOCATION)]


class Scopes:
    """The names, and all that comes before any slash in them. A set of those would be quadratic."""

    def __init__(self, names: Iterable[str]) -> None:
        self._sorted = sorted(f"{name}/" for name in names)

    def __contains__(self, name: object) -> bool:
        place = bisect.bisect_left(self._sorted, start := f"{name}/")
        return place < len(self._sorted) and self._sorted[place].startswith(start)


def unused_name(name: str, *taken: Container[str]) -> str:
    numbered = (f"{name}_{number}" if number else name for number in count())
    return next(x for x in numbered if not any(x in names for names in taken))


def _new_names(graph: TypedGraph, names: list[str], options: MergeOptions) -> dict[str, str]:
    prefix, taken = options.prefix.removesuffix("/"), Scopes(graph.names)
    if prefix:
        if not NODE_NAME.fullmatch(prefix):
            raise invalid(f"The prefix {prefix!r} would give nodes names that are not valid")
        prefix = unused_name(prefix, taken) if options.uniquify_prefix else prefix
    found = {name: f"{prefix}/{name}" if prefix else name for name in names}
    if options.uniquify_names and not prefix:
        own, new = Scopes(names), set[str]()
        for name in filter(taken.__contains__, names):
            found[name] = unused_name(name, taken, own, new)
            new.add(found[name])
    for name in found.values():
        if name in graph._nodes:
            raise invalid(f"The graph has a node named {name!r} already")
    return found


def _results(own: TypedGraph, names: Mapping[str, str], options: MergeOptions) -> Merged:
    def exists(name: str, index: int) -> bool:
        return name in names and CONTROL <= index < len(own.outputs(name))

    for key in [*options.outputs, *[(name, CONTROL) for name in options.operations]]:
        if not (exists(*key) or (key in options.mapped and key[0] not in options.operations)):
            raise invalid(f"The GraphDef has no {key[0]}:{key[1]} to return")
    nodes = [own._nodes[name] for name in names]
    used = {(x.source, x.member) for node in nodes for x in node.inputs}
    used |= {(name, CONTROL) for node in nodes for name in node.after}
    return Merged(
        [options.mapped.get(x) or Reference(names[x[0]], FLAT, x[1]) for x in options.outputs],
        [names[name] for name in options.operations],
        [key for key in sorted(options.mapped) if key not in used and not exists(*key)],
    )


def _check_edges(
    graph: TypedGraph, own: TypedGraph, mapped: Mapping[tuple[str, int], Reference]
) -> None:
    """A node whose op is absent passes, since it fails only a run that needs it."""
    for (name, index), tensor in mapped.items():
        if (index == CONTROL) != (tensor.member == CONTROL):
            raise invalid(f"{name}:{index} maps a control input to a tensor, or the reverse")
    for name in own.names:
        node = own._nodes[name]
        if own.op_def(node.op) is None:
            continue
        ports = own.inputs(name)
        if len(ports) != len(node.inputs):
            raise invalid(f"The node {name!r} takes {len(ports)} inputs, not {len(node.inputs)}")
        for port, x in zip(ports, node.inputs, strict=True):
            index = x.member or 0
            if replaced := mapped.get((x.source, index)):
                given = graph.output_type(replaced)
                if op_defs.plain_type(given) != op_defs.plain_type(port.type):
                    wanted = type_name(port.type)
                    raise invalid(f"The node {name!r} needs {wanted}, not {type_name(given)}")
            elif own.op_def(own._nodes[x.source].op) and index >= len(own.outputs(x.source)):
                raise invalid(f"The node {name!r} needs {x.source}:{index}, which there is not")


def _moved(node: Node, names: Mapping[str, str], options: MergeOptions) -> Node:
    def find(name: str, index: int) -> Reference:
        return options.mapped.get((name, index)) or Reference(names[name], FLAT, index)

    inputs = [find(x.source, x.member or 0) for x in node.inputs]
    after = [find(name, CONTROL).source for name in node.after]
    keys = [(x.source, x.member) for x in node.inputs] + [(x, CONTROL) for x in node.after]
    # Any other node follows one that has got these control inputs.
    if all(key in options.mapped for key in keys):
        after += options.after
    return node._replace(
        name=names[node.name],
        inputs=inputs,
        after=list(dict.fromkeys(after)),
        attr=_renamed_attrs(node, lambda name: names.get(name, name)),
        device=node.device or options.default_device,
    )


def _renamed_attrs(node: Node, rename: Callable[[str], str]) -> Mapping[str, Message]:
    if not (others := _colocated(node)):
        return node.attr
    groups = [LOCATION + rename(name).encode() for name in others]
    return {**node.attr, COLOCATED: messages.AttrValue(list={"s": groups})}
