"""Sorts numbers into intervals: between given boundaries, or of equal width."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.attributes import Attr
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import INDICES, WIDE_FLOATS, DType
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, NotLowered, Term
from keenflow.core.op import Op, Operand, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import assertions, indices
from keenflow.ops.cast import cast
from keenflow.ops.kinds import elementwise
from keenflow.ops.piecewise import clip_by_value, floor

# Compiled code compares with every boundary, and past this many a search is faster.
_MOST_COMPARED = 64


def _edges(boundaries: Sequence[float]) -> Array:
    edges = np.array(boundaries, np.float32)
    if (edges[1:] < edges[:-1]).any():
        raise invalid(f"The boundaries must be sorted, but are {list(boundaries)}")
    return edges


def _bucketize(x: Array, boundaries: Sequence[float]) -> Array:
    compared = x.astype(np.float32) if x.dtype.kind == "i" else x
    return np.searchsorted(_edges(boundaries), compared, "right").astype(np.int32)


def _lower_bucketize(m: Builder, x: Term, boundaries: Sequence[float]) -> Term:
    if len(boundaries) > _MOST_COMPARED or list(boundaries) != sorted(boundaries):
        raise NotLowered
    compared = m.cast(x, dtypes.float32) if x.dtype.is_integer else x
    bucket = m.broadcast(m.literal(len(boundaries), dtypes.int32), x.shape)
    for edge in _edges(boundaries).tolist():
        bucket = bucket - m.cast(compared < edge, dtypes.int32)
    return bucket


Bucketize = elementwise(
    "Bucketize",
    "input: T",
    output="output: int32",
    dtypes=INDICES | WIDE_FLOATS,
    attrs={"boundaries": Attr("list(float)")},
    kernel=_bucketize,
    element=_lower_bucketize,
    gradient=None,
)


def _check_bins(range_shape: Shape, count: Any) -> None:
    if not shapes.compatible(range_shape, (2,)):
        raise invalid(f"value_range must have shape [2], not {shapes.show(range_shape)}")
    if count is not None and count <= 0:
        raise invalid(f"nbins must be positive, not {count}")


def _histogram(values: Array, value_range: Array, nbins: Array, dtype: DType) -> Array:
    indices.require_scalar(nbins.shape, "nbins")
    count = int(nbins)
    _check_bins(value_range.shape, count)
    low, high = value_range.tolist()
    if not -np.inf < low < high < np.inf:
        raise invalid(f"value_range must be finite and increase, but is {[low, high]}")
    if np.isnan(values).any():
        raise invalid("The values of a histogram must not be NaN")
    indices.check_room((count,), 8)
    places = values.astype(np.float64).ravel()
    places -= low
    places /= high / count - low / count
    bins = places.clip(0, count - 1, places).astype(np.intp)
    return np.bincount(bins, minlength=count).astype(dtype._numpy)


def _histogram_shape(values: Operand, value_range: Operand, nbins: Operand, dtype: DType) -> Shape:
    indices.require_scalar(nbins.shape, "nbins")
    count = indices.single(nbins, "nbins")
    _check_bins(value_range.shape, count)
    return (count,)


HistogramFixedWidth = Op(
    "HistogramFixedWidth",
    "values: T, value_range: T, nbins: int32",
    "out: dtype",
    types={"T": INDICES | WIDE_FLOATS, "dtype": INDICES},
    attrs={"dtype": dtypes.int32},
    kernel=_histogram,
    shape=_histogram_shape,
    gradient=not_differentiable,
)


def histogram_fixed_width(
    values: Any,
    value_range: Any,
    nbins: Any = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """How many values are in each of `nbins` equal bins. The outer bins take what is beyond."""
    return HistogramFixedWidth(values, value_range, nbins, dtype=dtypes.as_dtype(dtype))


def histogram_fixed_width_bins(
    values: Any,
    value_range: Any,
    nbins: Any = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """The bin of each value, as int32 whatever `dtype` is."""
    x = to_tensor(values)
    ends, count = to_tensor(value_range, hint=x._dtype), to_tensor(nbins, dtypes.int32)
    assertions.assert_positive(count, "nbins must be positive")
    fraction = (x - ends[0]) / (ends[1] - ends[0])
    count = cast(count, fraction._dtype)
    return cast(clip_by_value(floor(count * fraction), 0, count - 1), dtypes.int32)
