"""The objects that a root leads to, and their values under the keys of a checkpoint."""

import weakref
from collections.abc import Mapping
from typing import Any

from keenflow.core.convert import to_tensor
from keenflow.core.device_tensors import outside_scopes
from keenflow.core.trackable import CHECKPOINT, SAVED_MODEL, Trackable
from keenflow.formats.bundle.writer import BeforeCommit, write_bundle
from keenflow.formats.object_graphs import (
    ATTRIBUTES,
    Attribute,
    SavedNode,
    escape,
    object_graph_tensor,
)
from keenflow.ops.variable import Variable
from keenflow.saving.containers import FUNCTIONS, as_child, wrap

# By an owner's id and a name: that owner, which keeps the id taken, and its function.
KnownFunctions = dict[tuple[int, str], tuple[Any, Any]]


def children_of(
    owner: Any, save_type: str = CHECKPOINT, known: KnownFunctions | None = None
) -> dict[str, Any]:
    """With `known`, a property that makes a new function each time gives its first one again."""
    if not isinstance(owner, Trackable):
        return {}
    # Libraries' overrides expect a cache when a model is saved.
    extras: dict[str, Any] = {"cache": {}} if save_type == SAVED_MODEL else {}
    found = _nodes(owner._trackable_children(save_type, **extras), save_type)
    for name, child in found.items():
        if known is not None and isinstance(child, FUNCTIONS):
            found[name] = known.setdefault((id(owner), name), (owner, child))[1]
    return found


def _nodes(listed: Mapping[str, Any], save_type: str) -> dict[str, Any]:
    """An override may return plain containers, and values that are not tracked at all."""
    found = {name: as_child(wrap(value), save_type) for name, value in listed.items()}
    return {name: child for name, child in found.items() if child is not None}


class TrackableView:
    """The objects that a root leads to. A subclass may choose others, in `children`."""

    def __init__(self, root: Any) -> None:
        self._root = root if type(root) is weakref.ref else weakref.ref(root)

    @property
    def root(self) -> Any:
        return self._root()

    @classmethod
    def children(cls, obj: Any, save_type: str = CHECKPOINT, **kwargs: Any) -> dict[str, Any]:
        if not isinstance(obj, Trackable):
            return {}
        return _nodes(obj._trackable_children(save_type, **kwargs), save_type)

    def descendants(self) -> list[Any]:
        """The root, and then the others, breadth first."""
        found = [self.root]
        seen = {id(found[0])}
        for owner in found:
            new = {id(x): x for x in self.children(owner).values() if id(x) not in seen}
            seen.update(new)
            found.extend(new.values())
        return found


class ObjectGraph:
    """Breadth first, so that each object's path is a shortest one. `attached` join the root."""

    def __init__(
        self,
        root: Any,
        attached: Mapping[str, Any],
        save_type: str = CHECKPOINT,
        known: KnownFunctions | None = None,
    ) -> None:
        self.objects: list[Any] = []
        self.paths: list[str] = []
        self.children: list[dict[str, int]] = []
        self._places: dict[int, int] = {}
        self.add(root, "")
        for place, owner in enumerate(self.objects):
            found = children_of(owner, save_type, known) | dict({} if place else attached)
            for name, child in found.items():
                self.attach(place, name, child)

    def add(self, member: Any, path: str) -> int:
        """The place of an object, which is added if it is new."""
        place = self._places.setdefault(id(member), len(self.objects))
        if place == len(self.objects):
            self.objects.append(member)
            self.paths.append(path)
            self.children.append({})
        return place

    def attach(self, parent: int, name: str, child: Any) -> int:
        path = f"{self.paths[parent]}/{escape(name)}" if parent else escape(name)
        place = self.children[parent][name] = self.add(child, path)
        return place

    def key(self, place: int, name: str) -> str:
        """Where a checkpoint has the value `name` of an object."""
        legacy = self.objects[place]._LEGACY_SAVEABLE_NAME
        return self.paths[place] + ATTRIBUTES + escape(legacy + name)

    def write(self, prefix: str, before_commit: BeforeCommit = None) -> None:
        """Every value is read before any is written. A read is a snapshot, and costs no copy."""
        nodes, tensors = [], []
        with outside_scopes():
            for place, owner in enumerate(self.objects):
                values = owner._serialize_to_tensors() if isinstance(owner, Trackable) else {}
                for name, value in values.items():
                    tensor: Any = to_tensor(value)
                    tensors.append((self.key(place, name), tensor._value, tensor._dtype))
                nodes.append(SavedNode(self.children[place], self._attributes(place, [*values])))
        write_bundle(prefix, [*tensors, object_graph_tensor(nodes)], before_commit)

    def _attributes(self, place: int, names: list[str]) -> list[Attribute]:
        owner = self.objects[place]
        if names and owner._LEGACY_SAVEABLE_NAME:
            return [Attribute(owner._LEGACY_SAVEABLE_NAME, self.key(place, ""))]
        full_name = owner._name if isinstance(owner, Variable) else ""
        return [Attribute(escape(name), self.key(place, name), full_name) for name in names]
