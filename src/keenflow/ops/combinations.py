"""Sums of tensors and their multiples: `accumulate_n`, `scalar_mul` and `polyval`."""

from typing import Any

from keenflow.core import dtypes
from keenflow.core.composite_tensors import on_values
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops.arithmetic import add_n, multiply
from keenflow.ops.creation import zeros_like
from keenflow.ops.indexed_slices import IndexedSlices


def accumulate_n(
    inputs: Any, shape: Any = None, tensor_dtype: Any = None, name: str | None = None
) -> Tensor:
    """`add_n`, with a check that the tensors have this shape and dtype."""
    if not inputs or not isinstance(inputs, list | tuple):
        raise ValueError(f"accumulate_n needs a list of at least one tensor, not {inputs!r}")
    tensors = [to_tensor(x) for x in inputs]
    first = tensors[0]
    for x in tensors:
        if x._dtype is not first._dtype:
            raise ValueError(f"accumulate_n got both {first._dtype.name} and {x._dtype.name}")
        x.shape.assert_is_compatible_with(first.shape)
        x.shape.assert_is_compatible_with(shape)
    if tensor_dtype is not None and first._dtype != tensor_dtype:
        raise TypeError(f"`tensor_dtype` is {tensor_dtype!r}, but the inputs are {first._dtype!r}")
    return add_n(tensors)


def polyval(coeffs: Any, x: Any, name: str | None = None) -> Tensor:
    """The polynomial with these coefficients, highest first, by Horner's rule."""
    if not isinstance(coeffs, list):
        raise ValueError(f"`coeffs` must be a list, not {type(coeffs).__name__}")
    x = to_tensor(x)
    if not coeffs:
        return zeros_like(x)
    total, *rest = [to_tensor(c, hint=x._dtype) for c in coeffs]
    for coefficient in rest:
        total = coefficient + total * x
    return total if rest else total + zeros_like(x)


@on_values
def scalar_mul(scalar: Any, x: Any, name: str | None = None) -> Any:
    """`scalar * x`. `IndexedSlices` stay sparse."""
    factor = to_tensor(scalar, dtypes.as_dtype(x.dtype))
    if factor._shape != ():
        raise ValueError(f"`scalar` must have rank 0, but has shape {factor.shape}")
    if isinstance(x, IndexedSlices):
        return IndexedSlices(multiply(factor, x.values), x.indices, x.dense_shape)
    return multiply(factor, x)
