"""A graph of named nodes, of which only those that a fetch reaches are ever read."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from keenflow.core import dtypes
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Tensor
from keenflow.formats import linking, messages
from keenflow.formats.dataflow import SWITCHES, Block, plan
from keenflow.formats.function_reader import AbsentError, Reader, Scope
from keenflow.formats.messages import Message
from keenflow.formats.nodes import Node, Reference, graph_reference, reached, read_node, sort_nodes
from keenflow.formats.origins import ModelOrigin, Resources
from keenflow.formats.reading import Handler
from keenflow.formats.reading.sites import Outputs, as_tensor, attr_of

PLACEHOLDERS = frozenset({"Placeholder", "PlaceholderV2", "PlaceholderWithDefault"})
# Up to this version of the format, a placeholder's unknown shape was written as a scalar's.
_LAST_WITHOUT_SCALARS = 21


class Built(NamedTuple):
    """The origin of a node that Python made. `write` gives its attributes as messages."""

    handler: Handler
    write: Callable[[], Mapping[str, Message]]


class _Import(NamedTuple):
    origin: ModelOrigin
    prefix: str
    mapped: Mapping[Reference, Reference]

    def node(self, proto: Message) -> Node:
        node, prefix = read_node(proto, graph_reference, self.origin), self.prefix
        if not (prefix or self.mapped):
            return node
        inputs = [self.mapped.get(x) or x._replace(source=prefix + x.source) for x in node.inputs]
        moved = {old.source: new.source for old, new in self.mapped.items()}
        after = [moved.get(name, prefix + name) for name in node.after]
        return node._replace(name=prefix + node.name, inputs=inputs, after=after)


class NodeGraph:
    def __init__(self) -> None:
        self._entries: dict[str, Node | tuple[_Import, Message]] = {}
        self._origins: list[ModelOrigin] = []
        # Edges are indexed when they are asked for, since that reads every node.
        self._names: list[str] = []
        self._indexed = 0
        self._users: dict[Reference | str, dict[tuple[str, int], None]] = defaultdict(dict)
        self._last_used: dict[str, int] = defaultdict(int)

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __getitem__(self, name: str) -> Node:
        entry = self._entries.get(name)
        if entry is None:
            raise invalid(f"The graph refers to {name!r:.200}, but has no such node")
        if not isinstance(entry, Node):
            entry = self._entries[name] = entry[0].node(entry[1])
        return entry

    def add(self, node: Node) -> None:
        self._entries[node.name] = node
        self._names.append(node.name)

    def remove_last(self) -> None:
        """Takes back a node whose edges nobody has asked for."""
        del self._entries[self._names.pop()]

    def add_all(
        self,
        graph_def: Message,
        origin: ModelOrigin,
        prefix: str = "",
        mapped: Mapping[Reference, Reference] = {},
    ) -> None:
        """`mapped` has tensors of this graph to use in place of some of the GraphDef's."""
        imported, added = _Import(origin, prefix, mapped), {}
        for proto in graph_def.node:
            name = prefix + proto.name
            if name in added or name in self._entries:
                raise invalid(f"Node {name!r} is not unique")
            added[name] = imported, proto
        self._entries.update(added)
        self._names += added
        self._origins.append(origin)

    def users(self, used: Reference | str) -> list[tuple[str, int]]:
        """The nodes that take a tensor, or that run after a node, each with the input's place."""
        self._index()
        return list(self._users.get(used, ()))

    def last_used(self, name: str) -> int:
        """The place of the last of a node's outputs that another takes, or 0."""
        self._index()
        return self._last_used[name]

    def _index(self) -> None:
        """Indexing a node twice changes nothing, so threads may ask at once."""
        count = len(self._names)
        for name in self._names[self._indexed : count]:
            node = self[name]
            for place, source in [*enumerate(node.inputs), *enumerate(node.after)]:
                self._users[source][name, place] = None  # type: ignore[index]
            for x in node.inputs:
                self._last_used[x.source] = max(self._last_used[x.source], x.member or 0)
        self._indexed = count

    def needed(self, names: Sequence[str], is_given: Callable[[Reference], bool]) -> list[Node]:
        """The nodes that those depend on, sorted. What is given is spelled by `given_as`."""

        def find(name: str) -> Node | None:
            if name[:1] == ":":
                return None
            node = self[name]
            if node.op in PLACEHOLDERS and is_given(graph_reference(name)):
                return None
            inputs = [given_as(x) if is_given(x) else x for x in node.inputs]
            return node if inputs == node.inputs else node._replace(inputs=inputs)

        found = reached(names, find)
        # The order of the file is that in which a program made the nodes, reads before updates.
        return sort_nodes([found[name] for name in self._entries if name in found])

    def block(
        self, fetches: Sequence[Reference], targets: Sequence[str], given: Collection[Reference]
    ) -> tuple[list[Node], Block]:
        results = [given_as(x) if x in given else x for x in fetches]
        nodes = self.needed([*[x.source for x in results], *targets], given.__contains__)
        return nodes, Block(plan(nodes, results, targets), results)

    def read(
        self,
        feeds: Mapping[Reference, Tensor],
        fetches: Sequence[Reference],
        targets: Sequence[str],
        resources: Resources,
    ) -> list[Tensor]:
        """Sends the ops that the fetches and the targets need to the thread's context."""
        nodes, block = self.block(fetches, targets, feeds)
        made: dict[str, Outputs] = {given_as(x).source: {None: [y]} for x, y in feeds.items()}
        with listing_absent("The graph", nodes):
            return list(map(as_tensor, Reader(resources).block(Scope("", None, made), block)))

    def to_graph_def(self) -> Message:
        graph_def, names = messages.GraphDef(), set()
        graph_def.node.extend(node_def(self[name]) for name in self)
        for origin in self._origins:
            graph_def.versions.producer = max(graph_def.versions.producer, origin.producer)
            graph_def.library.registered_gradients.extend(origin.library.registered_gradients)
            for function in origin.library.function:
                if function.signature.name not in names:
                    names.add(function.signature.name)
                    graph_def.library.function.append(function)
        return graph_def


