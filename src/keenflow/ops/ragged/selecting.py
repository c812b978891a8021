"""Picks from ragged tensors, or by ragged indices and masks."""

from typing import Any

from keenflow.core import dtypes
from keenflow.ops import comparison, creation, gathering, joining, movement, nd_indexing, sorting
from keenflow.ops.cast import cast
from keenflow.ops.indices import int_attribute
from keenflow.ops.ragged import levels
from keenflow.ops.ragged.broadcasting import check_same_splits
from keenflow.ops.ragged.constructors import count_rows
from keenflow.ops.ragged.levels import axis_within, rank_of, with_splits
from keenflow.ops.ragged.ops import RaggedGather
from keenflow.ops.ragged.rows import require, segment_ids_to_row_splits, splits_of
from keenflow.ops.ragged.tensor import RaggedTensor, assembled


def gather(params: Any, indices: Any, axis: Any, batch_dims: int) -> Any:
    params, indices = levels.operands([params, indices])
    batch = batch_dims if batch_dims >= 0 else batch_dims + rank_of(indices)
    position = axis_within(batch if axis is None else axis, params.shape.rank)
    if not 0 <= batch <= position or (batch and batch > rank_of(indices)):
        raise ValueError(f"`batch_dims` = {batch_dims} does not fit the axis and the indices.")
    return _gathered(params, indices, position, batch)


def _gathered(params: Any, indices: Any, axis: int, batch: int) -> Any:
    if not (isinstance(params, RaggedTensor) or isinstance(indices, RaggedTensor)):
        return gathering.gather(params, indices, axis=axis, batch_dims=batch)
    if axis == 0:
        if isinstance(indices, RaggedTensor):
            return indices.with_values(_gathered(params, indices.values, 0, 0))
        depth = rank_of(indices)
        *splits, values = RaggedGather(
            *params.nested_row_splits,
            params.flat_values,
            indices,
            OUTPUT_RAGGED_RANK=params.ragged_rank + depth - 1,
        )
        if depth and (count := indices._shape[0]) is not None:
            splits[0].set_shape([count + 1])
        widths = [*indices._shape[1:], *params._static()]
        return assembled([values, *splits], widths if depth else widths[1:])
    if batch > 1:
        params, indices = levels.as_ragged([params, indices])
        check_same_splits(params.row_splits, indices.row_splits)
        return params.with_values(_gathered(params.values, indices.values, axis - 1, batch - 1))
    if not isinstance(params, RaggedTensor):
        params = RaggedTensor.from_tensor(params, row_splits_dtype=indices.row_splits._dtype)
    dtype = params.row_splits._dtype
    if batch:
        same = count_rows(indices, dtype) == params.nrows()
        require(same, "`params` and `indices` must have the same number of rows.")
    if axis > 1:
        own = _gathered(indices, params.value_rowids(), 0, 0) if batch else indices
        return params.with_values(_gathered(params.values, own, axis - 1, batch))
    if not batch:
        indices = _gathered(indices[None], creation.zeros([params.nrows()], dtype), 0, 0)
    column = (-1, *[1] * (rank_of(indices) - 1))
    starts, lengths = (movement.reshape(x, column) for x in _starts_and_lengths(params))
    return _gathered(params.values, starts + _inside(cast(indices, dtype), lengths), 0, 0)


def _starts_and_lengths(x: RaggedTensor) -> tuple[Any, Any]:
    return x.row_starts(), x.row_lengths()


def _inside(columns: Any, lengths: Any) -> Any:
    require((columns >= 0) & (columns < lengths), "An index is outside its row.")
    return columns


