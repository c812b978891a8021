"""`tf.make_tensor_proto` and `tf.make_ndarray`."""

import math
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Array
from keenflow.formats import messages
from keenflow.formats.messages import Message
from keenflow.formats.tensors import TensorReader, tensor_proto


def make_tensor_proto(
    values: Any,
    dtype: Any = None,
    shape: Any = None,
    verify_shape: bool = False,
    allow_broadcast: bool = False,
) -> Message:
    """A TensorProto. If `shape` has more elements than `values`, the last one is repeated."""
    if verify_shape and allow_broadcast:
        raise ValueError("allow_broadcast and verify_shape are not both allowed.")
    if isinstance(values, messages.TensorProto):
        return values
    tensor: Any = to_tensor(values, None if dtype is None else dtypes.as_dtype(dtype))
    array = tensor._value
    wanted = array.shape if shape is None else tuple(map(int, shape))
    extra = math.prod(wanted) - array.size
    if (verify_shape and wanted != array.shape) or (allow_broadcast and extra and array.size != 1):
        raise TypeError(f"Expected a tensor of shape {wanted}, but got one of {array.shape}.")
    if extra < 0 or (extra and not array.size):
        raise ValueError(f"{array.size} elements do not fit the shape {wanted}.")
    flat = np.pad(array.ravel(), (0, extra), "edge") if extra else array
    return tensor_proto(flat.reshape(wanted), tensor._dtype)


def make_ndarray(tensor: Message) -> Array:
    """The elements of a TensorProto."""
    try:
        return TensorReader().read(tensor)[0]
    except errors.InvalidArgumentError as error:
        raise ValueError(error.message) from None
