"""Objects that checkpoints and SavedModels hold. The hooks have TensorFlow's names, since
libraries override them.

An object has named children, and may have tensors of its own. State is made on first use, so a
subclass need not call `__init__`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from keenflow.core.tensor import Tensor

CHECKPOINT, SAVED_MODEL = "checkpoint", "savedmodel"
# The attributes in which an object keeps its part in all this.
BOOKKEEPING = frozenset({"_self_dependencies", "_self_deferred"})


class _Deferred(dict[str, list[Any]]):
    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of an object does not wait for the original's checkpoint."""
        return _Deferred, ()


class Trackable:
    """An object whose children are added by `_track_trackable`."""

    # If set, its tensors are one attribute of this name in a checkpoint, and their keys start so.
    _LEGACY_SAVEABLE_NAME = ""
    # The number of the restore that gave it its values. An earlier one does not overwrite them.
    _self_update_uid = 0

    def _maybe_initialize_trackable(self) -> None:
        """For libraries, which call it."""

    @property
    def _deferred_dependencies(self) -> dict[str, list[Any]]:
        """By the name of a child that is still to come, the places in checkpoints that await it."""
        deferred: _Deferred = vars(self).setdefault("_self_deferred", _Deferred())
        return deferred

    def _track_trackable(self, trackable: Any, name: str, overwrite: bool = False) -> Any:
        if not isinstance(trackable, Trackable):
            raise TypeError(f"Only a Trackable can be tracked, not a {type(trackable).__name__}.")
        children = vars(self).setdefault("_self_dependencies", {})
        if name not in children:
            self._handle_deferred_dependencies(name, trackable)
        elif children[name] is not trackable and not overwrite:
            raise ValueError(f"Another object is already tracked as {name!r}.")
        children[name] = trackable
        return trackable

    def _delete_tracking(self, name: str) -> None:
        vars(self).get("_self_dependencies", {}).pop(name, None)

    def _handle_deferred_dependencies(self, name: str, trackable: "Trackable") -> None:
        for position in reversed(vars(self).get("_self_deferred", {}).pop(name, ())):
            position.restore(trackable)

    def _lookup_dependency(
        self, name: str, cached_dependencies: Mapping[str, Any] | None = None
    ) -> Any:
        children = (
            self._trackable_children() if cached_dependencies is None else cached_dependencies
        )
        return children.get(name)

    def _trackable_children(self, save_type: str = CHECKPOINT, **kwargs: Any) -> dict[str, Any]:
        """For a SavedModel, functions are children too."""
        return dict(vars(self).get("_self_dependencies", {}))

    def _serialize_to_tensors(self) -> dict[str, Any]:
        """Its own values, by name."""
        return {}

    def _saved_names(self) -> Sequence[str]:
        """The keys of `_serialize_to_tensors`, which an object may know without its values."""
        return list(self._serialize_to_tensors())

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Tensor]) -> Any:
        raise NotImplementedError(f"A {type(self).__name__} does not say how it is restored.")


class TrackableResource(Trackable):
    """The owner of a resource other than a variable, such as a table.

    A SavedModel holds its three hooks as functions, so they must do their work with ops alone.
    """

    def __init__(self, device: str = "") -> None:
        if device:
            raise NotImplementedError("A TrackableResource has no `device`. Use a device scope.")

    def _create_resource(self) -> Tensor:
        """The handle of a new resource."""
        raise NotImplementedError(f"A {type(self).__name__} does not say how it is created.")

    def _initialize(self) -> Any:
        """Fills the resource behind `resource_handle`."""

    def _destroy_resource(self) -> Any:
        """Frees it, if dropping the handle does not."""

    @property
    def resource_handle(self) -> Tensor:
        if vars(self).get("_resource_handle") is None:
            self._resource_handle: Tensor = self._create_resource()
        return self._resource_handle
