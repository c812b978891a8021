"""Matches a checkpoint's objects to a program's, edge by edge from the root.

An edge that the program lacks is left with its parent, as a `Position`, until a child of that name
is attached.
"""

import functools
import itertools
import logging
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from keenflow.core import errors, shapes
from keenflow.core.device_tensors import outside_scopes
from keenflow.core.tensor import Tensor, wrap
from keenflow.core.trackable import Trackable
from keenflow.formats.bundle.reader import BundleReader
from keenflow.formats.object_graphs import ATTRIBUTES, SavedNode, escape, holding_values
from keenflow.ops.variable import Variable, unwrapped
from keenflow.ops.variable_saving import VALUE
from keenflow.saving.object_graph import ObjectGraph, children_of

_NAMES_SHOWN = 10
_log = logging.getLogger("keenflow")
_numbers = itertools.count(1)

# An object, and for each of its values' names the key in the checkpoint.
_Match = tuple[Any, dict[str, str]]


class Position(NamedTuple):
    restoration: "Restoration"
    place: int

    def restore(self, trackable: Trackable) -> None:
        self.restoration.bind(self.place, unwrapped(trackable), {})


class Restoration:
    """One reading of a checkpoint. It lives while its status does, or an object awaits it."""

    def __init__(self, reader: BundleReader, nodes: Sequence[SavedNode]) -> None:
        self.reader = reader
        self.nodes = nodes
        self.number = next(_numbers)
        self.bound: dict[int, weakref.ref[Any]] = {}
        self.restored: list[weakref.ref[Any]] = []
        # The keys that no object has taken yet.
        self.unused = {
            x.checkpoint_key: at for at, node in enumerate(nodes) for x in node.attributes
        }
        self.warning = weakref.finalize(self, _warn_of_unused, reader.prefix, self.unused)
        self._valued = holding_values(nodes)

    def bind(self, start: int, root: Trackable, attached: Mapping[str, Any]) -> None:
        """If a value is missing, corrupt or does not fit, nothing changes."""
        found: dict[int, Any] = {}
        awaited, pending = [], [(start, root)]
        for place, owner in pending:
            if place in self.bound or place in found:
                self._note_split(
                    place, found[place] if place in found else self.bound[place](), owner
                )
                continue
            found[place] = owner
            children = children_of(owner) | dict(attached if place == start else {})
            for name, child in self.nodes[place].children.items():
                if name in children:
                    pending.append((child, children[name]))
                elif child in self._valued:
                    awaited.append((owner, name, child))
        with outside_scopes():
            matches = {place: self._match(place, owner) for place, owner in found.items()}
        self.assign([match for match in matches.values() if match[1]])
        self.bound |= {place: weakref.ref(owner) for place, owner in found.items()}
        is_alike = functools.cache(lambda earlier: earlier.nodes == self.nodes)
        for owner, name, child in awaited:
            positions = owner._deferred_dependencies.setdefault(name, [])
            # One with the same objects has nothing to add, and would keep its files open.
            positions[:] = [x for x in positions if x.place != child or not is_alike(x.restoration)]
            positions.append(Position(self, child))

    def assign(self, matches: Sequence[_Match]) -> None:
        due = [match for match in matches if match[0]._self_update_uid <= self.number]
        read = [{name: self._read(x, key) for name, key in keys.items()} for x, keys in due]
        with outside_scopes():
            for (owner, _), tensors in zip(due, read, strict=True):
                owner._restore_from_tensors(tensors)
                object.__setattr__(owner, "_self_update_uid", self.number)
        for owner, keys in matches:
            self.restored.append(weakref.ref(owner))
            for name, key in keys.items():
                self.unused.pop(
                    key.removesuffix(name) if owner._LEGACY_SAVEABLE_NAME else key, None
                )
                self.unused.pop(key, None)

    def _match(self, place: int, owner: Any) -> _Match:
        attributes = self.nodes[place].attributes
        if not attributes:
            return owner, {}
        if isinstance(owner, Variable):
            listed = {attribute.name: attribute.checkpoint_key for attribute in attributes}
            names = owner._saved_names() if VALUE in listed else ()
            return owner, {name: listed[name] for name in names if name in listed}
        stem = attributes[0].checkpoint_key.rpartition(ATTRIBUTES)[0] + ATTRIBUTES
        legacy = owner._LEGACY_SAVEABLE_NAME
        return owner, {name: stem + escape(legacy + name) for name in owner._saved_names()}

    def _read(self, owner: Any, key: str) -> Tensor:
        array, dtype = self.reader.read(key), self.reader.tensors[key].dtype
        if isinstance(owner, Variable):
            what = f"Cannot restore the variable {owner.name!r} from {key} in {self.reader.prefix}"
            if dtype is not owner.dtype:
                raise errors.invalid(f"{what}: it is {owner.dtype.name}, not {dtype.name}")
            if not shapes.compatible(owner._shape, array.shape):
                raise ValueError(
                    f"{what}: its shape {owner.shape} is incompatible with {array.shape}."
                )
        return wrap(array, dtype)

    def _note_split(self, place: int, first: Any, second: Any) -> None:
        if first is not second and first is not None and self.nodes[place].attributes:
            key = self.nodes[place].attributes[0].checkpoint_key
            _log.warning("Two objects stand where the checkpoint has one; only one gets %s", key)


