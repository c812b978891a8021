"""All that the alias adds to keenflow: the private names that libraries import or look for."""

import functools
import sys
from typing import Any

from keenflow.core.device_spec import DeviceSpec
from keenflow.core.state import local
from keenflow.function.modes import executing_eagerly

# Each private module under `tensorflow.python`, with its members and where they come from.
_PRIVATE = {
    "data.experimental.ops.distribute": {
        "compute_batch_size": "keenflow.data.dividing:compute_batch_size"
    },
    "data.ops.dataset_ops": {"DatasetV2": "keenflow.data.dataset:Dataset"},
    "distribute.input_lib": {"DistributedDataset": "keenflow.distribute.inputs:DistributedDataset"},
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
    "framework.sparse_tensor": {"SparseTensor": "keenflow.ops.sparse.tensor:SparseTensor"},
    "framework.tensor": {"Tensor": "keenflow.core.tensor:Tensor"},
    "framework.tensor_util": {"is_tf_type": "keenflow:is_tensor"},
    "ops.linalg.sparse.sparse_csr_matrix_ops": {
        name: f"keenflow.ops.sparse.products:{name}"
        for name in (
            "csr_sparse_matrix_to_sparse_tensor",
            "sparse_matrix_sparse_mat_mul",
            "sparse_tensor_to_csr_sparse_matrix",
        )
    },
    "ops.math_ops": {"is_nan": "keenflow:math.is_nan"},
    "ops.ragged.ragged_tensor": {"RaggedTensor": "keenflow.ops.ragged.tensor:RaggedTensor"},
    "ops.variables": {"Variable": "keenflow.ops.variable:Variable"},
    "trackable.data_structures": {
        "ListWrapper": "keenflow.saving.containers:ListWrapper",
        "_DictWrapper": "keenflow.saving.containers:DictWrapper",
    },
}

MEMBERS = {
    "tensorflow.__version__": "keenflow:version.VERSION",
    "tensorflow.compiler.tf2xla.python.xla.dynamic_update_slice": (
        "keenflow.ops.slice_updates:dynamic_update_slice"
    ),
    **{
        f"tensorflow.python.{module}.{name}": source
        for module, members in _PRIVATE.items()
        for name, source in members.items()
    },
}

# Libraries tell the framework of a tensor or a dataset by its class's name and `__module__`.
_DISGUISED = [
    "data.ops.dataset_ops",
    "distribute.input_lib",
    "framework.ops",
    "framework.sparse_tensor",
    "framework.tensor",
    "ops.ragged.ragged_tensor",
    "ops.variables",
]
# Each such class: keenflow's module and name for it, and then TensorFlow's.
_DISGUISES = [
    (*source.split(":"), f"tensorflow.python.{module}", name)
    for module in _DISGUISED
    for name, source in _PRIVATE[module].items()
    if name[0].isupper()
]
MODULES_WITH_DISGUISES = frozenset(entry[0] for entry in _DISGUISES)


@functools.cache
def is_private_module(name: str) -> bool:
    return any(member.startswith(f"{name}.") for member in MEMBERS)


def disguise_classes() -> None:
    """Those that are loaded. To load the others would slow every program's start."""
    for source, own_name, module, name in _DISGUISES:
        if kind := vars(sys.modules.get(source, sys)).get(own_name):
            kind.__module__, kind.__name__, kind.__qualname__ = module, name, name


class Context:
    """What libraries ask of TensorFlow's eager context."""

    executing_eagerly: Any = staticmethod(executing_eagerly)

    def clear_kernel_cache(self) -> None:
        """No kernel here keeps state: what is compiled goes with its function."""

    @property
    def device_spec(self) -> DeviceSpec:
        return local.state.device
