"""Counts of elements (not zero, in pairs of classes), and tests of their order."""

from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops import assertions, creation, gathering, measures
from keenflow.ops.cast import cast
from keenflow.ops.comparison import not_equal
from keenflow.ops.movement import reshape, squeeze
from keenflow.ops.piecewise import maximum
from keenflow.ops.reduce import reduce_all, reduce_max, reduce_sum


def count_nonzero(
    input: Any,
    axis: Any = None,
    keepdims: Any = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """How many elements are not zero, false or the empty string, along `axis` or every axis."""
    x = to_tensor(input)
    if x._dtype is not dtypes.bool:
        x = not_equal(x, creation.scalar(0, x._dtype))
    return cast(reduce_sum(cast(x, dtypes.int64), axis, keepdims), dtype)


def zero_fraction(value: Any, name: str | None = None) -> Tensor:
    """The share of the elements that are zero, as float32. NaN if there are none."""
    x = to_tensor(value)
    size = measures.size(x, dtypes.int64)
    return cast(size - count_nonzero(x), dtypes.float32) / cast(size, dtypes.float32)


def _without_extra_axis(x: Tensor, other: Tensor) -> Tensor:
    if x._shape is None or other._shape is None or len(x._shape) != len(other._shape) + 1:
        return x
    return squeeze(x, -1) if x._shape[-1] in (1, None) else x


def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    weights: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """How often, or with what total weight, each label (row) met each prediction (column)."""
    rows, columns = cast(labels, dtypes.int64), cast(predictions, dtypes.int64)
    rows, columns = _without_extra_axis(rows, columns), _without_extra_axis(columns, rows)
    if num_classes is None:
        size = maximum(maximum(reduce_max(rows), reduce_max(columns)), -1) + 1
    else:
        size = cast(num_classes, dtypes.int64)
    for role, classes in {"labels": rows, "predictions": columns}.items():
        assertions.assert_non_negative(classes, f"`{role}` contains negative values")
        assertions.assert_less(classes, size, f"`{role}` out of bound")
    assertions.assert_equal(
        measures.shape(rows), measures.shape(columns), "`labels` and `predictions` differ in shape"
    )
    if weights is None:
        amounts = creation.ones_like(columns, dtype)
    else:
        amounts = cast(weights, dtype)
        columns.shape.assert_is_compatible_with(amounts.shape)
    totals = gathering.unsorted_segment_sum(amounts, rows * size + columns, size * size)
    return reshape(totals, [size, size])


def _neighbours(x: Any) -> tuple[Tensor, Tensor]:
    flat = reshape(x, (-1,))
    if not flat._dtype.is_numeric:
        raise TypeError(f"Only numbers have an order here, not {flat._dtype.name}")
    return flat[:-1], flat[1:]


def is_non_decreasing(x: Any, name: str | None = None) -> Tensor:
    """Whether no element is less than the one before it, in row-major order."""
    earlier, later = _neighbours(x)
    return reduce_all(earlier <= later)


def is_strictly_increasing(x: Any, name: str | None = None) -> Tensor:
    """Whether every element is greater than the one before it, in row-major order."""
    earlier, later = _neighbours(x)
    return reduce_all(earlier < later)
