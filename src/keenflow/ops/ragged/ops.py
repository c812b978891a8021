"""The ops on ragged tensors, each given as its flat values and the splits of its rows."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.attributes import Attr
from keenflow.core.errors import invalid
from keenflow.core.op import Forward, Op, Operand, not_differentiable
from keenflow.core.shapes import Shape, show
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import indices, measures, places, ranges
from keenflow.ops.gathering import unsorted_segment_sum
from keenflow.ops.movement import reshape
from keenflow.ops.sparse.entries import moved_back, part_shapes

_SPLITS = {"Tsplits": dtypes.INDICES}


def splits_of(lengths: Any) -> Array:
    splits = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, 0, np.int64, splits[1:])
    return splits


def check_splits(splits: Array, count: int) -> None:
    """They must cut exactly `count` values into rows."""
    is_vector = splits.ndim == 1 and splits.size
    has_ends = is_vector and not splits.item(0) and splits.item(-1) == count
    if not has_ends or np.count_nonzero(splits[1:] < splits[:-1]):
        raise invalid(f"Row splits must rise from 0 to {count}, the number of values: {splits}")


def _check_nested(nested: Sequence[Array], values: Array) -> None:
    if not values.ndim:
        raise invalid("The values of a ragged tensor cannot be a scalar")
    count = len(values)
    for splits in reversed(nested):
        check_splits(splits, count)
        count = len(splits) - 1


def columns_of(splits: Array) -> Array:
    """Each value's position in its row."""
    result: Array = np.arange(splits[-1]) - splits[:-1].repeat(splits[1:] - splits[:-1])
    return result


def _coordinates(nested: Sequence[Array]) -> tuple[list[Array], list[int]]:
    """For each ragged axis and the first: every value's index there, and the bounding size."""
    sizes = [len(nested[0]) - 1]
    coordinates: list[Array] = [np.arange(sizes[0])]
    for splits in nested:
        lengths = np.diff(splits)
        coordinates = [*[along.repeat(lengths) for along in coordinates], columns_of(splits)]
        sizes.append(int(lengths.max(initial=0)))
    return coordinates, sizes


def _as_splits(partitions: Sequence[Array], kinds: Sequence[str]) -> list[Array]:
    nested, rows = [], None
    for partition, kind in zip(partitions, kinds, strict=True):
        if kind == "FIRST_DIM_SIZE" and rows is None:
            rows = partition.item()
            continue
        if kind == "VALUE_ROWIDS" and rows is not None:
            places.check(partition, rows, "value_rowids")
            if (partition[1:] < partition[:-1]).any():
                raise invalid("value_rowids must be sorted")
            indices.check_room([rows], partition.itemsize)
            nested.append(partition.searchsorted(np.arange(rows + 1)))
        elif kind == "ROW_SPLITS":
            nested.append(partition)
        else:
            raise invalid(f"Cannot read the row partitions {list(kinds)}")
        rows = nested[-1][-1]
    return nested


def _to_tensor(
    wanted: Array, values: Array, default: Array, *partitions: Array, row_partition_types: Any
) -> Array:
    nested = _as_splits(partitions, row_partition_types)
    _check_nested(nested, values)
    coordinates, outer = _coordinates(nested)
    sizes = [*outer, *values.shape[1:]]
    if wanted.ndim:
        if len(wanted) != len(sizes):
            raise invalid(f"The shape {show(wanted.tolist())} must have rank {len(sizes)}")
        sizes = [n if m < 0 else m for m, n in zip(wanted.tolist(), sizes, strict=True)]
    if default.ndim >= values.ndim:
        raise invalid(f"The default {show(default.shape)} must broadcast to one of the values")
    dense = indices.filled(sizes, default)
    if any(m < n for m, n in zip(sizes, outer, strict=False)):
        kept = np.all([x < size for x, size in zip(coordinates, sizes, strict=False)], 0)
        coordinates, values = [x[kept] for x in coordinates], values[kept]
    inner: list[Any] = [
        slice(min(pair)) for pair in zip(sizes[len(outer) :], values.shape[1:], strict=True)
    ]
    dense[*coordinates, *inner] = values[:, *inner]
    return dense


def _dense_shape(
    wanted: Operand, values: Operand, *rest: Operand, row_partition_types: Any
) -> Shape:
    given = indices.flat(wanted) if wanted.shape else None
    own: list[Any] = []
    if values.shape is not None and (wanted.shape == () or given is not None):
        ragged_rank = sum(kind != "FIRST_DIM_SIZE" for kind in row_partition_types)
        own = [None] * (ragged_rank + 1) + list(values.shape[1:])
    sizes = zip_longest(given or (), own, fillvalue=-1)
    return tuple(m if m is None or m >= 0 else None if n == -1 else n for m, n in sizes) or None


def _dense_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> list[Any]:
    wanted, values, _, *partitions = forward.inputs

    def move(numbers: Tensor) -> Any:
        return RaggedTensorToTensor(wanted, numbers, -1, *partitions, **forward.attrs)

    return [None, moved_back(move, values, upstream), *[None] * (len(needs) - 2)]


RaggedTensorToTensor: Op = Op(
    "RaggedTensorToTensor",
    "shape: Tshape, values: T, default_value: T, "
    "row_partition_tensors: num_row_partition_tensors*Tindex",
    "result: T",
    types={"T": dtypes.PLAIN, "Tindex": dtypes.INDICES, "Tshape": dtypes.INDICES},
    attrs={"row_partition_types": Attr("list(string)")},
    kernel=_to_tensor,
    shape=_dense_shape,
    saves="shape values row_partition_tensors",
    gradient=_dense_gradient,
)


