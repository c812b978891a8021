"""`TFE_Op`: an op builder that also takes what only a graph's nodes have.

Constants, calls, conditionals and loops are no ops of the registry, and their attributes hold
tensors and functions. Such an op runs as a node that the reader of models is given.
"""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, Self

from keenflow.core import errors
from keenflow.core.contexts import device_scope
from keenflow.core.devices import checked_spec
from keenflow.core.op import REGISTRY
from keenflow.core.operation import AttrType, Host, Operation
from keenflow.core.placement import OpCall
from keenflow.core.tensor import Tensor

_KINDS_OF_NODES = {"value": "tensor", "branches": "list(func)", "Tin": "list(type)"}
_KINDS_OF_NODES |= dict.fromkeys(("f", "cond", "body", "then_branch", "else_branch"), "func")
_KINDS_OF_NODES |= {"Tout": "list(type)", "output_shapes": "list(shape)", "dtype": "type"}


class COperation(Operation):
    """Most setters of attributes have no status, so their `failure` waits for `execute`."""

    failure: errors.OpError | None = None
    # An older name under which the op was asked for.
    alias: str | None = None
    # For a node, its attributes as messages.
    node_attrs: dict[str, Any] | None = None

    def reset(self, name: str, device: str = "") -> Self:
        try:
            Operation.reset(self, name, device)
            self.failure = self.alias = self.node_attrs = None
        except errors.NotFoundError:
            self._reset_as_in_a_graph(name, device)
        return self

    def _reset_as_in_a_graph(self, name: str, device: str) -> None:
        from keenflow.formats import reading  # Protobuf is slow to load.

        renamed = reading.find_op(name)
        if not (renamed or name in reading.CALL_OPS or reading.find_handler(name)):
            raise errors.NotFoundError(None, None, f"No op or function is named {name!r}")
        # A node takes any inputs, as this op does.
        Operation.reset(self, (renamed or REGISTRY["IdentityN"]).name, device)
        self.failure, self.alias, self.node_attrs = None, name, None if renamed else {}
        if not renamed:
            self._next = None

    @property
    def name(self) -> str:
        return self.alias or self._op.name

    def set_of_kind(self, name: str, kind: str, value: Any) -> None:
        """A tensor is an eager one, and a function a NameAttrList."""
        if self.node_attrs is not None:
            from keenflow.capi.attr_messages import attr_message

            self.node_attrs.setdefault(name, attr_message(name, kind, value))
        elif name[:1] != "_":  # Those are hints to TensorFlow's own optimisers.
            declared = self._kind(name)
            if declared != kind and value != []:
                raise self._invalid(f"The attribute {name!r} is of kind {declared}, not {kind}")
            self.set_attr(name, value)

    def set_serialized(self, name: str, data: bytes) -> None:
        from keenflow.formats import messages
        from keenflow.runtime import set_serialized_attr

        message = messages.parse("AttrValue", data)
        if self.node_attrs is not None:
            self.node_attrs.setdefault(name, message)
        elif name[:1] != "_":
            set_serialized_attr(self, name, data)

    def fill_gaps_from(self, other: "COperation") -> None:
        if self.node_attrs is None and other.node_attrs is None:
            self.add_attrs(other._attrs)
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

    def attr_type(self, name: str) -> AttrType:
        if self.node_attrs is None:
            return super().attr_type(name)
        if name not in _KINDS_OF_NODES:
            message = f"The kind of the attribute {name!r} of {self.name} is not known"
            raise errors.UnimplementedError(None, None, message)
        kind = _KINDS_OF_NODES[name]
        return AttrType(kind.removeprefix("list(").removesuffix(")"), kind.startswith("list("))

    def run(self, room: int) -> list[Tensor]:
        if self.failure is not None:
            raise errors.again(self.failure)
        if self.node_attrs is None:
            return self.execute(room)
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

    def find(name: str) -> Any:
        function: Any = context._find_function(name)
        return function and function._callee

    return run_node(name, inputs, attrs, find)
