"""Identity matrices and evenly spaced numbers, written in other ops."""

import numbers
from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.ops import cast, comparison, creation, indices, joining, measures, movement, ranges
from keenflow.ops.one_hot import one_hot

__all__ = ["eye", "linspace"]


def _count(value: Any, name: str) -> Tensor:
    if not isinstance(value, numbers.Integral | TensorLike):
        raise TypeError(f"The argument `{name}` must be an integer, not {value!r}")
    return (
        cast.cast(value, dtypes.int32) if isinstance(value, TensorLike) else to_tensor(int(value))
    )


def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """A matrix with ones on its diagonal and zeros elsewhere, repeated over `batch_shape`."""
    rows = _count(num_rows, "num_rows")
    columns = rows if num_columns is None else _count(num_columns, "num_columns")
    one, zero = creation.ones((), dtype), creation.zeros((), dtype)
    matrix = one_hot(ranges.range(rows), cast.cast(columns, dtypes.int32), one, zero)
    if batch_shape is None:
        return matrix
    sizes = [to_tensor(batch_shape, dtypes.int32), measures.shape(matrix)]
    return movement.broadcast_to(matrix, joining.concat(sizes, 0))


def linspace(start: Any, stop: Any, num: Any, name: str | None = None, axis: Any = 0) -> Tensor:
    """`num` evenly spaced values along a new axis, from exactly `start` to exactly `stop`."""
    first = to_tensor(start)
    last = to_tensor(stop, first._dtype)
    count = to_tensor(num)
    count = count if count._dtype in dtypes.INDICES else cast.cast(count, dtypes.int32)
    axis = indices.int_attribute(axis, "axis")
    gaps = comparison.where(comparison.greater(count, 1), count - 1, 1)
    step = (last - first) / cast.cast(gaps, first._dtype)
    common = measures.shape(step)
    first, last, step = (
        movement.expand_dims(movement.broadcast_to(cast.cast(x, step._dtype), common), axis)
        for x in (first, last, step)
    )
    sizes: Any
    if step._shape is None:
        rank = measures.rank(step)
        sizes = comparison.where(comparison.equal(ranges.range(rank), axis % rank), count, 1)
    else:
        sizes = [count if i == axis % len(step._shape) else 1 for i in range(len(step._shape))]
    places = movement.reshape(ranges.range(count), sizes)
    between = first + step * cast.cast(places, step._dtype)
    ends = comparison.where(comparison.equal(places, 0), first, last)
    return comparison.where(comparison.equal(places % gaps, 0), ends, between)
