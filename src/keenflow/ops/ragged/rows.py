"""The ways to say which row each value is in, and their conversion to row splits."""

from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops import measures, ranges
from keenflow.ops.assertions import Assert
from keenflow.ops.cast import cast
from keenflow.ops.cumulative import cumsum
from keenflow.ops.joining import concat
from keenflow.ops.piecewise import maximum
from keenflow.ops.reduce import reduce_all, reduce_max
from keenflow.ops.repeating import repeat
from keenflow.ops.sorting import searchsorted


def partition(value: Any, name: str, rank: int = 1) -> Tensor:
    """Splits, lengths or ids as a tensor, which is int64 unless it came as int32."""
    tensor = to_tensor(value) if hasattr(value, "dtype") else to_tensor(value, hint=dtypes.int64)
    if tensor._dtype not in dtypes.INDICES:
        raise ValueError(f"`{name}` must be int32 or int64, not {tensor._dtype.name}")
    tensor.shape.with_rank(rank)
    return tensor


def require(condition: Any, message: str) -> None:
    Assert(reduce_all(condition), [message])


def lengths_of(splits: Tensor) -> Tensor:
    return splits[1:] - splits[:-1]


def splits_of(lengths: Tensor) -> Tensor:
    return concat([to_tensor([0], lengths._dtype), cumsum(lengths)], 0)


def row_splits_to_segment_ids(splits: Any, name: str | None = None, out_type: Any = None) -> Tensor:
    """The row of each value."""
    splits = partition(splits, "splits")
    rows = ranges.range(measures.size(splits, out_type or splits._dtype) - 1)
    return repeat(rows, lengths_of(splits), 0)


def segment_ids_to_row_splits(
    segment_ids: Any, num_segments: Any = None, out_type: Any = None, name: str | None = None
) -> Tensor:
    """The splits of the rows that sorted ids name."""
    ids = partition(segment_ids, "segment_ids")
    count = maximum(reduce_max(ids), -1) + 1 if num_segments is None else num_segments
    rows = ranges.range(cast(count, ids._dtype) + 1)
    return searchsorted(ids, rows, out_type=out_type or ids._dtype)
