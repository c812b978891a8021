"""Reads the StructuredValues in which a SavedModel describes arguments and results."""

import collections
import functools
import importlib
from collections.abc import Callable
from typing import Any

from keenflow.core import errors
from keenflow.core.errors import invalid
from keenflow.core.tensor import wrap
from keenflow.core.tensor_shape import TensorShape
from keenflow.core.tensor_spec import TensorSpec
from keenflow.formats.messages import Message
from keenflow.formats.model_messages import ENUMS
from keenflow.formats.origins import unset_variable
from keenflow.formats.tensors import TensorReader, read_dtype, read_shape

# The module and the class whose arguments a spec's state is.
_SPECS = {
    "SPARSE_TENSOR_SPEC": ("sparse.tensor", "SparseTensorSpec"),
    "RAGGED_TENSOR_SPEC": ("ragged.spec", "RaggedTensorSpec"),
    "INDEXED_SLICES_SPEC": ("indexed_slices", "IndexedSlicesSpec"),
    "TENSOR_ARRAY_SPEC": ("tensor_array", "TensorArraySpec"),
    "OPTIONAL_SPEC": ("optionals", "OptionalSpec"),
}


def read_structure(proto: Message) -> Any:
    """An argument that was a variable is a variable with no value."""
    kind = proto.WhichOneof("kind")
    return None if kind is None else _READERS.get(kind, lambda x: x)(getattr(proto, kind))


def read_tensor_spec(proto: Message) -> TensorSpec:
    return TensorSpec(read_shape(proto.shape), read_dtype(proto.dtype), proto.name or None)


def read_type_spec(proto: Message) -> Any:
    kind = ENUMS["TypeSpecClass"].get(proto.type_spec_class, "")
    state = read_structure(proto.type_state)
    if kind == "VARIABLE_SPEC" or proto.type_spec_class_name == "tf.VariableSpec":
        shape, dtype, trainable = state[:3]
        return unset_variable(dtype, shape, trainable=trainable)
    if kind not in _SPECS:
        name = proto.type_spec_class_name or kind
        raise errors.UnimplementedError(None, None, f"Loading a {name} is not built")
    module, name = _SPECS[kind]
    return getattr(importlib.import_module(f"keenflow.ops.{module}"), name)(*state)


def _named_tuple(proto: Message) -> Any:
    kind = _tuple_class(proto.name, tuple([pair.key for pair in proto.values]))
    return kind(*[read_structure(pair.value) for pair in proto.values])


@functools.lru_cache(maxsize=256)
def _tuple_class(name: str, fields: tuple[str, ...]) -> Any:
    try:
        # It takes only identifiers, so nothing else from the file reaches the code that it makes.
        return collections.namedtuple(name, fields, rename=True)
    except ValueError as failure:
        raise invalid(f"A named tuple is malformed: {failure}") from None


_READERS: dict[str, Callable[[Message], Any]] = {
    "none_value": lambda proto: None,
    "tensor_shape_value": lambda proto: TensorShape(read_shape(proto)),
    "tensor_dtype_value": read_dtype,
    "tensor_spec_value": read_tensor_spec,
    "bounded_tensor_spec_value": read_tensor_spec,
    "type_spec_value": read_type_spec,
    "list_value": lambda proto: list(map(read_structure, proto.values)),
    "tuple_value": lambda proto: tuple(map(read_structure, proto.values)),
    "dict_value": lambda proto: {x: read_structure(proto.fields[x]) for x in sorted(proto.fields)},
    "named_tuple_value": _named_tuple,
    "tensor_value": lambda proto: wrap(*TensorReader().read(proto)),
    "numpy_value": lambda proto: TensorReader().read(proto)[0],
}
