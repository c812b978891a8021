"""`TFE_Op`: an op builder that also takes what only a graph's nodes have.

Constants, calls, conditionals and loops are no ops of the registry, and their attributes hold
tensors and functions. Such an op runs as a node that the reader of models is given.
"""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from keenflow.core import errors, schema
from keenflow.core.contexts import device_scope
from keenflow.core.devices import checked_spec
from keenflow.core.op import REGISTRY
from keenflow.core.operation import Host, Operation
from keenflow.core.placement import OpCall
from keenflow.core.tensor import Tensor


class COperation(Operation):
    """Most setters of attributes have no status, so their `failure` waits for `execute`."""

    failure: errors.OpError | None = None
    # An older name under which the op was asked for.
    alias: str | None = None
    # For a node, its attributes as messages.
    node_attrs: dict[str, Any] | None = None
    # For a node, its OpDef. The fused ops of TensorFlow's optimisers have none.
    node_def: Any = None

    def reset(self, name: str, device: str = "") -> Self:
        try:
            Operation.reset(self, name, device)
            self.failure = self.alias = self.node_attrs = None
        except errors.NotFoundError:
            self._reset_as_in_a_graph(name, device)
        return self

    def _reset_as_in_a_graph(self, name: str, device: str) -> None:
        from keenflow.formats import reading  # Protobuf is slow to load.
        from keenflow.saving.graphs.op_defs import find_op_def

        renamed = reading.find_op(name)
        if not (renamed or name in reading.CALL_OPS or reading.find_handler(name)):
            raise errors.NotFoundError(None, None, f"No op or function is named {name!r}")
        # A node takes any inputs, as this op does.
        Operation.reset(self, (renamed or REGISTRY["IdentityN"]).name, device)
        self.failure, self.alias, self.node_attrs = None, name, None if renamed else {}
        if not renamed:
            self._next, self.node_def = None, find_op_def(name)

    @property
    def name(self) -> str:
        return self.alias or self._op.name

    def add_input_list(self, values: Iterable[Any]) -> Self:
        """A function takes its arguments this way too."""
        start = len(self._inputs)
        if self._function is not None:
            self._next = None
        super().add_input_list(values)
        self._imply_for_node(start)
        return self

    def _imply_for_node(self, start: int) -> None:
        """The dtypes of a node's list, if that is its inputs from `start` on."""
        if self.node_attrs is not None and self.node_def is not None:
            args = self.node_def.input_arg
            if start == len(args) - 1 and (attr := args[-1].type_list_attr):
                self.set_of_kind(attr, "list(type)", [x._dtype for x in self._inputs[start:]])

    def _takes(self, name: str) -> bool:
        """As in TensorFlow, an attribute that the op does not declare has no effect.

        Bindings pass hints for its optimisers that way, and those of newer versions of an op.
        """
        if self.node_attrs is None:
            return name in self._op.attr_kinds
        return name[:1] == "_" or self.node_def is None or name in self._node_kinds

    def set_of_kind(self, name: str, kind: str, value: Any) -> None:
        """A tensor is an eager one, and a function a NameAttrList."""
        if not self._takes(name):
            return
        if self.node_attrs is not None:
            from keenflow.capi.attr_messages import attr_message

            self.node_attrs.setdefault(name, attr_message(name, kind, value))
        else:
            declared = self._kind(name)
            if declared != kind and value != []:
                raise self._invalid(f"The attribute {name!r} is of kind {declared}, not {kind}")
            self.set_attr(name, value)

    def set_serialized(self, name: str, data: bytes) -> None:
        from keenflow.formats import messages
        from keenflow.runtime import set_serialized_attr

        message = messages.parse("AttrValue", data)
        if not self._takes(name):
            return
        if self.node_attrs is not None:
            self.node_attrs.setdefault(name, message)
        else:
            set_serialized_attr(self, name, data)

    def fill_gaps_from(self, other: "COperation") -> None:
        if self.node_attrs is None and other.node_attrs is None:
            self.add_attrs({name: x for name, x in other._attrs.items() if self._takes(name)})
        else:
            for name, message in other.as_message().attr.items():
                self.set_serialized(name, message.SerializeToString())

    def as_message(self) -> Any:
        """A NameAttrList."""
        from keenflow.formats import attr_values, messages

        attrs = self.node_attrs
        if attrs is None:
            attrs = attr_values.attr_map(self._op.attr_kinds, self.attrs)
        return messages.NameAttrList(name=self.name, attr=attrs)

    @property
    def _signature(self) -> Any:
        if self.node_def is None:
            message = f"The arguments and attributes of {self.name} cannot be asked about"
            raise errors.UnimplementedError(None, None, message)
        return self.node_def

    @property
    def _node_kinds(self) -> dict[str, str]:
        return {attr.name: attr.type for attr in self._signature.attr}

    def _kind(self, name: str) -> str:
        if self.node_attrs is None:
            return Operation._kind(self, name)
        if name not in self._node_kinds:
            raise errors.invalid(f"{self.name} has no attribute {name!r}")
        return self._node_kinds[name]

    def _length(self, args: Sequence[schema.Arg], name: str, role: str) -> int:
        if self.node_attrs is None:
            return super()._length(args, name, role)
        declared = {arg.name: arg for arg in getattr(self._signature, f"{role}_arg")}
        if name not in declared:
            raise errors.invalid(f"{self.name} has no {role} named {name!r}")
        attr = declared[name].type_list_attr or declared[name].number_attr
        if attr and attr not in self.node_attrs:
            message = f"The length of {name!r} is not known: {attr!r} is not set"
            raise errors.NotFoundError(None, None, message)
        return (self.node_attrs[attr].i or len(self.node_attrs[attr].list.type)) if attr else 1

    def _check_implied(self, implied: Mapping[str, Any]) -> None:
        """Only what describes a list must be set. TensorFlow has defaults for most other dtypes."""
        lists = [arg for arg in self._op.inputs if arg.length]
        for name in {x for arg in lists for x in (arg.length, arg.type)} - self._attrs.keys():
            if isinstance(name, str) and implied.get(name):
                raise self._invalid(f"Set the attribute {name!r}, or use TFE_OpAddInputList")
        super()._check_implied({name: x for name, x in implied.items() if name in self._attrs})

    def run(self, room: int) -> list[Tensor]:
        """An op that has run, or whose kernel has failed, keeps its attributes but no inputs."""
        if self.failure is not None:
            raise errors.again(self.failure)
        outputs = self.execute(room) if self.node_attrs is None else self._run_as_node(room)
        self._inputs = []
        return outputs

    def _run(self, attrs: Mapping[str, Any]) -> Sequence[Tensor]:
        try:
            return Operation._run(self, attrs)
        finally:
            self._inputs = []

    def _run_as_node(self, room: int) -> list[Tensor]:
        assert self.node_attrs is not None
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._context._scope())
            stack.enter_context(device_scope(self._device))
            if self._cancellation is not None:
                stack.enter_context(self._cancellation.scope())
            outputs = _run_node(self._context, self.name, self._inputs, self.node_attrs)
        if len(outputs) > room:
            raise errors.invalid(f"{self.name} has {len(outputs)} outputs, but room for {room}")
        return outputs


def of_call(call: OpCall) -> COperation:
    """The op that a custom device's hooks get. It need not be one that has a name in C."""
    return described(
        call.context, call._op, call.inputs, call.attrs, call.device, call.cancellation
    )


def described(
    context: Any,
    op: Any,
    inputs: Sequence[Tensor],
    attrs: Mapping[str, Any],
    device: str = "",
    cancellation: Any = None,
) -> COperation:
    operation = COperation.__new__(COperation)
    vars(operation).update(_context=context, _op=op, _function=None, _next=None)
    operation._inputs, operation._attrs = list(inputs), dict(attrs)
    operation._device, operation._cancellation = checked_spec(device), cancellation
    return operation


def _run_node(
    context: Host, name: str, inputs: Sequence[Tensor], attrs: Mapping[str, Any]
) -> list[Tensor]:
    from keenflow.formats.single_nodes import run_node

    return run_node(name, inputs, attrs, context._find_function)
