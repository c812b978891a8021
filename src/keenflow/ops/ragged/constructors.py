"""The `from_` methods of `tf.RaggedTensor`."""

from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.tensor import Tensor
from keenflow.ops import batching, measures, ranges
from keenflow.ops.cast import cast
from keenflow.ops.comparison import not_equal
from keenflow.ops.gathering import boolean_mask
from keenflow.ops.indices import known
from keenflow.ops.joining import concat
from keenflow.ops.piecewise import clip_by_value, maximum
from keenflow.ops.ragged.rows import (
    lengths_of,
    partition,
    require,
    segment_ids_to_row_splits,
    splits_of,
)
from keenflow.ops.reduce import reduce_any, reduce_max
from keenflow.ops.repeating import sequence_mask
from keenflow.ops.sparse.tensor import checked


def count_rows(values: Any, dtype: DType) -> Tensor:
    """The size of the first axis of a dense or ragged tensor."""
    if isinstance(values, Constructors):
        return values.nrows(dtype)  # type: ignore[attr-defined]
    return measures.shape(values, dtype)[0]


class Constructors:
    """With `validate`, each checks as it runs that the rows hold all the values, in order."""

    @classmethod
    def _as_values(cls, values: Any, splits_dtype: DType) -> Any:
        if not isinstance(values, Constructors):
            values = to_tensor(values)
            values.shape.with_rank_at_least(1)
        elif values.row_splits._dtype is not splits_dtype:  # type: ignore[attr-defined]
            raise ValueError("All the row splits of a RaggedTensor must have one dtype.")
        return values

    @classmethod
    def from_row_splits(
        cls: Any, values: Any, row_splits: Any, name: str | None = None, validate: bool = True
    ) -> Any:
        if isinstance(row_splits, list | tuple) and not row_splits:
            raise ValueError("`row_splits` cannot be empty: it starts with 0.")
        splits = partition(row_splits, "row_splits")
        values = cls._as_values(values, splits._dtype)
        if validate:
            message = "Row splits must rise from 0 to the number of values."
            require(splits[0] == 0, message)
            require(splits[-1] == count_rows(values, splits._dtype), message)
            require(lengths_of(splits) >= 0, message)
        return cls(values, (splits, None), True)

    @classmethod
    def from_row_lengths(
        cls, values: Any, row_lengths: Any, name: str | None = None, validate: bool = True
    ) -> Any:
        splits = splits_of(partition(row_lengths, "row_lengths"))
        return cls.from_row_splits(values, splits, validate=validate)

    @classmethod
    def from_row_starts(
        cls, values: Any, row_starts: Any, name: str | None = None, validate: bool = True
    ) -> Any:
        starts = partition(row_starts, "row_starts")
        splits = concat([starts, [count_rows(values, starts._dtype)]], 0)
        return cls.from_row_splits(values, splits, validate=validate)

    @classmethod
    def from_row_limits(
        cls, values: Any, row_limits: Any, name: str | None = None, validate: bool = True
    ) -> Any:
        splits = concat([[0], partition(row_limits, "row_limits")], 0)
        return cls.from_row_splits(values, splits, validate=validate)

    @classmethod
    def from_value_rowids(
        cls,
        values: Any,
        value_rowids: Any,
        nrows: Any = None,
        name: str | None = None,
        validate: bool = True,
    ) -> Any:
        ids = partition(value_rowids, "value_rowids")
        if validate:
            given = known(ids) if isinstance(nrows, int) else None
            if given and given[-1] >= nrows:
                raise ValueError(f"`nrows` = {nrows} is too few for the row id {given[-1]}.")
            require(lengths_of(concat([[0], ids], 0)) >= 0, "Row ids must rise from 0 or above.")
            require(
                measures.size(ids) == count_rows(values, dtypes.int32), "Each value needs an id."
            )
        return cls.from_row_splits(values, segment_ids_to_row_splits(ids, nrows), None, validate)

    @classmethod
    def from_uniform_row_length(
        cls: Any,
        values: Any,
        uniform_row_length: Any,
        nrows: Any = None,
        validate: bool = True,
        name: str | None = None,
    ) -> Any:
        width = partition(uniform_row_length, "uniform_row_length", 0)
        if isinstance(values, Constructors) and not hasattr(uniform_row_length, "dtype"):
            width = cast(width, values.row_splits._dtype)  # type: ignore[attr-defined]
        if nrows is None:
            nrows = count_rows(values, width._dtype) // maximum(width, 1)
        splits = ranges.range(cast(nrows, width._dtype) + 1) * width
        result = cls.from_row_splits(values, splits, validate=validate)
        fixed = known(width)
        return cls(result.values, (splits, fixed and fixed[0]), True)

    @classmethod
    def from_nested_row_splits(
        cls,
        flat_values: Any,
        nested_row_splits: Any,
        name: str | None = None,
        validate: bool = True,
    ) -> Any:
        for splits in reversed(nested_row_splits):
            flat_values = cls.from_row_splits(flat_values, splits, validate=validate)
        return flat_values

    @classmethod
    def from_nested_row_lengths(
        cls,
        flat_values: Any,
        nested_row_lengths: Any,
        name: str | None = None,
        validate: bool = True,
    ) -> Any:
        for lengths in reversed(nested_row_lengths):
            flat_values = cls.from_row_lengths(flat_values, lengths, validate=validate)
        return flat_values

    @classmethod
    def from_nested_value_rowids(
        cls,
        flat_values: Any,
        nested_value_rowids: Any,
        nested_nrows: Any = None,
        name: str | None = None,
        validate: bool = True,
    ) -> Any:
        counts = [None] * len(nested_value_rowids) if nested_nrows is None else nested_nrows
        for ids, count in reversed(list(zip(nested_value_rowids, counts, strict=True))):
            flat_values = cls.from_value_rowids(flat_values, ids, count, validate=validate)
        return flat_values

    @classmethod
    def from_sparse(
        cls, st_input: Any, name: str | None = None, row_splits_dtype: Any = dtypes.int64
    ) -> Any:
        """Of a sparse matrix whose rows have no gaps, and start at column 0."""
        x = checked(st_input)
        x.shape.with_rank(2)
        ids = cast(x.indices[:, 0], row_splits_dtype)
        result = cls.from_value_rowids(x.values, ids, x.dense_shape[0])
        require(result.to_sparse().indices == x.indices, "The sparse rows must have no gaps.")
        return result

    @classmethod
    def from_tensor(
        cls,
        tensor: Any,
        lengths: Any = None,
        padding: Any = None,
        ragged_rank: int = 1,
        name: str | None = None,
        row_splits_dtype: Any = dtypes.int64,
    ) -> Any:
        """Of a dense tensor. Its innermost rows are cut to `lengths`, or lose their `padding`."""
        if lengths is not None and padding is not None:
            raise ValueError("Give `lengths` or `padding`, not both.")
        if ragged_rank < 1:
            raise ValueError(f"`ragged_rank` must be at least 1, not {ragged_rank}.")
        if isinstance(lengths, list | tuple) and any(to_tensor(x)._shape for x in lengths[:1]):
            raise NotImplementedError(
                "Nested `lengths` are not built. Use from_nested_row_lengths."
            )
        x = to_tensor(tensor)
        x.shape.with_rank_at_least(ragged_rank + 1)
        sizes = batching.as_dtype(measures.shape(x), dtypes.as_dtype(row_splits_dtype))
        count, width = sizes[0], sizes[1]
        flat = batching.reshaped(x, [count * width], sizes[2:])
        flat.set_shape([None, *x.shape[2:]] if x._shape else None)
        if ragged_rank > 1:
            flat = cls.from_tensor(flat, lengths, padding, ragged_rank - 1, None, row_splits_dtype)
        elif lengths is not None or padding is not None:
            if padding is not None:
                differs = not_equal(x, to_tensor(padding, x._dtype))
                is_kept = reduce_any(differs, ranges.range(2, measures.rank(x)))
                lengths = reduce_max(cast(is_kept, sizes._dtype) * ranges.range(1, width + 1), 1)
            lengths = clip_by_value(cast(lengths, sizes._dtype), 0, width)
            lengths.shape.assert_is_compatible_with(x.shape[:1])
            values = boolean_mask(flat, batching.reshaped(sequence_mask(lengths, width), [-1]))
            return cls.from_row_lengths(values, lengths, validate=False)
        return cls.from_uniform_row_length(flat, width, count, validate=False)
