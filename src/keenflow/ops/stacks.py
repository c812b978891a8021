"""Stacks of tensors: resources that last until the end of the step that made them."""

import threading

from keenflow.core import dtypes, errors
from keenflow.core.contexts import running
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.op import REQUIRED, Effect, Op, not_differentiable
from keenflow.core.resources import make_handle
from keenflow.core.tensor import Array
from keenflow.ops.indices import require_scalar


class Stack:
    """A negative `max_size` means no limit."""

    shape = None

    def __init__(self, name: str, dtype: DType, max_size: int) -> None:
        self._title = f"The stack {name!r}" if name else "The stack"
        self._dtype = dtype
        self._max_size = max_size
        self._arrays: list[Array] | None = []
        self._exists = True
        self._lock = threading.Lock()

    def push(self, array: Array) -> Array:
        with self._lock:
            arrays = self._open(dtypes.as_dtype(array.dtype))
            if len(arrays) == self._max_size:
                raise invalid(f"{self._title} is full: its max_size is {self._max_size}")
            arrays.append(array)
        return array

    def pop(self, dtype: DType) -> Array:
        with self._lock:
            arrays = self._open(dtype)
            if not arrays:
                raise invalid(f"{self._title} is empty")
            return arrays.pop()

    def seal(self) -> None:
        """Drops the elements and takes no more. The stack still exists."""
        with self._lock:
            self._check_exists()
            self._arrays = None

    def close(self) -> bool:
        """Destroys the stack. False if that had been done."""
        with self._lock:
            existed, self._exists, self._arrays = self._exists, False, None
        return existed

    def _check_exists(self) -> None:
        if not self._exists:
            message = f"{self._title} does not exist: its step has ended, or it was destroyed"
            raise errors.NotFoundError(None, None, message)

    def _open(self, dtype: DType) -> list[Array]:
        self._check_exists()
        if self._arrays is None:
            raise invalid(f"{self._title} is closed")
        if dtype is not self._dtype:
            raise invalid(f"{self._title} holds {self._dtype.name}, not {dtype.name}")
        return self._arrays


def _stack(handle: Array) -> Stack:
    stack = handle.item()
    if type(stack) is not Stack:
        raise invalid(f"Expected the handle of a stack, not of a {type(stack).__name__}")
    return stack


def _make_stack(max_size: Array, elem_type: DType, stack_name: str) -> Array:
    require_scalar(max_size.shape, "max_size")
    stack = Stack(stack_name, elem_type, int(max_size))
    running().context._close_with_step(stack)
    return make_handle(stack)._value


StackV2 = Op(
    "StackV2",
    "max_size: int32",
    "handle: resource",
    types={"elem_type": dtypes.PLAIN},
    attrs={"elem_type": REQUIRED, "stack_name": ""},
    effects=Effect.READ | Effect.LOCAL,
    kernel=_make_stack,
    shape=lambda max_size, **attrs: (),
    gradient=not_differentiable,
)

StackPushV2 = Op(
    "StackPushV2",
    "handle: resource, elem: T",
    "output: T",
    types={"T": dtypes.PLAIN},
    attrs={"swap_memory": False},
    effects=Effect.WRITE,
    kernel=lambda handle, elem, swap_memory: _stack(handle).push(elem),
    shape=lambda handle, elem, swap_memory: elem.shape,
)

StackPopV2 = Op(
    "StackPopV2",
    "handle: resource",
    "elem: elem_type",
    types={"elem_type": dtypes.PLAIN},
    attrs={"elem_type": REQUIRED},
    effects=Effect.READ | Effect.WRITE,
    kernel=lambda handle, elem_type: _stack(handle).pop(elem_type),
    shape=lambda handle, elem_type: None,
    gradient=not_differentiable,
)

StackCloseV2 = Op(
    "StackCloseV2",
    "handle: resource",
    "",
    effects=Effect.WRITE,
    kernel=lambda handle: _stack(handle).seal(),
    shape=lambda handle: (),
    gradient=not_differentiable,
)
