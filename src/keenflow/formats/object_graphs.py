"""The graph of objects in a checkpoint, by which values find their variables again."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keenflow.core import dtypes, errors
from keenflow.core.dtypes import DType
from keenflow.core.tensor import Array
from keenflow.formats import files, messages
from keenflow.formats.bundle.reader import BundleReader
from keenflow.formats.model_messages import models

GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
ATTRIBUTES = "/.ATTRIBUTES/"


class Attribute(NamedTuple):
    name: str
    checkpoint_key: str
    full_name: str = ""


class SavedNode(NamedTuple):
    """Nodes refer to each other by place. `slots` are the state of an old Keras optimizer."""

    children: dict[str, int]
    attributes: Sequence[Attribute]
    slots: Sequence[int] = ()


def escape(name: str) -> str:
    """A name as a part of a key, whose parts are joined by slashes."""
    return name.replace(".", "..").replace("/", ".S")


def holding_values(nodes: Sequence[SavedNode]) -> set[int]:
    """The nodes that have a value or lead to one."""
    parents: list[list[int]] = [[] for _ in nodes]
    for place, node in enumerate(nodes):
        for child in node.children.values():
            parents[child].append(place)
    pending = [place for place, node in enumerate(nodes) if node.attributes or node.slots]
    found = set(pending)
    while pending:
        new = set(parents[pending.pop()]) - found
        found |= new
        pending += new
    return found


def read_object_graph(reader: BundleReader) -> list[SavedNode] | None:
    """None for a checkpoint of version 1, which has only the variables' names."""
    if GRAPH_KEY not in reader.tensors:
        return None
    try:
        proto = messages.parse(models.TrackableObjectGraph, reader.read(GRAPH_KEY).item())
    except (errors.InvalidArgumentError, TypeError, ValueError) as failure:
        raise files.damaged(reader.prefix, f"its object graph is malformed: {failure}") from None
    nodes = [
        SavedNode(
            {child.local_name: child.node_id for child in node.children},
            [Attribute(x.name, x.checkpoint_key, x.full_name) for x in node.attributes],
            [slot.slot_variable_node_id for slot in node.slot_variables],
        )
        for node in proto.nodes
    ]
    places = {0, *[place for node in nodes for place in node.children.values()]}
    if not places <= set(range(len(nodes))):
        raise files.damaged(reader.prefix, "its object graph refers to objects that it lacks")
    return nodes


def object_graph_tensor(nodes: Sequence[SavedNode]) -> tuple[str, Array, DType]:
    """As `write_bundle` takes it."""
    proto, valued = models.TrackableObjectGraph(), holding_values(nodes)
    for place, node in enumerate(nodes):
        proto.nodes.add(
            children=[{"local_name": name, "node_id": x} for name, x in node.children.items()],
            attributes=[attribute._asdict() for attribute in node.attributes],
            has_checkpoint_values={"value": place in valued},
        )
    return GRAPH_KEY, np.array(messages.serialize(proto), object), dtypes.string