def attrs_of(node: Node) -> Mapping[str, Message]:
    return node.origin.write() if isinstance(node.origin, Built) else node.attr


def node_def(node: Node) -> Message:
    inputs = [f"{x.source}:{x.member}" if x.member else x.source for x in node.inputs]
    inputs += [f"^{name}" for name in node.after]
    attrs = dict(attrs_of(node))
    return messages.NodeDef(
        name=node.name, op=node.op, input=inputs, device=node.device, attr=attrs
    )


def stated_outputs(node: Node) -> list[tuple[DType, Shape]]:
    """The likeliest outputs of a node whose op is absent, or that is inside a loop."""
    names = [x for x in ("DstT", "out_type", "dtype", "T") if x in node.attr and node.attr[x].type]
    dtype = attr_of(node.attr, names[0], "type") if names else dtypes.float32
    found = [dtype] * (1 + (node.op in SWITCHES))
    for name in ("Tout", "output_types", "component_types", "dtypes"):
        found = attr_of(node.attr, name, "list(type)") if _lists_types(node, name) else found
    stated = attr_of(node.attr, "_output_shapes", "list(shape)", ())
    count = max(len(found), len(stated))
    return list(zip([*found, *[dtype] * count][:count], [*stated, *[None] * count], strict=False))


def _lists_types(node: Node, name: str) -> bool:
    return name in node.attr and bool(node.attr[name].list.type)


def given_as(tensor: Reference) -> Reference:
    """A fed tensor is like a function's argument, under a name that no node can have."""
    return Reference(f":{tensor.source}:{tensor.member}", None, None)


def placeholder_type(node: Node) -> tuple[DType, Shape]:
    shape = attr_of(node.attr, "shape", "shape", None)
    is_ambiguous = node.op == "Placeholder" and node.origin.producer <= _LAST_WITHOUT_SCALARS
    return attr_of(node.attr, "dtype", "type"), None if is_ambiguous and not shape else shape


def absent_ops(nodes: Sequence[Node], origin: Any = None) -> set[str]:
    """What the nodes, or the functions that they call, name and keenflow lacks.

    It refuses functions that call themselves or that are too large.
    """
    by_origin = defaultdict(list)
    for node in nodes:
        if not isinstance(node.origin, Built):
            by_origin[node.origin or origin].append(node)
    return {x for own, each in by_origin.items() for x in linking.link("", each, own.find)[1]}


@contextmanager
def listing_absent(user: str, nodes: Sequence[Node], origin: Any = None) -> Iterator[None]:
    """Only a node that is read needs its op, since a branch may be known not to be taken."""
    missing = absent_ops(nodes, origin)
    try:
        yield
    except AbsentError:
        raise linking.absent(user, missing) from None
