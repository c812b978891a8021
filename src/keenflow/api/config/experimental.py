"""`tf.config.experimental`."""

from keenflow.api._configuration import (
    get_device_policy,
    list_logical_devices,
    list_physical_devices,
    set_device_policy,
)
from keenflow.core.asynchrony import get_synchronous_execution, set_synchronous_execution

__all__ = [
    "get_device_policy",
    "get_synchronous_execution",
    "list_logical_devices",
    "list_physical_devices",
    "set_device_policy",
    "set_synchronous_execution",
]
