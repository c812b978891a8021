"""Tensors. They are immutable, so ops may share arrays between them freely."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from keenflow.core.dtypes import DType
from keenflow.core.shapes import Shape
from keenflow.core.tensor_shape import TensorShape

Array: TypeAlias = np.ndarray[Any, Any]


class TensorLike:
    """What ops accept as a tensor without a copy: a tensor or a variable.

    The ops layer installs the operators on this class.
    """

    __slots__ = ("__weakref__",)

    # Above ndarray's, so that `array * tensor` reaches the tensor's reflected operator.
    __array_priority__ = 100

    _dtype: DType

    def _as_tensor(self) -> "Tensor":
        raise NotImplementedError

    def _identity(self) -> "Tensor":
        """The tensor that stands for this object on a tape: itself, or a variable's handle."""
        raise NotImplementedError

    @property
    def dtype(self) -> DType:
        return self._dtype

    if TYPE_CHECKING:

        def __add__(self, other: Any) -> "Tensor": ...
        def __radd__(self, other: Any) -> "Tensor": ...
        def __sub__(self, other: Any) -> "Tensor": ...
        def __rsub__(self, other: Any) -> "Tensor": ...
        def __mul__(self, other: Any) -> "Tensor": ...
        def __rmul__(self, other: Any) -> "Tensor": ...
        def __truediv__(self, other: Any) -> "Tensor": ...
        def __rtruediv__(self, other: Any) -> "Tensor": ...
        def __floordiv__(self, other: Any) -> "Tensor": ...
        def __mod__(self, other: Any) -> "Tensor": ...
        def __neg__(self) -> "Tensor": ...
        def __getitem__(self, index: Any) -> "Tensor": ...


class Tensor(TensorLike):
    """A value: computed already (`EagerTensor`), or to be computed by a traced function."""

    # `_node` is the tensor's place in the records of the tapes that track it, or None.
    __slots__ = ("_dtype", "_node")

    _node: Any

    @property
    def _shape(self) -> Shape:
        raise NotImplementedError

    @property
    def _known(self) -> Array | None:
        """The elements as far as they are known now. See `Operand.value`."""
        raise NotImplementedError

    def _alias(self, node: Any) -> "Tensor":
        """A new tensor object for the same value, with another place on the tapes."""
        raise NotImplementedError

    def _as_tensor(self) -> "Tensor":
        return self

    def _identity(self) -> "Tensor":
        return self

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self._shape)


class EagerTensor(Tensor):
    """A tensor that holds its elements. There is no `__init__`, since ops make so many."""

    __slots__ = ("_value",)

    _value: Array

    @property
    def _shape(self) -> tuple[int, ...]:
        return self._value.shape

    @property
    def _known(self) -> Array:
        return self._value

    def _alias(self, node: Any) -> "EagerTensor":
        alias = EagerTensor()
        alias._value = self._value
        alias._dtype = self._dtype
        alias._node = node
        return alias

    def numpy(self) -> Any:
        """A writable copy of the elements; a scalar for rank 0."""
        value = self._value
        return value.copy() if value.ndim else value[()]


def wrap(value: Array, dtype: DType) -> EagerTensor:
    """A tensor that takes over `value`, to which nobody may write again."""
    tensor = EagerTensor()
    tensor._value = value
    tensor._dtype = dtype
    tensor._node = None
    return tensor
