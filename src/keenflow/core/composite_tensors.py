"""The base of sparse and ragged tensors, which no op takes whole."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from keenflow.core import nest
from keenflow.core.shapes import Shape

if TYPE_CHECKING:
    from keenflow.core.dtypes import DType
    from keenflow.core.op import Op
    from keenflow.core.tensor import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])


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

    def _overload(self, name: str) -> Callable[..., Any] | None:
        """What stands in for the public function of that name, when it is given this tensor."""
        return None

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

    def retry(self, function: str, *arguments: Any) -> "Tensor":
        """Calls the refused tensor's own version of a public function, if it has one.

        Catching the refusal costs dense tensors nothing, as a test before each call would.
        """
        overload = self.value._overload(function)
        if overload is None:
            raise self
        # The public functions are annotated for dense tensors.
        result: Tensor = overload(*arguments)
        return result


def on_values(function: _Function) -> _Function:
    """Lets a function that is elementwise in all its tensors take ragged ones."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except NotDense as refusal:
            return refusal.retry("on_values", function, arguments, options)

    return cast(_Function, call)


def overloaded(function: _Function) -> _Function:
    """Adds `NotDense.retry` to a function that is slow enough not to mind one more call."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except NotDense as refusal:
            import inspect  # Not needed at start-up.

            given = inspect.signature(function).bind(*arguments, **options)
            given.apply_defaults()
            values = [value for key, value in given.arguments.items() if key != "name"]
            return refusal.retry(function.__name__, *values)

    return cast(_Function, call)
