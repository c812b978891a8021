"""The interface of a custom device, which takes over ops and hands them on to other devices."""

import abc
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from keenflow.core import errors
from keenflow.core.device_spec import HOST_NAME
from keenflow.core.device_tensors import CustomTensor, outside_scopes
from keenflow.core.dtypes import DType
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Tensor

if TYPE_CHECKING:
    from keenflow.core.placement import OpCall


class CustomDevice(abc.ABC):
    """Subclass it, and give an instance to `Context.register_custom_device`, which sets `name`.

    A tensor on the device is a `payload`, any Python object, put into `wrap`. The hooks run
    outside the caller's device scope and unseen by its tapes.
    """

    name = ""

    @abc.abstractmethod
    def execute(self, call: "OpCall") -> Sequence[Tensor]:
        """Runs an op or a function, and returns its flat outputs, on any device."""

    @abc.abstractmethod
    def copy_on(self, tensor: Tensor) -> Tensor:
        """A tensor on this device, made from one that is elsewhere."""

    @abc.abstractmethod
    def copy_off(self, tensor: Tensor, device: str) -> Tensor:
        """One of this device's tensors, for use on `device`. The runtime moves it on if need be."""

    @abc.abstractmethod
    def shape(self, payload: Any) -> Shape:
        """A tuple, with None for a size that is not known; or None if the rank is not."""

    def summary(self, tensor: Tensor) -> str:
        """The text that stands for the elements when the tensor is printed."""
        return format(self.copy_off(tensor, HOST_NAME))

    def pack(self, tensors: Sequence[Tensor]) -> Tensor:
        """One tensor on this device, made of several."""
        raise errors.UnimplementedError(None, None, f"The device {self.name} cannot pack tensors")

    def pins(self, call: "OpCall") -> bool:
        """Whether an op that asks for no device, and has an input on this one, comes here."""
        return True

    def close(self) -> None:  # noqa: B027
        """Called once: when its registration fails, or when its context is closed or dropped."""

    def wrap(self, payload: Any, dtype: DType) -> Tensor:
        """A tensor on this device."""
        return CustomTensor(self, payload, dtype)

    def holds(self, tensor: Any) -> bool:
        """Whether `tensor` is on this device."""
        return type(tensor) is CustomTensor and tensor._device is self

    def unwrap(self, tensor: Any) -> Any:
        """The payload of a tensor on this device."""
        if type(tensor) is not CustomTensor or tensor._device is not self:
            raise errors.invalid(f"The tensor is on {tensor.device}, not on {self.name}")
        return tensor._payload

    def _copy_off(self, tensor: Tensor, device: str) -> Any:
        with outside_scopes():
            copy = self.copy_off(tensor, device)
        if not isinstance(copy, Tensor) or self.holds(copy):
            raise errors.InternalError(
                None, None, f"copy_off of {self.name} must return a tensor on another device"
            )
        return copy
