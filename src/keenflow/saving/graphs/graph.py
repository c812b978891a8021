"""`tf.Graph`, and the default one."""

import contextlib
import functools
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from keenflow.core import dtypes, errors
from keenflow.core.convert import to_tensor
from keenflow.core.naming import name_scope, scoped
from keenflow.core.state import local, switch_context
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.core.tensor_shape import as_shape
from keenflow.formats import messages
from keenflow.formats.attr_values import attr_map
from keenflow.formats.graph_reader import NodeGraph
from keenflow.formats.graph_writer import PRODUCER
from keenflow.formats.messages import Message
from keenflow.formats.nodes import FLAT, Node, Reference, graph_reference
from keenflow.formats.origins import ModelOrigin, Resources
from keenflow.graph.ir import Value
from keenflow.graph.scratch import FuncGraph
from keenflow.ops.sparse.tensor import SparseTensor
from keenflow.saving.graphs.building import Builder
from keenflow.saving.graphs.describing import Describer
from keenflow.saving.graphs.elements import GraphTensor, Operation


class Graph:
    """Named nodes, which were imported or made by ops within `as_default`. A session runs them."""

    def __init__(self) -> None:
        self._nodes = NodeGraph()
        self._resources = Resources()
        self._describer = Describer(self._nodes)
        with switch_context(None):
            self._builder = Builder(self)
        self._values: dict[str, Sequence[Value]] = {}
        self._tensors: dict[Reference, GraphTensor] = {}
        self._operations: dict[str, Operation] = {}
        self._uses: dict[str, int] = {}
        self.finalized = False

    @contextlib.contextmanager
    def as_default(self) -> Iterator["Graph"]:
        _defaults.stack.append(self)
        try:
            with switch_context(self._builder):
                yield self
        finally:
            _defaults.stack.pop()

    def finalize(self) -> None:
        """No node may be added after this."""
        self.finalized = True

    def get_operations(self) -> list[Operation]:
        return list(map(self.get_operation_by_name, self._nodes))

    def get_operation_by_name(self, name: str) -> Operation:
        if not isinstance(name, str):
            raise TypeError(f"An operation's name is a string, not {type(name).__name__}.")
        if ":" in name:
            raise ValueError(f"The name {name!r} is that of a tensor, not of an operation.")
        if name not in self._nodes:
            raise KeyError(f"The name {name!r} refers to an Operation not in the graph.")
        return self._operations.setdefault(name, Operation(self, name))

    def get_tensor_by_name(self, name: str) -> Tensor:
        if not isinstance(name, str):
            raise TypeError(f"A tensor's name is a string, not {type(name).__name__}.")
        source, _, index = name.rpartition(":")
        if not (source and index.isdecimal()):
            raise ValueError(f"{name!r} is not a tensor's name, which is '<op_name>:<index>'.")
        if source not in self._nodes or (int(index) and int(index) >= len(self._values_of(source))):
            raise KeyError(f"The name {name!r} refers to a Tensor which does not exist.")
        return self._tensor(Reference(source, FLAT, int(index)))

    def as_graph_element(
        self, obj: Any, allow_tensor: bool = True, allow_operation: bool = True
    ) -> Any:
        """The tensor or the operation of this graph that `obj` is or names."""
        if isinstance(obj, bytes | str):
            name = obj if isinstance(obj, str) else obj.decode()
            obj = (self.get_tensor_by_name if ":" in name else self.get_operation_by_name)(name)
        if isinstance(obj, Operation | GraphTensor) and obj.graph is not self:
            raise ValueError(f"{obj.name!r} is not an element of this graph.")
        if isinstance(obj, TensorLike) and allow_tensor:
            with self.as_default():
                return self._tensor(self._builder.reference_to(obj._as_tensor()))
        if isinstance(obj, Operation) and allow_operation:
            return obj
        raise TypeError(f"Cannot take {obj!r} for a tensor or an operation here.")

    def as_graph_def(self, from_version: None = None, add_shapes: bool = False) -> Message:
        if from_version is not None:
            raise NotImplementedError("keenflow's as_graph_def has no `from_version`.")
        graph_def = self._nodes.to_graph_def()
        for node in graph_def.node if add_shapes else ():
            found = {"_output_shapes": [x.shape for x in self._values_of(node.name)]}
            for name, value in attr_map({"_output_shapes": "list(shape)"}, found).items():
                node.attr[name].CopyFrom(value)
        return graph_def

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        if mark_as_used and self.finalized:
            raise RuntimeError("Graph is finalized and cannot be modified.")
        base = found = scoped(name)
        count = self._uses.get(base, 0)
        while found in self._nodes or found in self._uses:
            count += 1
            found = f"{base}_{count}"
        if mark_as_used:
            self._uses.update({found: 0, base: count})
        return found

    def name_scope(self, name: str | None) -> name_scope:
        return name_scope(name or "")

    def _tensor(self, reference: Reference) -> GraphTensor:
        return self._tensors.setdefault(reference, GraphTensor(self, reference))

    def _values_of(self, name: str) -> Sequence[Value]:
        if name not in self._values:
            values = self._values[name] = self._describer.outputs(name)
            references = {x: Reference(name, FLAT, place) for place, x in enumerate(values)}
            self._builder.references.update(references)
        return self._values[name]

    def _value_of(self, reference: Reference) -> Value:
        values = self._values_of(reference.source)
        if (reference.member or 0) >= len(values):
            raise KeyError(f"The operation {reference.source!r} has {len(values)} outputs.")
        return values[reference.member or 0]

    def _import(
        self, graph_def: Message, origin: ModelOrigin, scope: str, mapped: Mapping[str, Tensor]
    ) -> str:
        """Adds the nodes, and returns the prefix that their names have got."""
        if self.finalized:
            raise RuntimeError("Graph is finalized and cannot be modified.")
        prefix = f"{self.unique_name(scope.removesuffix('/'))}/" if scope else scoped("")
        replaced = {graph_reference(x): self._builder.reference_to(y) for x, y in mapped.items()}
        try:
            self._nodes.add_all(graph_def, origin, prefix, replaced)
        except errors.InvalidArgumentError as error:
            raise ValueError(error.message) from None
        return prefix

    def _add_node(
        self, op: str, name: str | None, inputs: Sequence[Tensor] = (), **attrs: Any
    ) -> Operation:
        references = list(map(self._builder.reference_to, inputs))
        stated = attr_map({"dtype": "type", "shape": "shape"}, attrs)
        node = Node(self.unique_name(name or op), op, references, (), stated, "", _own_origin())
        self._nodes.add(node)
        return self.get_operation_by_name(node.name)


