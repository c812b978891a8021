"""`tf.RaggedTensorSpec`."""

from collections.abc import Sequence
from typing import Any

from keenflow.core import dtypes, shapes
from keenflow.core.dtypes import DType
from keenflow.core.tensor import Tensor
from keenflow.core.tensor_shape import TensorShape, as_shape
from keenflow.core.tensor_spec import TensorSpec
from keenflow.core.type_spec import CompositeSpec
from keenflow.ops.ragged.tensor import RaggedTensor, assembled


class RaggedTensorSpec(CompositeSpec):
    """Describes ragged tensors. By default every axis but the first is ragged."""

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        ragged_rank: int | None = None,
        row_splits_dtype: Any = dtypes.int64,
        flat_values_spec: Any = None,
    ) -> None:
        if flat_values_spec is not None:
            raise NotImplementedError("`flat_values_spec` is not built: the values are a tensor.")
        self._shape = as_shape(shape)
        if ragged_rank is None:
            if self._shape is None:
                raise ValueError("Give `ragged_rank`, or a `shape` of known rank.")
            ragged_rank = len(self._shape) - 1
        if ragged_rank < 0 or (self._shape is not None and ragged_rank >= len(self._shape)):
            raise ValueError(f"The shape {self.shape} cannot have {ragged_rank} ragged axes.")
        self._ragged_rank = ragged_rank
        self._dtype, self._splits_dtype = map(dtypes.as_dtype, (dtype, row_splits_dtype))

    @classmethod
    def from_value(cls, value: RaggedTensor) -> "RaggedTensorSpec":
        return value._type_spec

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self._shape)

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def ragged_rank(self) -> int:
        return self._ragged_rank

    @property
    def row_splits_dtype(self) -> DType:
        return self._splits_dtype

    @property
    def value_type(self) -> type:
        return RaggedTensor if self._ragged_rank else Tensor

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        other = getattr(spec_or_value, "_type_spec", spec_or_value)
        if not isinstance(other, RaggedTensorSpec):
            return not self._ragged_rank and self._components()[0].is_compatible_with(other)
        return (
            other._dtype is self._dtype
            and (other._ragged_rank, other._splits_dtype) == (self._ragged_rank, self._splits_dtype)
            and shapes.compatible(self._shape, other._shape)
        )

    def _components(self) -> Sequence[TensorSpec]:
        sizes, depth = self._shape, self._ragged_rank
        if not depth:
            return [TensorSpec(sizes, self._dtype)]
        count = None if sizes is None or sizes[0] is None else sizes[0] + 1
        splits = [TensorSpec([n], self._splits_dtype) for n in [count, *[None] * (depth - 1)]]
        return [TensorSpec(sizes and (None, *sizes[depth + 1 :]), self._dtype), *splits]

    def _rebuilt(self, components: Sequence[Any], others: Sequence[Any] = ()) -> Any:
        return assembled(components, self._static())

    def _static(self) -> Any:
        return (self._shape or (None,) * (self._ragged_rank + 1))[1 : self._ragged_rank + 1]

    def _fits(self, static: Any) -> bool:
        return shapes.covers(static, self._static())

    def __repr__(self) -> str:
        return (
            f"RaggedTensorSpec({self.shape!r}, {self._dtype!r}, {self._ragged_rank}, "
            f"{self._splits_dtype!r})"
        )
