"""The base of sparse and ragged tensors, which no op takes whole."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from keenflow.core import nest
from keenflow.core.shapes import Shape

if TYPE_CHECKING:
    from keenflow.core.dtypes import DType
    from keenflow.core.op import Op
    from keenflow.core.tensor import Tensor


class CompositeTensor(nest.Composite):
    """A tensor that is held as its values and their places."""

    # As for a tensor, so that `array * x` reaches the reflected operator.
    __array_priority__ = 100
    # What makes a dense tensor of it, for error messages.
    _DENSIFIER: str
    _shape: Shape

    @property
    def _dtype(self) -> "DType":
        raise NotImplementedError

    def _takes(self, op: "Op") -> bool:
        """Whether running `op` on the values alone gives the right result."""
        raise NotImplementedError

    def _mapped(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """An elementwise function of `arguments`, of which this is one."""
        raise NotImplementedError

    def _covering(self, other: Any) -> Any:
        """This one, with no `_static` claim that is not also true of `other`."""
        return self._rebuilt(self._components(), [other])

    def _sizes(self) -> "Tensor":
        """The dense shape, as an int64 vector."""
        raise NotDense(self)

    def _size(self) -> "Tensor":
        """The number of elements, as an int64 scalar."""
        raise NotImplementedError


class NotDense(ValueError):
    """A sparse or ragged tensor was given where only a dense one will do."""

    def __init__(self, value: CompositeTensor, taker: str = "This operation") -> None:
        super().__init__(
            f"{taker} takes dense tensors, not a {type(value).__name__}. Convert it with "
            f"{value._DENSIFIER}, or work on its values."
        )
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return ValueError, self.args
