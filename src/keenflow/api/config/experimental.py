"""`tf.config.experimental`."""

from keenflow.api._configuration import (
    get_device_policy,
    get_synchronous_execution,
    list_logical_devices,
    list_physical_devices,
    set_device_policy,
    set_synchronous_execution,
)

__all__ = [
    "get_device_policy",
    "get_synchronous_execution",
    "list_logical_devices",
    "list_physical_devices",
    "set_device_policy",
    "set_synchronous_execution",
]
