"""Logs the device of every eager op and function call."""

import sys
import threading

from keenflow.core import state
from keenflow.core.devices import Kernel


class _Log:
    def ran(self, kernel: Kernel, started_ns: int, ended_ns: int) -> None:
        # One write, so that the lines of several threads do not mix.
        sys.stderr.write(f"Executing op {kernel.name} in device {kernel.device.name}\n")


_LOG = _Log()
_switching = threading.Lock()


def get_log_device_placement() -> bool:
    """Whether ops are logged with their devices."""
    return _LOG in state.observers


def set_log_device_placement(enabled: bool) -> None:
    """Turns on or off a line on standard error for each op that any thread runs."""
    with _switching:
        if enabled and not get_log_device_placement():
            state.add_observer(_LOG)
        elif not enabled and get_log_device_placement():
            state.remove_observer(_LOG)