def _warn_of_unused(prefix: str, unused: Mapping[str, int]) -> None:
    if unused:
        _log.warning(
            "Nothing took these values of %s: %s. `expect_partial()` on the status silences this.",
            prefix,
            _listing(unused),
        )


def _listing(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


def restore_by_name(reader: BundleReader, graph: ObjectGraph) -> Restoration:
    """For a checkpoint of version 1. Only the variables that exist now are restored."""
    restoration = Restoration(reader, ())
    restoration.warning.detach()
    variables = [x for x in graph.objects if isinstance(x, Variable) and x._name in reader.tensors]
    restoration.assign([(variable, {VALUE: variable._name}) for variable in variables])
    return restoration


class LoadStatus:
    """What `restore` returns. Each assertion is about this moment, and returns the status."""

    def __init__(
        self, restoration: Restoration | None, checkpoint: Any, skips_slots: bool = False
    ) -> None:
        self._restoration = restoration
        self._checkpoint = checkpoint
        self._skips_slots = skips_slots

    def assert_consumed(self) -> Self:
        """Every value has found an object, and every object a value."""
        restoration = self.assert_existing_objects_matched()._begun()
        slots = {x for node in restoration.nodes for x in node.slots if self._skips_slots}
        if unused := [key for key, place in restoration.unused.items() if place not in slots]:
            raise AssertionError(f"Unresolved objects in the checkpoint: {_listing(unused)}")
        return self

    def assert_existing_objects_matched(self) -> Self:
        """Every object that exists has found a value."""
        restoration, graph = self._begun(), self._checkpoint._object_graph()
        matched = {id(reference()) for reference in restoration.restored}
        if not restoration.nodes:
            matched.add(id(self._checkpoint._save_counter))
        with outside_scopes():
            pairs = zip(graph.objects, graph.paths, strict=True)
            missed = [path for x, path in pairs if id(x) not in matched and x._saved_names()]
        if missed:
            raise AssertionError(
                f"Found {len(missed)} Python objects that were not bound to checkpointed values: "
                + _listing(missed)
            )
        return self

    def assert_nontrivial_match(self) -> Self:
        """Something besides the root has matched."""
        restoration = self._begun()
        if len(restoration.bound) <= 1 and not restoration.restored:
            raise AssertionError("Nothing except the root object matched a checkpointed value.")
        return self

    def expect_partial(self) -> Self:
        """Silences the warning about values that nothing takes."""
        if self._restoration is not None:
            self._restoration.warning.detach()
        return self

    def run_restore_ops(self, session: None = None) -> None:
        """Values are restored at once, so nothing is left to run."""
        self._begun()

    def initialize_or_restore(self, session: None = None) -> None:
        """Variables have their values at once, so nothing is left to run."""

    def _begun(self) -> Restoration:
        if self._restoration is None:
            raise AssertionError("No checkpoint specified (save_path=None); nothing is restored.")
        return self._restoration
