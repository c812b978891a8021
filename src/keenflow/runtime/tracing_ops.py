"""How a tracing context takes ops: the tracer that names its nodes, and the builder of one op."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, Self

from keenflow.core import errors
from keenflow.core.op import Op
from keenflow.core.operation import Operation
from keenflow.core.state import changed
from keenflow.core.tensor import Tensor, TensorLike, is_literal
from keenflow.graph.ir import Node, Value
from keenflow.graph.traced_tensor import TracedTensor
from keenflow.graph.tracing import Tracer


def out_of_order(message: str) -> errors.OpError:
    return errors.FailedPreconditionError(None, None, message)


def checked_name(name: Any, role: str) -> str:
    if not isinstance(name, str) or not name or ":" in name:
        raise errors.invalid(f"The name of {role} must be a string with no ':', not {name!r}")
    return name


class NamingTracer(Tracer):
    """Gives each node a name of its own, and captures nothing but literals."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.labels: dict[Value | Node, str] = {}
        self.is_finalized = False
        self._taken: set[str] = set()
        # The name for the next node, or with a final "/" the prefix of the next ones.
        self._asked = ""
        self._last_name = ""

    def check_open(self) -> None:
        if self.is_finalized:
            raise out_of_order(f"The tracing context {self.graph.name!r} has been finalized")

    def check_input(self, tensor: Any) -> None:
        is_own = isinstance(tensor, TracedTensor) and tensor._graph is self.graph
        if not (is_own or is_literal(tensor)):
            traced = isinstance(tensor, TracedTensor)
            kind = "a tensor of another trace" if traced else "an eager tensor or variable"
            raise errors.invalid(
                f"The trace {self.graph.name!r} cannot take {kind}. Add a parameter for it, or "
                "give a constant as a Python or NumPy value"
            )

    def parameter(self, value: Value, name: str, actual: Tensor | None = None) -> TracedTensor:
        self.check_open()
        tensor = super().parameter(value, name, actual)
        self.labels[value] = tensor.name
        return tensor

    def execute(self, op: Op, inputs: Sequence[Tensor], attrs: Mapping[str, Any]) -> list[Tensor]:
        self.check_open()
        outputs = super().execute(op, inputs, attrs)
        node = self.graph.nodes[-1]
        self.labels[node] = name = self._last_name
        self.labels.update({value: f"{name}:{i}" for i, value in enumerate(node.outputs)})
        return outputs

    def value_of(self, tensor: Tensor) -> Value:
        self.check_input(tensor)
        value = super().value_of(tensor)
        self.labels.setdefault(value, "a constant")
        return value

    def variable_created(self, variable: Any) -> NoReturn:
        raise errors.invalid(
            f"The trace {self.graph.name!r} cannot make a tf.Variable. Add a resource parameter"
        )

    @contextmanager
    def naming(self, name: str, is_call: bool) -> Iterator[None]:
        """A call is inlined, so its name is the prefix of those of its nodes."""
        self._asked = self._unique(name) + "/" if is_call else name
        try:
            yield
        finally:
            self._asked = ""

    def _unique(self, name: str) -> str:
        wanted = self._asked + name if self._asked.endswith("/") else self._asked or name
        while (found := super()._unique(wanted)) in self._taken:
            pass
        self._taken.add(found)
        self._last_name = found
        return found


class TracedOperation(Operation):
    """Takes its type, then at most one name for its node. Both are fixed from then on."""

    _context: Any

    def __init__(self, context: Any, name: str | None, device: str) -> None:
        self._node_name: str | None = None
        self._type: Op | None = None
        self._context, self._inputs, self._attrs, self._next = context, [], {}, None
        self.set_device(device)
        if name is not None:
            self.reset(name)

    @property
    def _op(self) -> Op:
        if self._type is None:
            raise out_of_order("The op has no type yet. Give it one with reset(name) first")
        return self._type

    @_op.setter
    def _op(self, op: Op) -> None:
        self._type = op

    def reset(self, name: str, device: str = "") -> Self:
        """Gives the op its type, with no inputs and no attributes."""
        if self._node_name is not None:
            raise out_of_order(f"The op's type cannot change once it is named {self._node_name!r}")
        return super().reset(name, device or ("" if self._type else self.device))

    def set_node_name(self, name: str) -> Self:
        """Names the op's node. A name that is taken gets a suffix, as in `add_1`."""
        if self._type is None:
            raise out_of_order("An op takes its type before its name. Call reset(name) first")
        if self._node_name is not None:
            raise out_of_order(f"The op is already named {self._node_name!r}")
        self._node_name = checked_name(name, "a node").rstrip("/") or self.name
        return self

    def set_cancellation(self, manager: Any) -> Self:
        if manager is not None:
            raise errors.invalid("An op of a trace cannot be cancelled: cancel the function's call")
        return self

    def _add(self, arg: Any, value: Any) -> None:
        if isinstance(value, TensorLike):
            self._context._tracer.check_input(value)
        super()._add(arg, value)

    def _run(self, attrs: Mapping[str, Any]) -> Sequence[Tensor]:
        is_call = self._function is not None
        # A parsed function looks for those that it calls in the thread's eager context.
        library = changed(eager=self._context._library) if is_call else changed()
        with self._context._tracer.naming(self._node_name or self.name, is_call), library:
            return super()._run(attrs)

    def __repr__(self) -> str:
        return super().__repr__() if self._type else "<Operation with no type>"
