"""`tf.experimental.RowPartition`: the rows of a ragged tensor, without its values."""

from collections.abc import Callable
from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.tensor import Tensor
from keenflow.ops import creation, measures, reduce
from keenflow.ops.cast import cast
from keenflow.ops.ragged import rows
from keenflow.ops.ragged.tensor import RaggedTensor


def _given(value: Any, name: str, dtype: Any, hint: Any) -> Tensor:
    tensor = rows.partition(to_tensor(value, hint=dtypes.as_dtype(hint or dtypes.int64)), name)
    return tensor if dtype is None else rows.partition(cast(tensor, dtype), name)


def _of_rows(method: str) -> Callable[["RowPartition"], Tensor]:
    return lambda self: getattr(self._rows, method)()


class RowPartition:
    """Make one with `from_row_splits`, `from_row_lengths` or `from_value_rowids`."""

    def __init__(self, make: Callable[..., RaggedTensor], count: Any, *arguments: Any) -> None:
        # Values with no elements take no memory.
        self._rows = make(creation.zeros([count, 0]), *arguments)

    @classmethod
    def from_row_splits(
        cls, row_splits: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> "RowPartition":
        splits = _given(row_splits, "row_splits", dtype, dtype_hint)
        return cls(RaggedTensor.from_row_splits, splits[-1], splits, None, validate)

    @classmethod
    def from_row_lengths(
        cls, row_lengths: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> "RowPartition":
        lengths = _given(row_lengths, "row_lengths", dtype, dtype_hint)
        return cls(
            RaggedTensor.from_row_lengths, reduce.reduce_sum(lengths), lengths, None, validate
        )

    @classmethod
    def from_value_rowids(
        cls,
        value_rowids: Any,
        nrows: Any = None,
        validate: bool = True,
        dtype: Any = None,
        dtype_hint: Any = None,
    ) -> "RowPartition":
        ids = _given(value_rowids, "value_rowids", dtype, dtype_hint)
        return cls(RaggedTensor.from_value_rowids, measures.size(ids), ids, nrows, None, validate)

    @property
    def dtype(self) -> DType:
        return self.row_splits()._dtype

    def row_splits(self) -> Tensor:
        return self._rows.row_splits

    def nvals(self) -> Tensor:
        return self.row_splits()[-1]

    nrows = _of_rows("nrows")
    row_lengths = _of_rows("row_lengths")
    row_limits = _of_rows("row_limits")
    row_starts = _of_rows("row_starts")
    value_rowids = _of_rows("value_rowids")
