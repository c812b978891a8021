"""Eager tensors that are not ready on CPU:0: pending, on another device, or on a custom one."""

from typing import TYPE_CHECKING, Any, NamedTuple

from keenflow.core import dtypes
from keenflow.core.device_spec import ANYWHERE, HOST_NAME
from keenflow.core.dtypes import DType
from keenflow.core.executors import Task
from keenflow.core.shapes import Shape
from keenflow.core.state import local
from keenflow.core.tensor import Array, EagerTensor, wrap

if TYPE_CHECKING:
    from keenflow.core.custom_devices import CustomDevice
    from keenflow.core.devices import Device


class Pending(NamedTuple):
    """In place of a buffer: an output of an op that is still in a queue."""

    task: Task
    place: int


class DeviceTensor(EagerTensor):
    """A buffer of a physical device. Asking for its shape or its elements waits for it."""

    __slots__ = ("_device", "_held", "_stored")

    _held: Shape

    def __init__(self, device: "Device", buffer: Any, dtype: DType, held: Shape = None) -> None:
        self._device = device
        self._stored = buffer
        self._dtype = dtype
        self._held = held
        self._node = None

    @property
    def _buffer(self) -> Any:
        buffer = self._stored
        if type(buffer) is Pending:
            buffer = self._stored = buffer.task.result(buffer.place)
        return buffer

    @property
    def _value(self) -> Array:  # type: ignore[override]
        return self._device.to_host(self._buffer)

    @property
    def _shape(self) -> tuple[int, ...]:
        return () if self._dtype is dtypes.resource else self._device.shape(self._buffer)

    def _alias(self, node: Any) -> "DeviceTensor":
        alias = DeviceTensor(self._device, self._stored, self._dtype, self._held)
        alias._node = node
        return alias

    @property
    def device(self) -> str:
        return self._device.name


class CustomTensor(EagerTensor):
    """A payload of a custom device. Like a traced tensor, it may not know all of its shape."""

    __slots__ = ("_device", "_held", "_payload")

    _held: Shape

    def __init__(
        self, device: "CustomDevice", payload: Any, dtype: DType, held: Shape = None
    ) -> None:
        self._device = device
        self._payload = payload
        self._dtype = dtype
        self._held = held
        self._node = None

    @property
    def _value(self) -> Array:  # type: ignore[override]
        value: Array = self._device._copy_off(self, HOST_NAME)._value
        return value

    @property
    def _shape(self) -> Any:
        shape = self._device.shape(self._payload)
        return None if shape is None else tuple(shape)

    @property
    def _known(self) -> None:  # type: ignore[override]
        return None

    def _alias(self, node: Any) -> "CustomTensor":
        alias = CustomTensor(self._device, self._payload, self._dtype, self._held)
        alias._node = node
        return alias

    @property
    def device(self) -> str:
        return self._device.name

    def _summary(self) -> str:
        with outside_scopes():
            return self._device.summary(self)

    def __repr__(self) -> str:
        return f"<tf.Tensor: shape={self.shape}, dtype={self._dtype.name}, value={self._summary()}>"

    def __str__(self) -> str:
        return f"tf.Tensor({self._summary()}, shape={self.shape}, dtype={self._dtype.name})"

    def __format__(self, spec: str) -> str:
        return super().__format__(spec) if spec else self._summary()


def on_device(device: "Device", buffer: Any, dtype: DType) -> EagerTensor:
    """The tensor for a buffer that is ready."""
    if device.name == HOST_NAME:
        return wrap(buffer, dtype)
    return DeviceTensor(device, buffer, dtype)


class outside_scopes:
    """What a custom device's hooks run in. It is `state.changed`, written out for speed."""

    __slots__ = ("_previous", "_state")

    def __enter__(self) -> None:
        state = self._state = local.state
        self._previous = state.context, state.watcher, state.device, state.on_host
        state.context, state.watcher, state.device, state.on_host = None, None, ANYWHERE, True
        state.refresh()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        state = self._state
        state.context, state.watcher, state.device, state.on_host = self._previous
        if state.on_host:
            state.refresh()
        else:
            state.plain = False
