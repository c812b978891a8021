"""A node that is being read, and the running of its op."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from keenflow.core import dispatch, dtypes, schema
from keenflow.core.attributes import REQUIRED
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.op import Op
from keenflow.core.tensor import Tensor
from keenflow.formats.attr_values import read_attr
from keenflow.formats.limits import MOST_IN_LIST
from keenflow.formats.messages import Message
from keenflow.formats.nodes import Node
from keenflow.formats.origins import ModelOrigin, Origin
from keenflow.formats.outlines import public_attrs
from keenflow.formats.reading import find_op
from keenflow.ops import resource
from keenflow.ops.random_streams import Stream

if TYPE_CHECKING:
    from keenflow.formats.function_reader import Reader


# A node's values, by the name of its output argument.
Outputs = dict[str | None, Sequence[Any]]


class VariableReference(NamedTuple):
    """An output of a `_REF` dtype. Each op that takes it as a tensor reads the variable anew."""

    handle: Tensor
    dtype: DType


def flattened(outputs: Outputs) -> list[Any]:
    return [x for members in outputs.values() for x in members]


def as_tensor(x: Any) -> Any:
    return resource.ReadVariableOp(x.handle, dtype=x.dtype) if type(x) is VariableReference else x


def run(name: str, *inputs: Any, **attrs: Any) -> Any:
    """Runs an op whose module need not be loaded."""
    op = find_op(name)
    assert op is not None, name
    return op(*inputs, **attrs)


class Site(NamedTuple):
    """`function` is the name of the function that holds the node, and empty in a graph."""

    node: Node
    function: str
    origin: Origin
    reader: "Reader"

    @property
    def is_model(self) -> bool:
        return isinstance(self.origin, ModelOrigin)

    def attr(self, name: str, kind: str, default: Any = REQUIRED) -> Any:
        return attr_of(self.node.attr, name, kind, default)

    def refuse_other_attrs(self, known: Iterable[str]) -> None:
        attrs, origin = self.node.attr, self.origin
        others = sorted(set(public_attrs(attrs)).difference(known))
        if isinstance(origin, ModelOrigin):
            others = [x for x in others if not origin.is_default(self.node.op, x, attrs[x])]
        if others:
            raise invalid(f"There is no attribute {', '.join(map(repr, others))}")

    def attrs_for(self, op: Op) -> dict[str, Any]:
        """Those of the node's attributes that the op takes."""
        stated = self.node.attr
        return {x: read_attr(x, op.attr_kinds[x], stated[x]) for x in op.attrs if x in stated}

    def run_as(self, name: str, *inputs: Any, **attrs: Any) -> Any:
        """Runs another op, with the attributes that the node has in common with it."""
        op = find_op(name)
        assert op is not None, name
        return op(*inputs, **self.attrs_for(op) | attrs)

    def execute(self, op: Op, inputs: Sequence[Tensor], **replaced: Any) -> Outputs:
        kinds = op.attr_kinds
        self.refuse_other_attrs(kinds)
        given = self.attrs_for(op) | replaced
        if "stream" in op.attrs:
            given["stream"] = Stream()
        attrs = op.complete(given)
        known = op.all_attrs([tensor._dtype for tensor in inputs], attrs)
        for name in kinds.keys() - op.attrs.keys():
            stated = self.attr(name, kinds[name], known[name])
            if stated != known[name]:
                raise invalid(
                    f"The attribute {name!r} is {stated!r}, but the inputs make it {known[name]!r}"
                )
        for arg in op.outputs:
            if arg.length and not arg.is_mixed and not 0 <= known[arg.length] <= MOST_IN_LIST:
                length = known[arg.length]
                raise invalid(f"{arg.length!r} is {length}, not from 0 to {MOST_IN_LIST}")
        flat = iter(dispatch.execute(op, inputs, attrs))
        return {x.name: [next(flat) for _ in schema.member_dtypes(x, known)] for x in op.outputs}

    def resource_key(self) -> tuple[Any, ...]:
        """Nodes with one key mean one resource."""
        name = self.attr("shared_name", "string", "")
        if name or not self.function or self.attr("use_node_name_sharing", "bool", False):
            return self.attr("container", "string", ""), name or self.node.name
        return self.function, self.node.name, self.origin


def attr_of(attrs: Mapping[str, Message], name: str, kind: str, default: Any = REQUIRED) -> Any:
    if name in attrs:
        return read_attr(name, kind, attrs[name])
    if default is REQUIRED:
        raise invalid(f"The attribute {name!r} is missing")
    return default


def check_dtypes(what: str, tensors: Sequence[Tensor], wanted: Iterable[Any]) -> None:
    given, stated = [x._dtype.name for x in tensors], [dtype.name for dtype in wanted]
    if given != stated:
        raise invalid(f"{what} have the dtypes {given!s:.200}, but must have {stated!s:.200}")


def makes_resource(op: Op) -> bool:
    return not op.inputs and "shared_name" in op.attrs and op.outputs[0].type is dtypes.resource
