# Written by `make public-api`.
from keenflow.api._configuration import LogicalDeviceConfiguration as _VirtualDeviceConfiguration
from keenflow.api._configuration import get_device_policy as get_device_policy
from keenflow.api._configuration import (
    get_logical_device_configuration as _get_virtual_device_configuration,
)
from keenflow.api._configuration import list_logical_devices as list_logical_devices
from keenflow.api._configuration import list_physical_devices as list_physical_devices
from keenflow.api._configuration import set_device_policy as set_device_policy
from keenflow.api._configuration import (
    set_logical_device_configuration as _set_virtual_device_configuration,
)
from keenflow.api._gpus import get_device_details as get_device_details
from keenflow.api._gpus import get_memory_growth as get_memory_growth
from keenflow.api._gpus import get_memory_usage as get_memory_usage
from keenflow.api._gpus import get_visible_devices as get_visible_devices
from keenflow.api._gpus import set_memory_growth as set_memory_growth
from keenflow.api._gpus import set_visible_devices as set_visible_devices
from keenflow.api._settings import enable_op_determinism as enable_op_determinism
from keenflow.api._settings import (
    enable_tensor_float_32_execution as enable_tensor_float_32_execution,
)
from keenflow.api._settings import (
    tensor_float_32_execution_enabled as tensor_float_32_execution_enabled,
)
from keenflow.core.asynchrony import get_synchronous_execution as get_synchronous_execution
from keenflow.core.asynchrony import set_synchronous_execution as set_synchronous_execution

VirtualDeviceConfiguration = _VirtualDeviceConfiguration
get_virtual_device_configuration = _get_virtual_device_configuration
set_virtual_device_configuration = _set_virtual_device_configuration
