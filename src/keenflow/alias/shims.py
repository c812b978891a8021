"""All that the alias adds to keenflow: the private names that libraries import or look for."""

import functools
import pkgutil
from typing import Any

from keenflow.core.device_spec import DeviceSpec
from keenflow.core.state import local
from keenflow.function.modes import executing_eagerly

# Each private module under `tensorflow.python`, with its members and where they come from.
_PRIVATE = {
    "data.experimental.ops.distribute": {
        "compute_batch_size": "keenflow.data.dividing:compute_batch_size"
    },
    "eager.context": {
        "async_wait": "keenflow.api._settings:sync_devices",
        "context": "keenflow.alias.shims:Context",
        "executing_eagerly": "keenflow:executing_eagerly",
    },
    "framework.config": {"is_op_determinism_enabled": "keenflow.api._settings:is_deterministic"},
    "framework.ops": {
        "EagerTensor": "keenflow.core.tensor:EagerTensor",
        "TracedTensor": "keenflow.graph.traced_tensor:TracedTensor",
        "DeviceTensor": "keenflow.core.device_tensors:DeviceTensor",
        "CustomTensor": "keenflow.core.device_tensors:CustomTensor",
        "convert_to_tensor": "keenflow:convert_to_tensor",
    },
    "framework.tensor": {"Tensor": "keenflow:Tensor"},
    "framework.tensor_util": {"is_tf_type": "keenflow:is_tensor"},
    "ops.math_ops": {"is_nan": "keenflow:math.is_nan"},
    "ops.variables": {"Variable": "keenflow:Variable"},
}

MEMBERS = {
    "tensorflow.__version__": "keenflow:version.VERSION",
    **{
        f"tensorflow.python.{module}.{name}": source
        for module, members in _PRIVATE.items()
        for name, source in members.items()
    },
}

# Libraries tell a tensor's framework by its class's `__module__`.
_DISGUISED = ("framework.ops", "framework.tensor", "ops.variables")


@functools.cache
def is_private_module(name: str) -> bool:
    return any(member.startswith(f"{name}.") for member in MEMBERS)


def disguise_classes() -> None:
    for module in _DISGUISED:
        for member in map(pkgutil.resolve_name, _PRIVATE[module].values()):
            if isinstance(member, type):
                member.__module__ = f"tensorflow.python.{module}"


class Context:
    """What libraries ask of TensorFlow's eager context."""

    executing_eagerly: Any = staticmethod(executing_eagerly)

    @property
    def device_spec(self) -> DeviceSpec:
        return local.state.device
