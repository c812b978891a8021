"""Reads the StructuredValues in which a SavedModel describes arguments and results."""

import collections
import functools
import importlib
from typing import Any

from keenflow.core import errors
from keenflow.core.attributes import MAX_RANK
from keenflow.core.errors import invalid
from keenflow.core.tensor import wrap
from keenflow.core.tensor_shape import TensorShape
from keenflow.core.tensor_spec import TensorSpec
from keenflow.formats.limits import MOST_TUPLE_FIELDS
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


class StructureReader:
    """Reads the structures of one model. Their tensors share its limit on repeated elements."""

    def __init__(self, tensors: TensorReader) -> None:
        self._tensors = tensors

    def read(self, proto: Message) -> Any:
        """An argument that was a variable is a variable with no value."""
        kind = proto.WhichOneof("kind")
        value: Any = kind and getattr(proto, kind)
        match kind:
            case None | "none_value":
                return None
            case "tensor_shape_value":
                return TensorShape(read_shape(value))
            case "tensor_dtype_value":
                return read_dtype(value)
            case "tensor_spec_value" | "bounded_tensor_spec_value":
                shape, dtype = read_shape(value.shape), read_dtype(value.dtype)
                return TensorSpec(shape, dtype, value.name or None)
            case "type_spec_value":
                return self.type_spec(value)
            case "list_value":
                return list(map(self.read, value.values))
            case "tuple_value":
                return tuple(map(self.read, value.values))
            case "dict_value":
                return {key: self.read(value.fields[key]) for key in sorted(value.fields)}
            case "named_tuple_value":
                made = _tuple_class(value.name, tuple([pair.key for pair in value.values]))
                return made(*[self.read(pair.value) for pair in value.values])
            case "tensor_value":
                return wrap(*self._tensors.read(value))
            case "numpy_value":
                return self._tensors.read(value)[0]
        return value

    def type_spec(self, proto: Message) -> Any:
        kind = ENUMS["TypeSpecClass"].get(proto.type_spec_class, "")
        state = self.read(proto.type_state)
        if kind == "VARIABLE_SPEC" or proto.type_spec_class_name == "tf.VariableSpec":
            shape, dtype, trainable = state[:3]
            return unset_variable(dtype, shape, trainable=trainable)
        if kind not in _SPECS:
            name = proto.type_spec_class_name or kind
            raise errors.UnimplementedError(None, None, f"Loading a {name} is not built")
        module, name = _SPECS[kind]
        spec = getattr(importlib.import_module(f"keenflow.ops.{module}"), name)(*state)
        if getattr(spec, "ragged_rank", 0) > MAX_RANK:
            raise invalid(f"A spec has {spec.ragged_rank} ragged axes, which is over {MAX_RANK}")
        return spec


@functools.lru_cache(maxsize=256)
def _tuple_class(name: str, fields: tuple[str, ...]) -> Any:
    if len(fields) > MOST_TUPLE_FIELDS:
        raise invalid(f"A named tuple has over {MOST_TUPLE_FIELDS} fields")
    try:
        # It takes only identifiers, so nothing else from the file reaches the code that it makes.
        return collections.namedtuple(name, fields, rename=True)
    except ValueError as failure:
        raise invalid(f"A named tuple is malformed: {failure}") from None
