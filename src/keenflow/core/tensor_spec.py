"""A description of tensors by shape and dtype, as a function's signature gives it."""

from collections.abc import Iterable
from typing import Any

from keenflow.core import dtypes, nest
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.tensor import Tensor
from keenflow.core.tensor_shape import TensorShape
from keenflow.core.type_spec import TypeSpec

__all__ = ["TensorSpec"]


class TensorSpec(TypeSpec):
    """The tensors of one dtype whose shapes fit `shape`."""

    __slots__ = ("__weakref__", "_dtype", "_name", "_shape")

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        self._shape = TensorShape(shape)
        self._dtype = dtypes.as_dtype(dtype)
        self._name = name

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> "TensorSpec":
        if not isinstance(tensor, Tensor):
            raise ValueError(f"from_tensor needs a tensor, but got {tensor!r}")
        return cls(tensor.shape, tensor.dtype, name)

    @classmethod
    def from_spec(cls, spec: "TensorSpec", name: str | None = None) -> "TensorSpec":
        return cls(spec.shape, spec.dtype, name or spec.name)

    @property
    def shape(self) -> TensorShape:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def name(self) -> str | None:
        return self._name

    @property
    def value_type(self) -> type[Tensor]:
        return Tensor

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        """Whether one tensor could fit both. Names do not count."""
        return (
            isinstance(spec_or_tensor, TensorSpec | Tensor)
            and spec_or_tensor.dtype is self._dtype
            and self._shape.is_compatible_with(spec_or_tensor.shape)
        )

    def is_subtype_of(self, other: Any) -> bool:
        """Whether `other` takes every tensor that this spec does, and has its name if any."""
        return (
            isinstance(other, TensorSpec)
            and (not self._name or self._name == other._name)
            and self._dtype is other._dtype
            and self._shape.is_subtype_of(other._shape)
        )

    def most_specific_common_supertype(self, others: Iterable[Any]) -> "TensorSpec | None":
        shape = self._shape
        for other in others:
            if not isinstance(other, TensorSpec):
                return None
            if other._dtype is not self._dtype or other._name != self._name:
                return None
            shape = shape.most_specific_compatible_shape(other._shape)
        return TensorSpec(shape, self._dtype, self._name)

    def _fields(self) -> tuple[Any, ...]:
        return self._shape._dims, self._dtype, self._name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorSpec) and self._fields() == other._fields()

    def __hash__(self) -> int:
        return hash(self._fields())

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorSpec, self._fields()

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self._shape}, dtype={self._dtype!r}, name={self._name!r})"


def type_spec_from_value(value: Any) -> TypeSpec:
    """The narrowest spec that describes the value. A composite's is its `_type_spec`."""
    if isinstance(value, nest.Composite) and hasattr(value, "_type_spec"):
        spec: TypeSpec = value._type_spec
        return spec
    try:
        return TensorSpec.from_tensor(to_tensor(value))
    except (TypeError, ValueError):
        raise TypeError(f"Could not build a TypeSpec for a {type(value).__name__}") from None
