"""`tf.SparseTensor`: the places and values of some elements of a tensor."""

from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import Any

from keenflow.core import dtypes, shapes
from keenflow.core.composite_tensors import CompositeTensor, NotDense
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.op import Op
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Tensor
from keenflow.core.tensor_shape import TensorShape, as_shape
from keenflow.core.tensor_spec import TensorSpec
from keenflow.core.type_spec import CompositeSpec
from keenflow.ops import arithmetic, piecewise, transcendental
from keenflow.ops.error_functions import Erf
from keenflow.ops.reduce import reduce_prod
from keenflow.ops.sparse.math_ops import SparseDenseCwiseDiv, SparseDenseCwiseMul

__all__ = ["SparseTensor", "SparseTensorSpec"]

_KEEP_ZEROS = {arithmetic.Neg, arithmetic.Square, transcendental.Sqrt, transcendental.Tanh, Erf}
_KEEP_ZEROS |= {piecewise.Abs, piecewise.ComplexAbs, piecewise.Sign}


class SparseTensor(CompositeTensor):
    """A tensor of shape `dense_shape` that is zero but for `values[i]` at `indices[i]`."""

    _DENSIFIER = "tf.sparse.to_dense"

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        if any(
            isinstance(x, Tensor) and x._dtype is not dtypes.int64 for x in (indices, dense_shape)
        ):
            raise TypeError("The indices and the dense shape must be int64. Use tf.cast.")
        self._indices = to_tensor(indices, dtypes.int64)
        self._values = to_tensor(values)
        self._dense_shape = to_tensor(dense_shape, dtypes.int64)
        count, rank = self._indices.shape.with_rank(2).as_list()
        self._values.shape.assert_is_compatible_with([count])
        self._dense_shape.shape.assert_is_compatible_with([rank])
        if (sizes := self._dense_shape._known) is not None:
            self._shape = tuple(None if n is None or n < 0 else n for n in sizes.tolist())
        else:
            rank = self._dense_shape.shape.merge_with([rank])[0]
            self._shape = None if rank is None else (None,) * rank

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> "SparseTensor":
        return cls(*checked(sparse_tensor_value)._components())

    @property
    def indices(self) -> Tensor:
        return self._indices

    @property
    def values(self) -> Tensor:
        return self._values

    @property
    def dense_shape(self) -> Tensor:
        return self._dense_shape

    @property
    def dtype(self) -> DType:
        return self._values._dtype

    _dtype = dtype

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self._shape)

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        self._shape = as_shape(self.shape.merge_with(shape))

    def with_values(self, new_values: Any) -> "SparseTensor":
        """Other values for the same places."""
        return shaped((self._indices, new_values, self._dense_shape), self._shape)

    def _components(self) -> Sequence[Tensor]:
        return self._indices, self._values, self._dense_shape

    def _rebuilt(self, components: Sequence[Any], others: Sequence[Any] = ()) -> "SparseTensor":
        return shaped(components, reduce(shapes.generalize, [x._shape for x in (self, *others)]))

    def _covering(self, other: Any) -> "SparseTensor":
        result = SparseTensor(*self._components())
        result._shape = shapes.generalize(self._shape, other._shape)
        return result

    def _loop_shapes(self) -> Sequence[Any]:
        rank = None if self._shape is None else len(self._shape)
        return (None, rank), (None,), (rank,)

    def _static(self) -> Hashable:
        return self._shape

    def _fits(self, static: Any) -> bool:
        return shapes.covers(static, self._shape)

    def _printed(self, components: Sequence[str]) -> str:
        return "'SparseTensor(indices={}, values={}, shape={})'".format(*components)

    @property
    def _type_spec(self) -> "SparseTensorSpec":
        return SparseTensorSpec(self._shape, self.dtype)

    def _takes(self, op: Op) -> bool:
        return op in _KEEP_ZEROS

    def _mapped(self, function: Callable[..., Any], *arguments: Any) -> "SparseTensor":
        if len(arguments) > 1:
            raise NotDense(self)
        return self.with_values(function(self._values))

    def _sizes(self) -> Tensor:
        return self._dense_shape

    def _size(self) -> Tensor:
        return reduce_prod(self._dense_shape)

    def _with_dense(self, op: Op, dense: Any) -> "SparseTensor":
        return self.with_values(op(*self._components(), to_tensor(dense, self.dtype)))

    def __mul__(self, dense: Any) -> "SparseTensor":
        return self._with_dense(SparseDenseCwiseMul, dense)

    def __truediv__(self, dense: Any) -> "SparseTensor":
        if not self.dtype.is_integer:
            return self._with_dense(SparseDenseCwiseDiv, dense)
        # Dividing by one gives each side the float dtype that `/` would.
        return self.with_values(self._values / 1) / (to_tensor(dense, self.dtype) / 1)

    def __repr__(self) -> str:
        return (
            f"SparseTensor(indices={self._indices!s}, values={self._values!s}, "
            f"dense_shape={self._dense_shape!s})"
        )


class SparseTensorSpec(CompositeSpec):
    """Describes the sparse tensors of one dtype whose dense shapes fit `shape`."""

    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32) -> None:
        self._shape = as_shape(shape)
        self._dtype = dtypes.as_dtype(dtype)

    @classmethod
    def from_value(cls, value: Any) -> "SparseTensorSpec":
        return checked(value)._type_spec

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self._shape)

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def value_type(self) -> type:
        return SparseTensor

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        return (
            isinstance(spec_or_value, SparseTensor | SparseTensorSpec)
            and spec_or_value.dtype is self._dtype
            and shapes.compatible(self._shape, spec_or_value._shape)
        )

    def _components(self) -> Sequence[TensorSpec]:
        rank = self.shape.rank
        return (
            TensorSpec([None, rank], dtypes.int64),
            TensorSpec([None], self._dtype),
            TensorSpec([rank], dtypes.int64),
        )

    def _rebuilt(self, components: Sequence[Any], others: Sequence[Any] = ()) -> SparseTensor:
        return shaped(components, self._shape)

    def _static(self) -> Hashable:
        return self._shape

    def _fits(self, static: Any) -> bool:
        return shapes.covers(static, self._shape)

    def __repr__(self) -> str:
        return f"SparseTensorSpec({self.shape!r}, {self._dtype!r})"


def shaped(parts: Sequence[Any], shape: Shape) -> SparseTensor:
    """A sparse tensor of its three parts. `shape` is believed where they do not say otherwise."""
    result = SparseTensor(*parts)
    if shapes.compatible(result._shape, shape):
        result._shape = shapes.merge(result._shape, shape)
    return result


def checked(value: Any) -> SparseTensor:
    if not isinstance(value, SparseTensor):
        raise TypeError(f"Expected a SparseTensor, but got a {type(value).__name__}.")
    return value