@functools.cache
def _own_origin() -> ModelOrigin:
    return ModelOrigin(messages.GraphDef(versions={"producer": PRODUCER}))


class _Defaults(threading.local):
    def __init__(self) -> None:
        self.stack: list[Graph] = []


_defaults = _Defaults()
_outermost = functools.cache(Graph)


def get_default_graph() -> Graph:
    """That of the innermost `as_default` on this thread, or else the process's own."""
    return _defaults.stack[-1] if _defaults.stack else _outermost()


def reset_default_graph() -> None:
    if _defaults.stack:
        raise AssertionError("Do not use tf.reset_default_graph() within `as_default`.")
    _outermost.cache_clear()
    if isinstance(local.state.context, Builder):
        disable_eager_execution()


def disable_eager_execution() -> None:
    """From now on, this thread's ops are added to the default graph."""
    local.state.context = get_default_graph()._builder
    local.state.refresh()


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor that each run must be fed."""
    attrs: dict[str, Any] = {"dtype": dtypes.as_dtype(dtype), "shape": as_shape(shape)}
    if isinstance(local.state.context, FuncGraph):
        return local.state.context.placeholder(name=name, **attrs)
    return _building("placeholder")._add_node("Placeholder", name, **attrs).outputs[0]


def sparse_placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> SparseTensor:
    """A sparse tensor whose three parts each run must be fed."""
    sizes = as_shape(shape)
    rank = None if sizes is None else len(sizes)
    parts = {
        "indices": (dtypes.int64, (None, rank)),
        "values": (dtype, (None,)),
        "shape": (dtypes.int64, (rank,)),
    }
    found = SparseTensor(*[placeholder(*x, name and f"{name}/{part}") for part, x in parts.items()])
    found.set_shape(sizes)
    return found


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """A tensor that is `input` unless it is fed."""
    x = to_tensor(input)
    x.shape.assert_is_compatible_with(shape)
    if not isinstance(local.state.context, Builder):
        return x
    attrs = {"dtype": x.dtype, "shape": as_shape(shape)}
    return get_default_graph()._add_node("PlaceholderWithDefault", name, [x], **attrs).outputs[0]


def global_variables_initializer() -> Operation:
    """An op that does nothing: a `tf.Variable` has its value from the start."""
    return get_default_graph()._add_node("NoOp", "init")


def _building(what: str) -> Graph:
    if not isinstance(local.state.context, Builder):
        raise RuntimeError(
            f"tf.{what}() is not compatible with eager execution. Call it within "
            "`with tf.Graph().as_default():`."
        )
    return local.state.context._owner
