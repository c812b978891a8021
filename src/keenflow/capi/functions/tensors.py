"""Tensors in the caller's hands."""

import math
import sys
from collections.abc import Callable
from typing import Any

from keenflow.capi import host_tensors
from keenflow.capi.exports import Header
from keenflow.capi.host_tensors import HostTensor
from keenflow.core import errors

export = Header("tensorflow/c/tf_tensor.h", __name__)
in_c_api = Header("tensorflow/c/c_api.h", __name__)
in_datatypes = Header("tensorflow/c/tf_datatype.h", __name__)

Deallocator = Callable[[int | None, int, int | None], object]
DEALLOCATOR = """optional void (*deallocator)(void* data, size_t len, void* arg),
    optional void* deallocator_arg"""

export.deleter("TF_DeleteTensor", "TF_Tensor")


def bound(
    deallocator: Deallocator | None, data: int | None, size: int, argument: int | None
) -> Callable[[], object]:
    return lambda: deallocator and deallocator(data, size, argument)


@in_datatypes("size_t TF_DataTypeSize(TF_DataType dtype)")
def data_type_size(type: int) -> int:
    """0 for strings, resources and variants."""
    try:
        return host_tensors.element_size(type)
    except errors.InvalidArgumentError:
        return 0


@export(f"""TF_Tensor* TF_NewTensor(TF_DataType dtype, optional const int64_t dims[num_dims],
    int num_dims, optional void* data, size_t len, {DEALLOCATOR})""")
def new_tensor(
    type: int, dims: Any, data: int | None, size: int, deallocator: Any, argument: int | None
) -> HostTensor:
    """Takes over `data`, even on failure. Numbers that are not on a 64-byte boundary are copied."""
    release = bound(deallocator, data, size, argument)
    return host_tensors.adopted(type, dims, data or 0, size, release)


export("""TF_Tensor* TF_AllocateTensor(TF_DataType dtype, const int64_t dims[num_dims],
    int num_dims, size_t len)""")(host_tensors.allocated)
export("size_t TF_TensorDefaultAlignment(void)")(lambda: host_tensors.ALIGNMENT)
export("TF_DataType TF_TensorType(const TF_Tensor* tensor)")(lambda tensor: tensor.type)
export("int TF_NumDims(const TF_Tensor* tensor)", "-1")(lambda tensor: len(tensor.dims))
export("size_t TF_TensorByteSize(const TF_Tensor* tensor)")(lambda tensor: tensor.memory.size)
export("void* TF_TensorData(const TF_Tensor* tensor)")(lambda tensor: tensor.address)
export("int64_t TF_TensorElementCount(const TF_Tensor* tensor)")(lambda tensor: tensor.count)


@export("int64_t TF_Dim(const TF_Tensor* tensor, int dim_index)", "-1")
def dim(tensor: HostTensor, index: int) -> int:
    if not 0 <= index < len(tensor.dims):
        raise errors.invalid(f"A tensor of rank {len(tensor.dims)} has no dimension {index}")
    return tensor.dims[index]


@export("bool TF_TensorIsAligned(const TF_Tensor* tensor)")
def is_aligned(tensor: HostTensor) -> bool:
    return not tensor.count or tensor.address % host_tensors.ALIGNMENT == 0


@export("void TF_SetShape(TF_Tensor* tensor, const int64_t dims[num_dims], int num_dims)")
def set_shape(tensor: HostTensor, dims: Any) -> None:
    tensor.dims = host_tensors.checked_dims(dims)


@export("borrowed TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor)")
def maybe_move(tensor: HostTensor) -> HostTensor | None:
    """The tensor itself if the library allocated its memory and nothing shares it, or else null."""
    # Counts differ between Python versions, so this one is compared with that of a new tensor.
    fresh = host_tensors.allocated(tensor.type, [0], 0)
    is_alone = sys.getrefcount(tensor.memory) == sys.getrefcount(fresh.memory)
    return tensor if tensor.is_owner and is_alone else None


@export("""void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType type, TF_Tensor* to,
    const int64_t new_dims[num_new_dims], int num_new_dims, TF_Status* status)""")
def bitcast_from(source: HostTensor, type: int, target: HostTensor, dims: Any) -> None:
    dims = host_tensors.checked_dims(dims)
    old, new = map(host_tensors.element_size, (source.type, type))
    if not (old and new):
        raise errors.invalid("Strings, resources and variants cannot be bitcast")
    if source.count * old != math.prod(dims) * new:
        raise errors.invalid(
            f"Cannot bitcast {source.count * old} bytes to a tensor of {math.prod(dims) * new}"
        )
    vars(target).update(vars(source), type=type, dims=dims)


@in_c_api("void TF_TensorFromProto(const TF_Buffer* from, TF_Tensor* to, TF_Status* status)")
def from_proto(data: bytes, target: HostTensor) -> None:
    from keenflow.core.tensor import wrap
    from keenflow.formats import messages  # Protobuf is slow to load.
    from keenflow.formats.tensors import TensorReader

    tensor = wrap(*TensorReader().read(messages.parse("TensorProto", data)))
    vars(target).update(vars(host_tensors.resolved(tensor)))
