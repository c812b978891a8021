"""Brings dense and ragged operands to one form, so that a function can work a level at a time."""

from collections.abc import Iterable
from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.tensor import Tensor, is_tensor
from keenflow.ops import ranges
from keenflow.ops.gathering import gather
from keenflow.ops.indices import int_attribute
from keenflow.ops.ragged.constructors import count_rows
from keenflow.ops.ragged.tensor import RaggedTensor


def operands(values: Iterable[Any], same_dtype: bool = False) -> list[Any]:
    """Dense tensors, and ragged ones whose splits have one dtype."""
    values = list(values)
    hint = next((x.dtype for x in values if same_dtype and is_tensor(x)), None)
    dtype = splits_dtype(values)
    return [
        x.with_row_splits_dtype(dtype) if isinstance(x, RaggedTensor) else to_tensor(x, hint=hint)
        for x in values
    ]


def splits_dtype(values: Iterable[Any]) -> DType:
    found = {x.row_splits._dtype for x in values if isinstance(x, RaggedTensor)}
    return found.pop() if len(found) == 1 else dtypes.int64


def as_ragged(values: Iterable[Any]) -> list[RaggedTensor]:
    values = list(values)
    dtype = splits_dtype(values)
    return [
        x if isinstance(x, RaggedTensor) else RaggedTensor.from_tensor(x, row_splits_dtype=dtype)
        for x in values
    ]


def with_splits(values: Any, splits: Tensor, width: int | None = None) -> RaggedTensor:
    """Rows that are known to be valid."""
    return RaggedTensor(values, (splits, width), True)


def rank_of(x: Any) -> int:
    if x._shape is None:
        raise ValueError("The operands of this ragged operation must have a known rank.")
    return len(x._shape)


def axis_within(axis: Any, rank: int | None) -> int:
    """`axis`, counted from the front."""
    position = int_attribute(axis, "axis")
    if rank is None and position >= 0:
        return position
    if rank is None or not -rank <= position < rank:
        raise ValueError(f"The axis {position} is not among {rank or 'an unknown number of'} axes.")
    return position % rank


def columns(x: RaggedTensor) -> Tensor:
    """Each value's position in its row."""
    count = count_rows(x.values, x.row_splits._dtype)
    return ranges.range(count) - gather(x.row_splits, x.value_rowids())
