"""Objects whose attributes are their children."""

import functools
from collections.abc import Callable
from typing import Any

from keenflow.core.trackable import CHECKPOINT, SAVED_MODEL, Trackable
from keenflow.saving.containers import FUNCTIONS, NoDependency, as_child, wrap


class AutoTrackable(Trackable):
    """Tracks the variables, trackable objects and containers that are assigned to it."""

    _self_setattr_tracking = True

    def __setattr__(self, name: str, value: Any) -> None:
        if self._self_setattr_tracking and vars(self).get(name, _ABSENT) is not value:
            value = sticky_attribute_assignment(self, name, value)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self._delete_tracking(name)
        super().__delattr__(name)

    def _no_dependency(self, value: Any) -> NoDependency:
        return NoDependency(value)

    def _trackable_children(self, save_type: str = CHECKPOINT, **kwargs: Any) -> dict[str, Any]:
        functions = self._function_attributes() if save_type == SAVED_MODEL else {}
        return super()._trackable_children(save_type, **kwargs) | functions

    def _function_attributes(self) -> dict[str, Any]:
        functions = {}
        for name in dir(self):
            try:
                value = getattr(self, name)
            except Exception:
                continue  # A property that cannot answer yet is no function.
            if isinstance(value, FUNCTIONS):
                functions[name] = value
        return functions


_ABSENT = object()


def sticky_attribute_assignment(trackable: Trackable, name: str, value: Any) -> Any:
    """Tracks a value that is about to be an attribute, and returns what is to be stored."""
    stored = wrap(value)
    child = None if type(value) is NoDependency else as_child(stored)
    if child is not None:
        trackable._track_trackable(child, name, overwrite=True)
    return stored


def no_automatic_dependency_tracking(method: Callable[..., Any]) -> Callable[..., Any]:
    """What the method assigns to its object's attributes is neither wrapped nor tracked."""

    @functools.wraps(method)
    def untracked(self: Any, *args: Any, **kwargs: Any) -> Any:
        previous = getattr(self, "_self_setattr_tracking", True)
        vars(self)["_self_setattr_tracking"] = False
        try:
            return method(self, *args, **kwargs)
        finally:
            vars(self)["_self_setattr_tracking"] = previous

    return untracked