def _to_sparse(*arrays: Array) -> list[Array]:
    *nested, values = arrays
    _check_nested(nested, values)
    coordinates, sizes = _coordinates([*nested, *_uniform_splits(values.shape)])
    sizes[len(arrays) :] = values.shape[1:]
    return [np.stack(coordinates, 1), values.ravel(), np.array(sizes)]


def _sparse_shapes(*operands: Operand) -> list[Shape]:
    shape = operands[-1].shape
    rank = None if shape is None else len(operands) - 1 + len(shape)
    return part_shapes(rank, shapes.element_count(shape))


def _sparse_gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> list[Any]:
    given = upstream[1]
    result = None if given is None else reshape(given, measures.shape(forward.inputs[-1]))
    return [*[None] * (len(needs) - 1), result]


RaggedTensorToSparse = Op(
    "RaggedTensorToSparse",
    "rt_nested_splits: RAGGED_RANK*Tsplits, rt_dense_values: T",
    "sparse_indices: int64, sparse_values: T, sparse_dense_shape: int64",
    types={"T": dtypes.PLAIN, **_SPLITS},
    kernel=_to_sparse,
    shape=_sparse_shapes,
    saves="rt_dense_values",
    gradient=_sparse_gradient,
)


def _range_shapes(*bounds: Any, Tsplits: Any) -> list[Shape]:
    rows: Shape = (None,) if any(x.shape != () for x in bounds) else (1,)
    for x in bounds:
        rows = shapes.merge(rows, x.shape or None)
    return [(None if not rows or rows[0] is None else rows[0] + 1,), (None,)]


def _range(*bounds: Array, Tsplits: Any) -> list[Array]:
    _range_shapes(*bounds, Tsplits=Tsplits)
    starts, limits, deltas = np.broadcast_arrays(*np.atleast_1d(*bounds))
    if not deltas.all():
        raise invalid("A range needs a delta that is not zero")
    if starts.dtype.kind == "i":
        lengths = -((starts.astype(np.int64) - limits) // deltas)
    else:
        lengths = np.ceil((limits - starts) / deltas)
    lengths = np.maximum(lengths, 0)
    if not (total := lengths.sum(dtype=np.float64)) <= Tsplits.max:
        raise invalid(f"The ranges would have {total} elements")
    indices.check_room([int(total)], np.dtype(np.int64).itemsize)
    lengths = lengths.astype(np.int64)
    splits = splits_of(lengths)
    steps = columns_of(splits).astype(starts.dtype)
    return [splits, starts.repeat(lengths) + steps * deltas.repeat(lengths)]


RaggedRange = Op(
    "RaggedRange",
    "starts: T, limits: T, deltas: T",
    "rt_nested_splits: Tsplits, rt_dense_values: T",
    types={"T": dtypes.INDICES | dtypes.FLOATS - {dtypes.float16}, **_SPLITS},
    attrs={"Tsplits": dtypes.int64},
    kernel=_range,
    shape=_range_shapes,
    gradient=not_differentiable,
)


def _uniform_splits(shape: Sequence[int]) -> list[Array]:
    """The splits that make of a dense array's axes ragged ones."""
    counts = np.cumprod(shape)
    return [np.arange(count + 1) * width for count, width in zip(counts, shape[1:], strict=False)]


def _gather(*arrays: Array, OUTPUT_RAGGED_RANK: int) -> list[Array]:
    *nested, values, chosen = arrays
    _check_nested(nested, values)
    places.check(chosen, len(nested[0]) - 1, "indices")
    results, rows = _uniform_splits(chosen.shape), chosen.ravel()
    for splits in nested:
        lengths = splits[rows + 1] - splits[rows]
        results.append(splits_of(lengths))
        rows = splits[rows].repeat(lengths) + columns_of(results[-1])
    results = results if chosen.ndim else results[1:]
    if len(results) != OUTPUT_RAGGED_RANK:
        raise invalid(f"OUTPUT_RAGGED_RANK must be {len(results)}, not {OUTPUT_RAGGED_RANK}")
    return [*results, values.take(rows, 0)]


def _gather_shapes(*operands: Operand, OUTPUT_RAGGED_RANK: int) -> list[Shape]:
    values = operands[-2].shape
    return [*[(None,)] * OUTPUT_RAGGED_RANK, None if values is None else (None, *values[1:])]


def _gather_gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> list[Any]:
    *nested, values, chosen = forward.inputs
    result = None
    if upstream[-1] is not None:
        count = measures.shape(values)[0]
        rows = RaggedGather(*nested, ranges.range(count), chosen, **forward.attrs)[-1]
        result = unsorted_segment_sum(upstream[-1], rows, count)
    return [*[None] * len(nested), result, None]


RaggedGather: Op = Op(
    "RaggedGather",
    "params_nested_splits: PARAMS_RAGGED_RANK*Tsplits, params_dense_values: Tvalues, "
    "indices: Tindices",
    "output_nested_splits: OUTPUT_RAGGED_RANK*Tsplits, output_dense_values: Tvalues",
    types={"Tvalues": dtypes.PLAIN, "Tindices": dtypes.INDICES, **_SPLITS},
    attrs={"OUTPUT_RAGGED_RANK": Attr("int")},
    kernel=_gather,
    shape=_gather_shapes,
    saves="params_nested_splits params_dense_values indices",
    gradient=_gather_gradient,
)
