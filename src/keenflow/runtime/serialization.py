"""Contexts and attributes, from and to TensorFlow's serialized messages."""

from keenflow.core import errors
from keenflow.core.contexts import Context, PlacementPolicy
from keenflow.core.kernels import name_op
from keenflow.core.operation import Operation
from keenflow.core.placement import OpCall
from keenflow.formats import attr_values
from keenflow.formats.config import read_config


def context_from_config(
    config: bytes,
    *,
    asynchronous: bool = False,
    policy: PlacementPolicy | int = PlacementPolicy.SILENT,
) -> Context:
    """A new context with the settings of a serialized ConfigProto."""
    cpu_count, soft_placement = read_config(config)
    return Context(
        cpu_count=cpu_count, asynchronous=asynchronous, policy=policy, soft_placement=soft_placement
    )


def serialize_attrs(op: Operation | OpCall) -> bytes:
    """A serialized NameAttrList: the op's name, and its attributes with their defaults."""
    return attr_values.name_attr_list(op.name, op._op.attr_kinds, op.attrs)


def set_serialized_attr(op: Operation, name: str, value: bytes) -> Operation:
    """`op.set_attr`, from a serialized AttrValue."""
    kind = op._kind(name)
    try:
        parsed = attr_values.parse_attr(name, kind, value)
    except errors.OpError as error:
        raise name_op(error, op._op) from None
    return op.set_attr(name, parsed)