def gather_nd(params: Any, indices: Any, batch_dims: Any = 0, bad_indices_policy: str = "") -> Any:
    if int_attribute(batch_dims, "batch_dims") or bad_indices_policy:
        raise ValueError("A ragged gather_nd takes no `batch_dims` or `bad_indices_policy`.")
    params, indices = levels.operands([params, indices])
    depth = indices._shape[-1] if rank_of(indices) else None
    if not depth:
        raise ValueError("The last axis of `indices` must have a known size above zero.")
    if isinstance(indices, RaggedTensor):
        if indices.flat_values.shape.rank == 1:
            raise ValueError("The last axis of `indices` cannot be a ragged one.")
        return indices.with_flat_values(gather_nd(params, indices.flat_values))
    if not isinstance(params, RaggedTensor):
        return nd_indexing.gather_nd(params, indices)
    if depth == 1:
        return _gathered(params, indices[..., 0], 0, 0)
    indices = cast(indices, params.row_splits._dtype)
    starts, lengths = (gathering.gather(x, indices[..., :1]) for x in _starts_and_lengths(params))
    merged = starts + _inside(indices[..., 1:2], lengths)
    return gather_nd(params.values, joining.concat([merged, indices[..., 2:]], -1))


def boolean_mask(data: Any, mask: Any, name: str | None = None) -> Any:
    """The slices of `data` where `mask` holds. Every axis stays, and those of the mask shorten."""
    data, mask = levels.operands([data, mask])
    if not rank_of(mask) or mask.dtype is not dtypes.bool:
        raise ValueError(f"The mask must be bool, with an axis: {mask.dtype.name} {mask.shape}")
    if rank_of(mask) == 1:
        same = count_rows(data, dtypes.int64) == count_rows(mask, dtypes.int64)
        require(same, "The mask must have the shape of the first axes of the data.")
        return _gathered(data, comparison.where(mask)[:, 0], 0, 0)
    data, mask = levels.as_ragged([data, mask])
    check_same_splits(data.row_splits, mask.row_splits)
    splits = data.row_splits
    if rank_of(mask) == 2:
        splits = gathering.gather(splits_of(cast(mask.values, splits._dtype)), splits)
    return with_splits(boolean_mask(data.values, mask.values), splits)


def where(condition: Any, x: Any, y: Any) -> Any:
    if x is None:
        sparse = condition.to_sparse()
        return gathering.boolean_mask(sparse.indices, cast(sparse.values, dtypes.bool))
    condition, (x, y) = *levels.operands([condition]), levels.operands([x, y], True)
    ragged = next(each for each in (condition, x, y) if isinstance(each, RaggedTensor))
    return ragged._mapped(comparison.where, condition, x, y)


def stack_dynamic_partitions(
    data: Any, partitions: Any, num_partitions: Any, name: str | None = None
) -> RaggedTensor:
    """Row `i` has the slices of `data` whose entry in `partitions` is `i`, in order."""
    data, ids = without_id_axes(*levels.operands([data, partitions]))
    dtype = levels.splits_dtype([data])
    ids, count = cast(ids, dtype), cast(num_partitions, dtype)
    require((ids >= 0) & (ids < count), "Partitions must be from 0 to below `num_partitions`.")
    require(count_rows(data, dtype) == count_rows(ids, dtype), "Each slice needs one.")
    order = sorting.argsort(ids, stable=True)
    splits = segment_ids_to_row_splits(gathering.gather(ids, order), count)
    return with_splits(_gathered(data, order, 0, 0), splits)


def dynamic_partition(data: Any, partitions: Any, num_partitions: int) -> list[Any]:
    stacked = stack_dynamic_partitions(data, partitions, num_partitions)
    return [stacked[row] for row in range(num_partitions)]


def without_id_axes(data: Any, ids: Any) -> tuple[Any, Any]:
    """`ids` as a vector, and `data` with a row for each of them."""
    if rank_of(ids) == 0:
        return data[None], ids[None]
    while rank_of(ids) > 1:
        data, ids = levels.as_ragged([data, ids])
        check_same_splits(data.row_splits, ids.row_splits)
        data, ids = data.values, ids.values
    return data, ids
