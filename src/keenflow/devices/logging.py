"""A custom device that reports each op, then runs it on another device."""

from collections.abc import Callable, Sequence
from typing import Any

from keenflow import runtime

__all__ = ["LoggingDevice"]


class LoggingDevice(runtime.CustomDevice):
    """Calls `log` with a line for each op or function. Its payloads are tensors on `inner`."""

    def __init__(self, inner: str = "CPU:0", log: Callable[[str], object] = print) -> None:
        self._inner = inner
        self._log = log

    def execute(self, call: runtime.OpCall) -> Sequence[Any]:
        inputs = [self.unwrap(x) if self.holds(x) else x for x in call.inputs]
        self._log(f"{call.name}({', '.join(f'{x.dtype.name}{x.shape}' for x in inputs)})")
        outputs = call.replay(self._inner, inputs)
        # A function's own ops may have asked for this device.
        return [y if self.holds(y) else self.wrap(y, y.dtype) for y in outputs]

    def copy_on(self, tensor: Any) -> Any:
        return self.wrap(runtime.current_context().copy(tensor, self._inner), tensor.dtype)

    def copy_off(self, tensor: Any, device: str) -> Any:
        return self.unwrap(tensor)

    def shape(self, payload: Any) -> tuple[int | None, ...] | None:
        return None if payload.shape.rank is None else tuple(payload.shape.as_list())
