"""Conversion of Python and NumPy values to tensors."""

from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.dtypes import DType
from keenflow.core.tensor import Tensor, TensorLike, wrap


def to_tensor(value: Any, dtype: DType | None = None, hint: DType | None = None) -> Tensor:
    """`value` as a tensor: of `dtype` if given, else of `hint` if the value allows it."""
    if isinstance(value, TensorLike):
        return value._as_tensor()
    dtype = dtype or hint
    array = np.array(value, dtype and dtype._numpy)
    if dtype is None and not isinstance(value, np.ndarray | np.generic):
        array = array.astype({"f": np.float32, "i": np.int32}.get(array.dtype.kind, array.dtype))
    return wrap(array, dtypes.as_dtype(array.dtype))


def pack_with(stack: Any) -> None:
    pass
