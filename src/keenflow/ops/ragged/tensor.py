"""`tf.RaggedTensor`: rows of different lengths, held as their values and the splits between."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.composite_tensors import CompositeTensor
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.op import Op
from keenflow.core.shapes import Shape
from keenflow.core.tensor import EagerTensor, Tensor, TensorLike
from keenflow.core.tensor_shape import TensorShape
from keenflow.ops import batching, comparison, creation, measures, piecewise
from keenflow.ops.cast import cast
from keenflow.ops.gathering import gather
from keenflow.ops.ragged import broadcasting, indexing, rows
from keenflow.ops.ragged.constructors import Constructors
from keenflow.ops.ragged.ops import RaggedTensorToSparse, RaggedTensorToTensor
from keenflow.ops.reduce import reduce_max, reduce_prod
from keenflow.ops.sparse.tensor import SparseTensor, shaped

if TYPE_CHECKING:
    from keenflow.ops.ragged.spec import RaggedTensorSpec

__all__ = ["RaggedTensor"]


class RaggedTensor(Constructors, CompositeTensor):
    """Row `i` is `values[row_splits[i]:row_splits[i + 1]]`. The values may be ragged in turn.

    Make one with `tf.ragged.constant` or one of the `from_` methods.
    """

    _DENSIFIER = "its to_tensor()"
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, values: Any, row_partition: Any, internal: bool = False) -> None:
        if not internal:
            raise ValueError("Make a RaggedTensor with tf.ragged.constant or a from_ method.")
        self._values = values
        # `_width` is the length of every row, if that is known to be the same.
        self._splits, self._width = row_partition
        count = (self._splits._shape or (None,))[0]
        inner = values._shape
        outer = None if count is None else count - 1, self._width
        self._shape = None if inner is None else (*outer, *inner[1:])

    # Its parts

    @property
    def values(self) -> Any:
        return self._values

    @property
    def row_splits(self) -> Tensor:
        splits: Tensor = self._splits
        return splits

    @property
    def uniform_row_length(self) -> Tensor | None:
        return None if self._width is None else to_tensor(self._width, self._splits._dtype)

    @property
    def _levels(self) -> list["RaggedTensor"]:
        return [self, *(self._values._levels if isinstance(self._values, RaggedTensor) else ())]

    @property
    def flat_values(self) -> Tensor:
        values: Tensor = self._levels[-1]._values
        return values

    @property
    def nested_row_splits(self) -> tuple[Tensor, ...]:
        return tuple(level._splits for level in self._levels)

    @property
    def ragged_rank(self) -> int:
        return len(self._levels)

    @property
    def dtype(self) -> DType:
        return self.flat_values._dtype

    _dtype = dtype

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self._shape)

    def get_shape(self) -> TensorShape:
        return self.shape

    def nrows(self, out_type: Any = None, name: str | None = None) -> Tensor:
        return measures.size(self._splits, out_type or self._splits._dtype) - 1

    def row_starts(self, name: str | None = None) -> Tensor:
        return self.row_splits[:-1]

    def row_limits(self, name: str | None = None) -> Tensor:
        return self.row_splits[1:]

    def row_lengths(self, axis: int = 1, name: str | None = None) -> Any:
        """The length of each row along `axis`. The result has the axes before that one."""
        axis = self._axis(axis)
        if axis <= 1:
            return rows.lengths_of(self._splits) if axis else self.nrows()
        if isinstance(self._values, RaggedTensor):
            return self.with_values(self._values.row_lengths(axis - 1))
        sizes = measures.shape(self._values, self._splits._dtype)
        return self.with_values(creation.fill(sizes[: axis - 1], sizes[axis - 1]))

    def nested_row_lengths(self, name: str | None = None) -> tuple[Tensor, ...]:
        return tuple(map(rows.lengths_of, self.nested_row_splits))

    def value_rowids(self, name: str | None = None) -> Tensor:
        return rows.row_splits_to_segment_ids(self._splits)

    def nested_value_rowids(self, name: str | None = None) -> tuple[Tensor, ...]:
        return tuple(level.value_rowids() for level in self._levels)

    def bounding_shape(
        self, axis: Any = None, name: str | None = None, out_type: Any = None
    ) -> Tensor:
        """The smallest dense shape that holds it, or the sizes at `axis` of that."""
        widths = [
            piecewise.maximum(reduce_max(level.row_lengths()), level._width or 0)
            for level in self._levels
        ]
        dtype = dtypes.as_dtype(out_type or self._splits._dtype)
        inner = measures.shape(self.flat_values)[1:]
        sizes = batching.joined([self.nrows(), *widths], inner, dtype=dtype)
        return sizes if axis is None else gather(sizes, axis)

    def _axis(self, axis: int) -> int:
        if self._shape is None and axis >= 0:
            return axis
        if self._shape is None or not -len(self._shape) <= axis < len(self._shape):
            raise ValueError(f"A ragged tensor of shape {self.shape} has no axis {axis}")
        return axis % len(self._shape)

    # Others like it

    def with_values(self, new_values: Any) -> "RaggedTensor":
        """The same rows of other values."""
        values = self._as_values(new_values, self._splits._dtype)
        values.shape[:1].assert_is_compatible_with(self._values.shape[:1])
        return RaggedTensor(values, (self._splits, self._width), True)

    def with_flat_values(self, new_values: Any) -> "RaggedTensor":
        for level in reversed(self._levels):
            new_values = level.with_values(new_values)
        return new_values

    def with_row_splits_dtype(self, dtype: Any) -> "RaggedTensor":
        if dtypes.as_dtype(dtype) not in dtypes.INDICES:
            raise ValueError(f"Row splits are int32 or int64, not {dtype!r}")
        splits = [cast(x, dtype) for x in self.nested_row_splits]
        return self._rebuilt([self.flat_values, *splits])

    def merge_dims(self, outer_axis: int, inner_axis: int) -> Any:
        """With the axes from `outer_axis` to `inner_axis` made one."""
        outer, inner = self._axis(outer_axis), self._axis(inner_axis)
        if outer > inner:
            raise ValueError(f"`outer_axis` = {outer_axis} is past `inner_axis` = {inner_axis}")
        return _merged(self, outer, inner)

    # Conversions

    def to_tensor(
        self, default_value: Any = None, name: str | None = None, shape: Any = None
    ) -> Any:
        """A dense tensor, padded with `default_value`, and cut or padded to `shape`."""
        wanted = self.shape if shape is None else shape
        if isinstance(wanted, TensorShape):
            wanted = wanted._dims
        if isinstance(wanted, list | tuple):
            wanted = batching.joined([-1 if n is None else n for n in wanted], dtype=dtypes.int64)
        default = creation.zeros((), self.dtype) if default_value is None else default_value
        return RaggedTensorToTensor(
            -1 if wanted is None else wanted,
            self.flat_values,
            to_tensor(default, self.dtype),
            *self.nested_row_splits,
            row_partition_types=("ROW_SPLITS",) * self.ragged_rank,
        )

    def to_sparse(self, name: str | None = None) -> SparseTensor:
        parts = RaggedTensorToSparse(*self.nested_row_splits, self.flat_values)
        return shaped(parts, self._shape and (self._shape[0], *[None] * (len(self._shape) - 1)))

    def _cut(self, values: Any) -> list[Any]:
        return [values[start:stop] for start, stop in pairwise(self._splits.numpy().tolist())]

    def _is_eager(self) -> bool:
        return all(isinstance(x, EagerTensor) for x in self._components())

    def _eager_values(self) -> Any:
        if not self._is_eager():
            raise ValueError("A traced RaggedTensor has no elements yet.")
        return self._values

    def to_list(self) -> list[Any]:
        """Nested lists of Python values."""
        values = self._eager_values()
        is_ragged = isinstance(values, RaggedTensor)
        return self._cut(values.to_list() if is_ragged else values.numpy().tolist())

    def numpy(self) -> Any:
        """An array of arrays, or a plain one if the rows are equally long."""
        values = self._eager_values().numpy()
        cut = self._cut(values)
        if len(lengths := set(map(len, cut))) <= 1:
            return values.reshape(len(cut), max(lengths, default=0), *values.shape[1:])
        return np.fromiter(cut, object, len(cut))

    def __getitem__(self, key: Any) -> Any:
        return indexing.getitem(self, key)

    def __iter__(self) -> Iterator[Any]:
        if (count := (self._splits._shape or (None,))[0]) is None:
            raise TypeError("Cannot iterate over a RaggedTensor whose length is unknown.")
        return (self[row] for row in range(count - 1))

    def __bool__(self) -> bool:
        raise TypeError("A RaggedTensor has no truth value.")

    def __repr__(self) -> str:
        if self._is_eager():
            return f"<tf.RaggedTensor {self.to_list()}>"
        return f"tf.RaggedTensor(values={self._values!s}, row_splits={self._splits!s})"

    # As a composite

    def _components(self) -> Sequence[Tensor]:
        return self.flat_values, *self.nested_row_splits

    def _rebuilt(self, components: Sequence[Any], others: Sequence[Any] = ()) -> "RaggedTensor":
        widths = self._static()
        for other in others:
            widths = shapes.generalize(widths, other._static())
        return assembled(components, widths)

    def _loop_shapes(self) -> Sequence[Shape]:
        inner = self.flat_values._shape
        deeper = [(None,)] * (self.ragged_rank - 1)
        return [inner and (None, *inner[1:]), self._splits._shape, *deeper]

    def _static(self) -> Any:
        return tuple(level._width for level in self._levels)

    def _fits(self, static: Any) -> bool:
        return shapes.covers(static, self._static())

    @property
    def _type_spec(self) -> "RaggedTensorSpec":
        from keenflow.ops.ragged.spec import RaggedTensorSpec

        return RaggedTensorSpec(self._shape, self.dtype, self.ragged_rank, self._splits._dtype)

    def _takes(self, op: Op) -> bool:
        return op.batch is batching.elementwise or op in (comparison.Equal, comparison.NotEqual)

    def _mapped(self, function: Callable[..., Any], *arguments: Any) -> Any:
        flat, partitions = broadcasting.flattened(arguments, self)
        result = function(*flat)
        for partition in reversed(partitions):
            result = RaggedTensor(self._as_values(result, partition[0]._dtype), partition, True)
        return result

    def _overload(self, name: str) -> Callable[..., Any] | None:
        from keenflow.ops.ragged.overloads import OVERLOADS  # They are written on this class.

        return OVERLOADS.get(name)

    def _size(self) -> Tensor:
        return measures.size(self.flat_values, dtypes.int64)


def assembled(components: Sequence[Any], widths: Sequence[int | None]) -> Any:
    """The inverse of `_components`. With no widths it gives the dense values."""
    values, *nested = components
    for partition in reversed(list(zip(nested, widths, strict=True))):
        values = RaggedTensor(values, partition, True)
    return values


def _merged(x: Any, outer: int, inner: int) -> Any:
    if outer == inner:
        return x
    if not isinstance(x, RaggedTensor):
        sizes = measures.shape(x)
        merged = [reduce_prod(sizes[outer : inner + 1])]
        return batching.reshaped(x, sizes[:outer], merged, sizes[inner + 1 :])
    values = x.values
    if outer != 1:
        values = _merged(values, max(outer - 1, 0), inner - 1)
        return x.with_values(values) if outer else values
    if isinstance(values, RaggedTensor):
        values, splits = values.values, gather(values.row_splits, x.row_splits)
    else:
        splits = x.row_splits * measures.shape(values, x.row_splits._dtype)[1]
        values = _merged(values, 0, 1)
    return _merged(RaggedTensor(values, (splits, None), True), 1, inner - 1)


def _operator(name: str) -> Callable[..., Any]:
    method = getattr(TensorLike, name)

    def apply(x: RaggedTensor, *other: Any) -> Any:
        if other and other[0] is None:
            return NotImplemented
        return x._mapped(method, x, *other)

    return apply


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
    setattr(RaggedTensor, f"__{_name}__", _operator(f"__{_name}__"))
    setattr(RaggedTensor, f"__r{_name}__", _operator(f"__r{_name}__"))
for _name in ("neg", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(RaggedTensor, f"__{_name}__", _operator(f"__{_name}__"))
