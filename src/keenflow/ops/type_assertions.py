"""Assertions on dtypes and Python types, which are always known at once."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.nest import Composite
from keenflow.core.tensor import Tensor


def prefixed(message: Any, text: str) -> str:
    return f"{message}.  {text}" if message else text


def _dtype_of(x: Any) -> DType:
    dtype = getattr(x, "dtype", None)
    return dtype if isinstance(dtype, DType) else to_tensor(x)._dtype


def assert_type(tensor: Any, tf_type: Any, message: Any = None, name: Any = None) -> None:
    """Raises `TypeError` unless `tensor` has this dtype."""
    wanted, dtype = dtypes.as_dtype(tf_type), _dtype_of(tensor)
    if dtype is not wanted:
        raise TypeError(prefixed(message, f"The tensor must be of type {wanted!r}; got {dtype!r}"))


def assert_integer(x: Any, message: Any = None, name: Any = None) -> None:
    """Raises `TypeError` unless `x` has an integer dtype that is not quantized."""
    dtype = _dtype_of(x)
    if not dtype.is_integer:
        raise TypeError(prefixed(message, f'Expected "x" to be integer type.  Found: {dtype!r}'))


def assert_same_float_dtype(tensors: Iterable[Any] | None = None, dtype: Any = None) -> DType:
    """The one float dtype of `tensors` and `dtype`, or float32 if there is none to go by."""
    found = {_dtype_of(x) for x in tensors or () if x is not None}
    if dtype is not None:
        found.add(dtypes.as_dtype(dtype))
    if len(found) > 1 or not found <= dtypes.FLOATS:
        raise ValueError(f"Expected one floating point type, got {sorted(x.name for x in found)}")
    return found.pop() if found else dtypes.float32


def assert_proper_iterable(values: Any) -> None:
    """Raises `TypeError` unless `values` is iterable, and is not a tensor, an array or a string."""
    is_one_value = isinstance(values, Tensor | Composite | np.ndarray | str | bytes)
    if is_one_value or not hasattr(values, "__iter__"):
        raise TypeError(f'Expected "values" to be a "proper" iterable.  Found: {type(values)}')


def is_numeric_tensor(tensor: Any) -> bool:
    """Whether this is a tensor of numbers."""
    return isinstance(tensor, Tensor) and tensor._dtype.is_numeric
