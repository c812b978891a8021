"""How a variable's value goes to a checkpoint and back."""

from collections.abc import Mapping, Sequence
from typing import Any

from keenflow.core import dispatch
from keenflow.core.tensor import Tensor
from keenflow.core.trackable import Trackable
from keenflow.ops import resource

VALUE = "VARIABLE_VALUE"


class SavedValue(Trackable):
    """On a parallel device a variable has a value for each component, and saves them all."""

    _handle: Any
    _read_attrs: dict[str, Any]

    def _saved_names(self) -> Sequence[str]:
        device = self._parallel_device()
        count = 1 if device is None else len(device.components)
        return [VALUE, *[f"parallel_component_{place}" for place in range(1, count)]]

    def _serialize_to_tensors(self) -> dict[str, Any]:
        value, device = self._saved_value(), self._parallel_device()
        parts = [value] if device is None else device.unpack(value)
        return dict(zip(self._saved_names(), parts, strict=True))

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Tensor]) -> None:
        """A component that has no value of its own gets the first one's."""
        value, device = restored_tensors[VALUE], self._parallel_device()
        if device is not None:
            value = device.pack([restored_tensors.get(x, value) for x in self._saved_names()])
        self._restore_value(value)

    def _saved_value(self) -> Tensor:
        return dispatch.execute(resource.ReadVariableOp, (self._handle,), self._read_attrs)[0]

    def _restore_value(self, value: Tensor) -> None:
        resource.AssignVariableOp(self._handle, value)

    def _parallel_device(self) -> Any:
        device = getattr(self._handle, "_device", None)
        return device if hasattr(device, "unpack") else None
