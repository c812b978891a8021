"""Tensors. They are immutable, so ops may share arrays between them freely."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from keenflow.core import dtypes, errors
from keenflow.core.composite_tensors import CompositeTensor
from keenflow.core.device_spec import HOST_NAME
from keenflow.core.dtypes import DType
from keenflow.core.shapes import Shape
from keenflow.core.tensor_shape import TensorShape, of_sizes

__all__ = ["Tensor", "is_tensor"]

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

    @property
    def device(self) -> str:
        return HOST_NAME

    def ref(self) -> "Reference":
        """A stand-in that is hashed and compared by identity, for use in sets and as a key."""
        return Reference(self)

    def __hash__(self) -> NoReturn:
        raise TypeError("A tensor or a variable is unhashable. Use its ref() as the key.")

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
        def __rfloordiv__(self, other: Any) -> "Tensor": ...
        def __mod__(self, other: Any) -> "Tensor": ...
        def __rmod__(self, other: Any) -> "Tensor": ...
        def __pow__(self, other: Any) -> "Tensor": ...
        def __rpow__(self, other: Any) -> "Tensor": ...
        def __matmul__(self, other: Any) -> "Tensor": ...
        def __rmatmul__(self, other: Any) -> "Tensor": ...
        def __lt__(self, other: Any) -> "Tensor": ...
        def __le__(self, other: Any) -> "Tensor": ...
        def __gt__(self, other: Any) -> "Tensor": ...
        def __ge__(self, other: Any) -> "Tensor": ...
        def __and__(self, other: Any) -> "Tensor": ...
        def __or__(self, other: Any) -> "Tensor": ...
        def __xor__(self, other: Any) -> "Tensor": ...
        def __invert__(self) -> "Tensor": ...
        def __abs__(self) -> "Tensor": ...
        def __neg__(self) -> "Tensor": ...
        def __iter__(self) -> Iterator["Tensor"]: ...
        def __getitem__(self, index: Any) -> "Tensor": ...


class ForeignTensor:
    """A library's class that counts as a tensor, and makes one in its `__tf_tensor__`.

    Keras's variables are such. They wrap a variable, whose `handle` they show.
    """


class Reference:
    """What `ref()` returns. It keeps its tensor or variable alive."""

    __slots__ = ("_target",)

    def __init__(self, target: TensorLike) -> None:
        self._target = target

    def deref(self) -> TensorLike:
        return self._target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and other._target is self._target

    def __lt__(self, other: "Reference") -> bool:
        """An arbitrary but fixed order, since a nest sorts the keys of its dicts."""
        if not isinstance(other, Reference):
            return NotImplemented
        return id(self._target) < id(other._target)

    def __hash__(self) -> int:
        return id(self._target)

    def __repr__(self) -> str:
        return f"<Reference wrapping {self._target!r}>"


class Tensor(TensorLike):
    """A value: computed already (`EagerTensor`), or to be computed by a traced function."""

    # `_node` is the tensor's place in the records of the tapes that track it, or None.
    # `_sliced_from` is set only on a slice of a variable, for its `assign`.
    # `__dict__` is for the notes that libraries leave on tensors, such as Keras's masks.
    __slots__ = ("__dict__", "_dtype", "_node", "_sliced_from")

    _node: Any
    _sliced_from: Any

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
        return of_sizes(self._shape)

    def get_shape(self) -> TensorShape:
        return self.shape

    @property
    def ndim(self) -> int | None:
        shape = self._shape
        return None if shape is None else len(shape)

    if TYPE_CHECKING:
        # For editors, which cannot know that an op's result is an `EagerTensor`.
        def numpy(self) -> Any: ...
        def set_shape(self, shape: Any) -> None: ...
        def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array: ...
        def __len__(self) -> int: ...
        def __int__(self) -> int: ...
        def __float__(self) -> float: ...
        def __index__(self) -> int: ...


class EagerTensor(Tensor):
    """A tensor that holds its elements. There is no `__init__`, since ops make so many.

    One of exactly this class is ready, and on CPU:0. The subclasses are in `device_tensors`.
    """

    # `_literal` is unset on most tensors. See `is_literal`.
    __slots__ = ("_literal", "_value")

    _literal: bool
    _value: Array

    @property
    def _held(self) -> Shape:
        """For a variable's handle, the shape of the variable."""
        held: Shape = self._value.item().shape
        return held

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
        if self._dtype in dtypes.OPAQUE:
            raise errors.invalid(
                f"A tensor of dtype {self._dtype.name} cannot be converted to a NumPy array"
            )
        value = self._value
        return value.copy() if value.ndim else value[()]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """A copy; or a read-only view if NumPy forbids one."""
        if self._dtype in dtypes.OPAQUE:
            self.numpy()
        if copy is not False:
            return np.array(self._value, dtype, order="C")
        view = np.asarray(self._value, dtype, copy=False).view()
        view.flags.writeable = False
        return view

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        from keenflow.core import dlpack  # It needs devices, and devices need tensors.

        return dlpack.export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        from keenflow.core import dlpack

        return dlpack.device_of(self)

    @property
    def backing_device(self) -> str:
        return self.device

    def set_shape(self, shape: Any) -> None:
        """Only checks `shape`, since this tensor's is fully known."""
        self.shape.assert_is_compatible_with(shape)

    def __len__(self) -> int:
        shape = self._shape
        if not shape or shape[0] is None:
            raise TypeError(f"A tensor of shape {self.shape} has no len()")
        return shape[0]

    def __bool__(self) -> bool:
        value = self._value
        if value.size > 1:
            raise ValueError(
                f"The truth value of a tensor of shape {self.shape} is ambiguous. Use "
                "tf.reduce_any or tf.reduce_all."
            )
        return bool(value.size and value.item())

    def _scalar(self) -> Any:
        value = self._value
        if value.ndim:
            raise TypeError(f"Only a scalar is a Python number, not a tensor of shape {self.shape}")
        return value.item()

    def __int__(self) -> int:
        return int(self._scalar())

    def __float__(self) -> float:
        return float(self._scalar())

    def __complex__(self) -> complex:
        return complex(self._scalar())

    def __index__(self) -> int:
        if self._dtype not in dtypes.INTEGERS:
            raise TypeError(f"A tensor of dtype {self._dtype.name} is not an integer")
        index: int = self._scalar()
        return index

    def __copy__(self) -> "EagerTensor":
        return self

    def __deepcopy__(self, memo: Any) -> "EagerTensor":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (np.asarray(self), self._dtype)

    def _opaque(self) -> str:
        return "<resource handle>" if self._dtype is dtypes.resource else str(self._value)

    def _text(self, show: Callable[[Any], str]) -> str:
        text = show(self.numpy())
        return f"\n{text}" if "\n" in text else text

    def __repr__(self) -> str:
        if self._dtype in dtypes.OPAQUE:
            elements = f"value={self._opaque()}"
        else:
            elements = "numpy=" + self._text(repr if self._shape else _scalar_repr)
        return f"<tf.Tensor: shape={self.shape}, dtype={self._dtype.name}, {elements}>"

    def __str__(self) -> str:
        elements = self._opaque() if self._dtype in dtypes.OPAQUE else self._text(str)
        return f"tf.Tensor({elements}, shape={self.shape}, dtype={self._dtype.name})"

    def __format__(self, spec: str) -> str:
        return format(str(self) if self._dtype in dtypes.OPAQUE else self.numpy(), spec)


def _scalar_repr(scalar: Any) -> str:
    return repr(scalar.item() if isinstance(scalar, np.generic) else scalar)


def _unpickle(value: Array, dtype: DType) -> EagerTensor:
    # Pickle may hand over a buffer that its caller still holds.
    return wrap(value.astype(dtype._numpy), dtype)


def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor, a variable, or a sparse or ragged tensor."""
    return isinstance(x, TensorLike | CompositeTensor | ForeignTensor)


def wrap(value: Array, dtype: DType) -> EagerTensor:
    """A tensor that takes over `value`, to which nobody may write again."""
    tensor = EagerTensor()
    tensor._value = value
    tensor._dtype = dtype
    tensor._node = None
    return tensor


def literal(value: Array, dtype: DType) -> EagerTensor:
    """`wrap`, for a value of the program's own."""
    tensor = wrap(value, dtype)
    tensor._literal = True
    return tensor


def is_literal(tensor: Tensor) -> bool:
    """Whether the tensor only carries a Python or NumPy value to an op, as the 2 in `x * 2` does.

    Such a tensor belongs to no device: it goes wherever the op runs, under any placement policy.
    """
    return getattr(tensor, "_literal", False)
