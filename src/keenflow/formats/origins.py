"""Where nodes came from, and the state that the nodes of one session or model share."""

import contextlib
import contextvars
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.dtypes import DType
from keenflow.core.shapes import Shape
from keenflow.core.state import switch_context
from keenflow.core.tensor import Array, Tensor, wrap
from keenflow.core.tensor_shape import TensorShape, as_shape
from keenflow.formats.messages import Message
from keenflow.formats.outlines import Outline
from keenflow.formats.tensors import TensorReader
from keenflow.ops.variable import Variable

_is_trusted = contextvars.ContextVar("is_trusted", default=False)


@contextlib.contextmanager
def trusted() -> Iterator[None]:
    """The models and graphs that are loaded in this block may read and write any file."""
    token = _is_trusted.set(True)
    try:
        yield
    finally:
        _is_trusted.reset(token)


class Origin:
    """FunctionDefs that a program has passed. They are taken at their word, devices included."""

    def __init__(self, find: Callable[[str], Any]) -> None:
        self.find = find
        self.tensors = TensorReader()
        self.constants: dict[tuple[str, str], Tensor] = {}


class ModelOrigin(Origin):
    """A GraphDef from a file. Its devices are ignored, and it may read files only in `folder`."""

    def __init__(
        self, graph_def: Message, folder: str | None = None, op_defs: Sequence[Message] = ()
    ) -> None:
        super().__init__(self._outline)
        self.folder = folder
        self.is_trusted = _is_trusted.get()
        self.producer: int = graph_def.versions.producer
        self.library = graph_def.library
        # By the name that nodes give it. It takes their function's tensors, and the upstream.
        self.gradients: dict[str, Callable[..., Sequence[Tensor | None]]] = {}
        self._functions = {x.signature.name: x for x in self.library.function}
        self._outlines: dict[str, Outline] = {}
        self._op_defs = op_defs

    def _outline(self, name: str) -> Outline | None:
        if name not in self._outlines and name in self._functions:
            self._outlines[name] = Outline(self._functions[name], pruned=True)
        return self._outlines.get(name)

    def is_default(self, op: str, name: str, value: Message) -> bool:
        """An attribute is added to an op with a default under which the op is what it was."""
        declared = [x for op_def in self._op_defs if op_def.name == op for x in op_def.attr]
        for attr in declared:
            if attr.name == name and attr.HasField("default_value"):
                return bool(attr.default_value == value)
        return not any(x.ByteSize() if f.message_type else x for f, x in value.ListFields())


class Resources:
    """The variables and tables that nodes name. Each is made once, outside any trace.

    `overrides` has handlers that take the place of ops. `trainable` names the nodes whose
    variables tapes watch, and `by_node` has the variable of each node that has been read.
    """

    def __init__(self) -> None:
        self.trainable: set[str] = set()
        self.overrides: Mapping[str, Any] = {}
        self.by_node: dict[str, Variable] = {}
        self._made: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        with self._lock:
            if key not in self._made:
                with switch_context(None):
                    self._made[key] = make()
            return self._made[key]


class NewResources(Resources):
    """For a function whose job is to make a resource: each of its calls makes another."""

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        return make()


def stand_in(dtype: DType, shape: Shape) -> Array:
    """An array that fits the shape, for a value that nothing reads. It takes no memory."""
    element = np.array(b"" if dtype is dtypes.string else 0, dtype._numpy)
    return np.broadcast_to(element, [size or 0 for size in shape or ()])


def unset_variable(dtype: DType, shape: Any, **settings: Any) -> Variable:
    """A variable that has no value until it is assigned one."""
    shape = as_shape(shape)
    variable = Variable(wrap(stand_in(dtype, shape), dtype), shape=TensorShape(shape), **settings)
    if variable._storage is not None:
        variable._storage.close()
    return variable
