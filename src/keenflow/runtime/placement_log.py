"""Logs the device of every eager op and function call."""

import sys

from keenflow.core import state
from keenflow.core.contexts import Context
from keenflow.core.devices import Kernel
from keenflow.core.locks import new_lock

_switching = new_lock()


class PlacementLog:
    """Of one context's ops, or of all."""

    def __init__(self, context: Context | None = None) -> None:
        self._context = context

    def start(self) -> None:
        with _switching:
            if self not in state.observers:
                state.add_observer(self)

    def stop(self) -> None:
        with _switching:
            if self in state.observers:
                state.remove_observer(self)

    def ran(self, kernel: Kernel, started_ns: int, ended_ns: int) -> None:
        if self._context in (None, kernel.context):
            # One write, so that the lines of several threads do not mix.
            sys.stderr.write(f"Executing op {kernel.name} in device {kernel.device.name}\n")


_LOG = PlacementLog()


def get_log_device_placement() -> bool:
    """Whether ops are logged with their devices."""
    return _LOG in state.observers


def set_log_device_placement(enabled: bool) -> None:
    """Turns on or off a line on standard error for each op that any thread runs."""
    (_LOG.start if enabled else _LOG.stop)()
