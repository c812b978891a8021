"""`tf.IndexedSlices`: some rows of a tensor, as the gradient of picking rows is given."""

from collections.abc import Sequence
from typing import Any

from keenflow.core import dtypes, nest, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.op import REGISTRY
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.core.tensor_shape import TensorShape, as_shape
from keenflow.core.tensor_spec import TensorSpec
from keenflow.core.type_spec import CompositeSpec
from keenflow.ops import batching, joining, movement
from keenflow.ops.indices import as_tensor, known

__all__ = ["IndexedSlices", "IndexedSlicesSpec"]


class IndexedSlices(TensorLike, nest.Composite):
    """A tensor of shape `dense_shape` that is zero but for `values[i]` added to row `indices[i]`.

    An op that is given one makes it dense.
    """

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__
    __ne__ = object.__ne__

    def __init__(self, values: Any, indices: Any, dense_shape: Any = None) -> None:
        self._values, self._indices, self._dense_shape = values, indices, dense_shape

    @property
    def values(self) -> Any:
        return self._values

    @property
    def indices(self) -> Any:
        return self._indices

    @property
    def dense_shape(self) -> Any:
        return self._dense_shape

    @property
    def _dtype(self) -> DType:  # type: ignore[override]
        values = self._values
        return (values if isinstance(values, TensorLike) else to_tensor(values))._dtype

    @property
    def _shape(self) -> Shape:
        if self._dense_shape is None:
            return None
        sizes = as_tensor(self._dense_shape)
        if sizes._known is not None:
            return tuple(sizes._known.tolist())
        return (None,) * sizes._shape[0] if sizes._shape and sizes._shape[0] is not None else None

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self._shape)

    @property
    def device(self) -> str:
        return to_tensor(self._values).device

    def _as_tensor(self) -> Tensor:
        if self._dense_shape is None:
            raise ValueError(f"Cannot convert to a tensor without a `dense_shape`: {self}")
        sizes = as_tensor(self._dense_shape)
        count = (known(sizes) or sizes)[0]
        dense: Tensor = REGISTRY["UnsortedSegmentSum"](self._values, self._indices, count)
        if not shapes.is_known(dense._shape) and shapes.compatible(dense._shape, self._shape):
            dense.set_shape(self._shape)
        return dense

    def _identity(self) -> Tensor:
        raise TypeError("A gradient is taken for the `values` of an IndexedSlices, not for itself.")

    def _components(self) -> Sequence[Any]:
        parts = self._values, self._indices, self._dense_shape
        return [x if x is None or isinstance(x, TensorSpec) else to_tensor(x) for x in parts]

    def _rebuilt(self, components: Sequence[Any], others: Sequence[Any] = ()) -> "IndexedSlices":
        return IndexedSlices(*components)

    @property
    def _type_spec(self) -> "IndexedSlicesSpec":
        values, rows, sizes = self._components()
        shape = None if values._shape is None else (None, *values._shape[1:])
        size_dtype = None if sizes is None else sizes._dtype
        return IndexedSlicesSpec(shape, values._dtype, rows._dtype, size_dtype, rows._shape)

    def __neg__(self) -> "IndexedSlices":  # type: ignore[override]
        return self.with_values(-to_tensor(self._values))

    def with_values(self, values: Any) -> "IndexedSlices":
        """Other values for the same rows."""
        return IndexedSlices(values, self._indices, self._dense_shape)

    def __str__(self) -> str:
        shape = "" if self._dense_shape is None else f", dense_shape={self._dense_shape}"
        return f"IndexedSlices(indices={self._indices}, values={self._values}{shape})"


class IndexedSlicesSpec(CompositeSpec):
    """Describes `IndexedSlices`. Without a `dense_shape_dtype`, they have no `dense_shape`."""

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        indices_dtype: Any = dtypes.int64,
        dense_shape_dtype: Any = None,
        indices_shape: Any = None,
    ) -> None:
        sizes = as_shape(shape)
        rows = as_shape(TensorShape(indices_shape).with_rank(1)) or (None,)
        self._specs = (
            TensorSpec(None if sizes is None else rows + sizes[1:], dtype),
            TensorSpec(rows, indices_dtype),
            None
            if dense_shape_dtype is None
            else TensorSpec([None if sizes is None else len(sizes)], dense_shape_dtype),
        )

    @property
    def value_type(self) -> type:
        return IndexedSlices

    def _components(self) -> Sequence[Any]:
        return self._specs

    def _rebuilt(self, components: Sequence[Any], others: Sequence[Any] = ()) -> IndexedSlices:
        return IndexedSlices(*components)

    def __repr__(self) -> str:
        return f"IndexedSlicesSpec{self._specs}"


def values_of(x: Any) -> Tensor:
    """The `values` of slices, or else all of `x`."""
    return to_tensor(x.values if isinstance(x, IndexedSlices) else x)


def like(x: Any, values: Tensor) -> Any:
    """The inverse of `values_of`."""
    return x.with_values(values) if isinstance(x, IndexedSlices) else values


def of_rows(picked: Tensor, chosen: Tensor, sizes: batching.Sizes) -> IndexedSlices:
    """`picked`, shaped like the rows `chosen` of a tensor of shape `sizes`, put back there."""
    if chosen._shape is None or len(chosen._shape) != 1:
        chosen = movement.reshape(chosen, (-1,))
        picked = batching.reshaped(picked, batching.sizes_of(chosen), sizes[1:])
    return IndexedSlices(picked, chosen, as_tensor(sizes))


def joined(parts: Sequence[IndexedSlices]) -> IndexedSlices:
    """The sum of slices of one tensor, which is all of them together."""
    if len(parts) == 1:
        return parts[0]
    rows = [part.indices for part in parts]
    if len({x._dtype for x in rows}) > 1:
        rows = [batching.as_dtype(x, dtypes.int64) for x in rows]
    values = joining.concat([part.values for part in parts], 0)
    return IndexedSlices(values, joining.concat(rows, 0), parts[0].dense_shape)
