# Written by `make public-api`.
from keenflow.api._cluster import experimental_connect_to_cluster as experimental_connect_to_cluster
from keenflow.api._configuration import LogicalDevice as LogicalDevice
from keenflow.api._configuration import LogicalDeviceConfiguration as LogicalDeviceConfiguration
from keenflow.api._configuration import PhysicalDevice as PhysicalDevice
from keenflow.api._configuration import (
    get_logical_device_configuration as get_logical_device_configuration,
)
from keenflow.api._configuration import get_soft_device_placement as get_soft_device_placement
from keenflow.api._configuration import list_logical_devices as list_logical_devices
from keenflow.api._configuration import list_physical_devices as list_physical_devices
from keenflow.api._configuration import (
    set_logical_device_configuration as set_logical_device_configuration,
)
from keenflow.api._configuration import set_soft_device_placement as set_soft_device_placement
from keenflow.api._gpus import get_visible_devices as get_visible_devices
from keenflow.api._gpus import set_visible_devices as set_visible_devices
from keenflow.config import experimental as experimental
from keenflow.config import optimizer as optimizer
from keenflow.config import threading as threading
from keenflow.function.modes import functions_run_eagerly as _experimental_functions_run_eagerly
from keenflow.function.modes import functions_run_eagerly as functions_run_eagerly
from keenflow.function.modes import run_functions_eagerly as _experimental_run_functions_eagerly
from keenflow.function.modes import run_functions_eagerly as run_functions_eagerly

experimental_functions_run_eagerly = _experimental_functions_run_eagerly
experimental_run_functions_eagerly = _experimental_run_functions_eagerly
