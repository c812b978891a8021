"""Takes sparse and ragged tensors apart into rows, and puts them together, for `tf.map_fn`."""

from collections.abc import Callable, Sequence
from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor_shape import TensorShape
from keenflow.core.tensor_spec import TensorSpec
from keenflow.ops import creation, joining, measures, piecewise, ranges, reduce, sorting
from keenflow.ops.cast import cast
from keenflow.ops.ragged.spec import RaggedTensorSpec
from keenflow.ops.ragged.tensor import RaggedTensor
from keenflow.ops.sparse import layout
from keenflow.ops.sparse.tensor import SparseTensor, SparseTensorSpec, checked, shaped


def reader(x: Any) -> tuple[Any, Callable[[Any], Any]]:
    """How many rows there are, and what gives one."""
    if isinstance(x, RaggedTensor):
        return x.shape[0] or x.nrows(dtypes.int32), x.__getitem__
    x = layout.reorder(x)
    count = x.dense_shape[0]
    splits = sorting.searchsorted(x.indices[:, 0], ranges.range(count + 1))

    def read(index: Any) -> SparseTensor:
        part = slice(splits[index], splits[index + 1])
        parts = x.indices[part, 1:], x.values[part], x.dense_shape[1:]
        return shaped(parts, x._shape and x._shape[1:])

    return x.shape[0] or cast(count, dtypes.int32), read


def row_spec(x: Any) -> Any:
    if isinstance(x, RaggedTensor):
        shape = [None, *x.shape[2:]] if x.shape.rank else None
        return RaggedTensorSpec(shape, x.dtype, x.ragged_rank - 1, x.row_splits.dtype)
    return SparseTensorSpec(x.shape[1:], x.dtype)


class _RaggedRows:
    """A row is kept as its values and its lengths at each level, which are all joined."""

    def __init__(self, spec: RaggedTensorSpec) -> None:
        self._spec = spec
        lengths = [TensorSpec([None], spec.row_splits_dtype)] * (spec.ragged_rank + 1)
        inner = spec.shape[spec.ragged_rank + 1 :]
        self.piece_specs = [TensorSpec(TensorShape([None]) + inner, spec.dtype), *lengths]

    def pieces(self, index: Any, row: Any) -> list[Any]:
        depth, dtype = self._spec.ragged_rank, self._spec.row_splits_dtype
        if not isinstance(row, RaggedTensor):
            row = to_tensor(row, self._spec.dtype)
            row = RaggedTensor.from_tensor(row, ragged_rank=depth) if depth else row
        if getattr(row, "ragged_rank", 0) != depth:
            raise ValueError(f"`fn` gave a {row._type_spec}, where a {self._spec} is expected.")
        lengths = [measures.shape(row)[:1], *(row.nested_row_lengths() if depth else ())]
        return [row.flat_values if depth else row, *[cast(x, dtype) for x in lengths]]

    def joined(self, count: Any, pieces: Sequence[Any]) -> Any:
        return RaggedTensor.from_nested_row_lengths(pieces[0], pieces[1:], validate=False)


class _SparseRows:
    def __init__(self, spec: SparseTensorSpec) -> None:
        self._spec, rank = spec, spec.shape.rank
        self.piece_specs = [
            TensorSpec([None, None if rank is None else rank + 1], dtypes.int64),
            TensorSpec([None], spec.dtype),
            TensorSpec([None, rank], dtypes.int64),
        ]

    def pieces(self, index: Any, row: Any) -> list[Any]:
        row = checked(row)
        owners = creation.fill([measures.size(row.values), 1], cast(index, dtypes.int64))
        return [joining.concat([owners, row.indices], 1), row.values, row.dense_shape[None]]

    def joined(self, count: Any, pieces: Sequence[Any]) -> Any:
        largest = piecewise.maximum(reduce.reduce_max(pieces[2], 0), 0)
        sizes = joining.concat([cast([count], dtypes.int64), largest], 0)
        return SparseTensor(pieces[0], pieces[1], sizes)


def collector(spec: Any) -> _RaggedRows | _SparseRows:
    if isinstance(spec, RaggedTensorSpec):
        return _RaggedRows(spec)
    if isinstance(spec, SparseTensorSpec):
        return _SparseRows(spec)
    raise NotImplementedError(f"tf.map_fn cannot collect results of a {type(spec).__name__}.")
