"""The operations and tensors of a `tf.Graph`."""

from typing import TYPE_CHECKING, Any

from keenflow.core.tensor import Tensor
from keenflow.formats.attr_values import attr_as_python
from keenflow.formats.graph_reader import attrs_of, node_def
from keenflow.formats.nodes import FLAT, Reference
from keenflow.graph.traced_tensor import TracedTensor

if TYPE_CHECKING:
    from keenflow.saving.graphs.graph import Graph


class GraphTensor(TracedTensor):
    """Its dtype and shape are worked out when they are first asked for. It can be a key."""

    __slots__ = ("_owner", "_reference")

    def __init__(self, owner: "Graph", reference: Reference) -> None:
        self._owner = owner
        self._reference = reference
        self._graph = owner._builder.graph
        self._label = f"{reference.source}:{reference.member}"
        self._node = None

    def __getattr__(self, name: str) -> Any:
        if name not in ("_ir", "_dtype"):
            return object.__getattribute__(self, name)
        self._ir = self._owner._value_of(self._reference)
        self._dtype = self._ir.dtype
        return getattr(self, name)

    @property
    def graph(self) -> "Graph":
        return self._owner

    @property
    def op(self) -> "Operation":
        return self._owner.get_operation_by_name(self._reference.source)

    @property
    def value_index(self) -> int | None:
        return self._reference.member

    def consumers(self) -> list["Operation"]:
        """An operation is listed once for each of its inputs that this tensor is."""
        users = self._owner._nodes.users(self._reference)
        return [self._owner.get_operation_by_name(name) for name, _ in users]

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        return _session(session).run(self, feed_dict)

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other


class Operation:
    """A node of a graph."""

    def __init__(self, graph: "Graph", name: str) -> None:
        self.graph = graph
        self.name = name

    @property
    def _node(self) -> Any:
        return self.graph._nodes[self.name]

    @property
    def type(self) -> str:
        return str(self._node.op)

    @property
    def device(self) -> str:
        return str(self._node.device)

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return tuple(map(self.graph._tensor, self._node.inputs))

    @property
    def control_inputs(self) -> list["Operation"]:
        return list(map(self.graph.get_operation_by_name, self._node.after))

    @property
    def outputs(self) -> list[Tensor]:
        count = len(self.graph._values_of(self.name))
        return [self.graph._tensor(Reference(self.name, FLAT, place)) for place in range(count)]

    @property
    def node_def(self) -> Any:
        return node_def(self._node)

    def values(self) -> tuple[Tensor, ...]:
        return tuple(self.outputs)

    def get_attr(self, name: str) -> Any:
        attrs = attrs_of(self._node)
        if name not in attrs:
            raise ValueError(f"Operation {self.name!r} has no attr named {name!r}.")
        return attr_as_python(attrs[name])

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        _session(session).run(self, feed_dict)

    def __repr__(self) -> str:
        return f"<tf.Operation {self.name!r} type={self.type}>"


def _session(given: Any) -> Any:
    from keenflow.saving.graphs.sessions import get_default_session  # Sessions need graphs.

    session = given or get_default_session()
    if session is None:
        raise ValueError("No session is the default. Pass one, or use `with session.as_default()`.")
    return session
