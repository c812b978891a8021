"""Counts how often each integer occurs."""

from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.op import Op, Operand
from keenflow.core.shapes import Shape, Size, show
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import creation, indices, piecewise, places, reduce
from keenflow.ops.cast import cast
from keenflow.ops.movement import reshape

__all__ = ["bincount"]

_COUNT_DTYPES = dtypes.INDICES | dtypes.WIDE_FLOATS


def _bins_shape(x: Shape, size: Size, weights: Shape, by_row: bool) -> Shape:
    if size is not None and size < 0:
        raise invalid(f"size must not be negative, but is {size}")
    if shapes.is_known(weights) and 0 not in (weights or ()) and not shapes.compatible(x, weights):
        raise invalid(f"The weights {show(weights)} must be empty, or shaped like {show(x)}")
    if not by_row:
        return (size,)
    if x is not None and len(x) > 2:
        raise invalid(f"The input must be a vector or a matrix, but has shape {show(x)}")
    return None if x is None else (*x[:-1], size)


def _count(x: Array, size: Array, weights: Array, by_row: bool, binary_output: bool) -> Array:
    indices.require_scalar(size.shape, "size")
    width = size.item()
    sizes = _bins_shape(x.shape, width, weights.shape, by_row) or ()
    indices.check_room(sizes, np.dtype(np.intp).itemsize)
    if x.size and x.item(x.argmin()) < 0:
        raise invalid("The values to count must not be negative")
    rows = len(x) if len(sizes) == 2 else 1
    bins = x + np.arange(rows)[:, None] * width if len(sizes) == 2 else x
    is_weighted = bool(weights.size) and not binary_output
    if x.size and x.item(x.argmax()) >= width:
        bins, weights = bins[x < width], weights[x < width] if is_weighted else weights
    if is_weighted:
        return places.summed_at(rows * width, bins.ravel(), weights.reshape(-1, 1)).reshape(sizes)
    counts = np.bincount(bins.ravel(), minlength=rows * width).reshape(sizes)
    return counts > 0 if binary_output else counts


def _shape(x: Operand, size: Operand, weights: Operand, by_row: bool) -> Shape:
    indices.require_scalar(size.shape, "size")
    return _bins_shape(x.shape, indices.single(size, "size"), weights.shape, by_row)


Bincount = Op(
    "Bincount",
    "arr: int32, size: int32, weights: T",
    "bins: T",
    types={"T": _COUNT_DTYPES},
    kernel=lambda *arrays: _count(*arrays, by_row=False, binary_output=False),  # type: ignore[misc]
    shape=lambda x, size, weights: _shape(x, size, weights, False),
)
DenseBincount = Op(
    "DenseBincount",
    "input: Tidx, size: Tidx, weights: T",
    "output: T",
    types={"T": _COUNT_DTYPES, "Tidx": dtypes.INDICES},
    attrs={"binary_output": False},
    kernel=lambda x, size, weights, binary_output: _count(x, size, weights, True, binary_output),
    shape=lambda x, size, weights, binary_output: _shape(x, size, weights, True),
)


def bincount(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Tensor:
    """How often each of 0, 1, 2, ... is in `arr`, or the sum of its `weights`.

    With `axis=-1` each row of a matrix is counted apart. Values from `maxlength` on are left out.
    """
    if weights is not None and binary_output:
        raise ValueError("`binary_output` and `weights` cannot both be given")
    if axis not in (None, 0, -1):
        raise ValueError(f"`axis` must be None, 0 or -1, not {axis!r}")
    x = to_tensor(arr)
    x = x if x._dtype in dtypes.INDICES else cast(x, dtypes.int32)
    size = piecewise.maximum(reduce.reduce_max(x), -1) + 1
    if minlength is not None:
        size = piecewise.maximum(size, to_tensor(minlength, x._dtype))
    if maxlength is not None:
        size = piecewise.minimum(size, to_tensor(maxlength, x._dtype))
    amounts = creation.zeros((0,), dtype) if weights is None else to_tensor(weights)
    if axis != -1:
        x, amounts = reshape(x, (-1,)), reshape(amounts, (-1,))
    return DenseBincount(x, size, amounts, binary_output=bool(binary_output))
