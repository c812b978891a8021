"""Reads the settings of a context from a ConfigProto."""

from typing import NamedTuple

from keenflow.core import errors
from keenflow.formats import messages

# These would change what a program does. The rest tune threads, memory and optimisers, or concern
# GPUs and sessions.
_UNBUILT = (
    "device_filters",
    "log_device_placement",
    "operation_timeout_in_ms",
    "cluster_def",
)


class Config(NamedTuple):
    cpu_count: int
    soft_placement: bool


def read_config(data: bytes) -> Config:
    """The count of any other kind of device is only an upper limit, which having none meets."""
    proto = messages.parse("ConfigProto", data)
    given = {field.name for field, _ in proto.ListFields()}
    unbuilt = [name for name in _UNBUILT if name in given]
    if proto.graph_options.enable_bfloat16_sendrecv:
        unbuilt.append("graph_options.enable_bfloat16_sendrecv")
    if unbuilt:
        raise errors.UnimplementedError(
            None, None, f"These fields of a ConfigProto are not built: {', '.join(unbuilt)}"
        )
    return Config(proto.device_count.get("CPU", 1), proto.allow_soft_placement)
