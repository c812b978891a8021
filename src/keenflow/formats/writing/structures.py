"""Writes nests of specs and plain values, which describe a function's arguments and results."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from keenflow.core import nest
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.tensor import EagerTensor
from keenflow.core.tensor_shape import TensorShape, as_shape
from keenflow.core.tensor_spec import TensorSpec
from keenflow.formats.limits import MOST_TUPLE_FIELDS
from keenflow.formats.messages import Message
from keenflow.formats.model_messages import models
from keenflow.formats.tensors import shape_proto, tensor_proto

_SCALARS = {bool: "bool_value", int: "int64_value", float: "float64_value", str: "string_value"}
# The kind of each spec of a composite, and the properties that TensorFlow's constructor takes.
_COMPOSITES = {
    "SparseTensorSpec": ("SPARSE_TENSOR_SPEC", ("shape", "dtype")),
    "RaggedTensorSpec": (
        "RAGGED_TENSOR_SPEC",
        ("shape", "dtype", "ragged_rank", "row_splits_dtype"),
    ),
}
_JIT = {None: "DEFAULT", True: "ON", False: "OFF"}
# Stands for a default that cannot be written. No saved trace has it either.
_UNSAVED = "<a default that was not saved>"


def structured_value(value: Any) -> Message:
    """Raises ValueError if the format has no form for some part."""
    return models.StructuredValue(**_fields(value))


def _fields(value: Any) -> dict[str, Any]:
    if value is None:
        return {"none_value": {}}
    for kind, field in _SCALARS.items():
        if isinstance(value, kind):
            return {field: value}
    if isinstance(value, DType):
        return {"tensor_dtype_value": value.as_datatype_enum}
    if isinstance(value, TensorShape):
        return {"tensor_shape_value": shape_proto(as_shape(value))}
    if isinstance(value, TensorSpec):
        shape, dtype = shape_proto(as_shape(value.shape)), value.dtype.as_datatype_enum
        return {"tensor_spec_value": {"name": value.name or "", "shape": shape, "dtype": dtype}}
    if type(value).__name__ in _COMPOSITES:
        return {"type_spec_value": type_spec_proto(value)}
    if isinstance(value, EagerTensor | np.ndarray | np.generic):
        tensor: Any = to_tensor(value)
        field = "tensor_value" if tensor is value else "numpy_value"
        return {field: tensor_proto(tensor._value, tensor._dtype)}
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {"dict_value": {"fields": {key: structured_value(x) for key, x in value.items()}}}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        if len(value) > MOST_TUPLE_FIELDS:
            raise ValueError(f"a named tuple with over {MOST_TUPLE_FIELDS} fields is not loaded")
        pairs = [{"key": k, "value": _fields(x)} for k, x in zip(value._fields, value, strict=True)]
        return {"named_tuple_value": {"name": type(value).__name__, "values": pairs}}
    if isinstance(value, list | tuple):
        field = "list_value" if isinstance(value, list) else "tuple_value"
        return {field: {"values": list(map(_fields, value))}}
    raise ValueError(f"a SavedModel has no form for a {type(value).__name__} such as {value!r:.80}")


def type_spec_proto(spec: Any) -> Message:
    kind, properties = _COMPOSITES[type(spec).__name__]
    return models.TypeSpecProto(
        type_spec_class=kind,
        type_spec_class_name=type(spec).__name__,
        type_state=_fields(tuple([getattr(spec, name) for name in properties])),
        num_flat_components=len(nest.flatten(spec, expand_composites=True)),
    )


def function_spec(
    signature: inspect.Signature, input_signature: Any = None, jit_compile: bool | None = None
) -> Message:
    def named(*kinds: Any) -> list[inspect.Parameter]:
        return [x for x in signature.parameters.values() if x.kind in kinds]

    def defaults(parameters: list[inspect.Parameter]) -> dict[str, Any]:
        return {x.name: _writable(x.default) for x in parameters if x.default is not x.empty}

    kinds = inspect.Parameter
    positional = named(kinds.POSITIONAL_ONLY, kinds.POSITIONAL_OR_KEYWORD)
    arguments = inspect.FullArgSpec(
        args=[x.name for x in positional],
        varargs=next((x.name for x in named(kinds.VAR_POSITIONAL)), None),
        varkw=next((x.name for x in named(kinds.VAR_KEYWORD)), None),
        defaults=tuple(defaults(positional).values()) or None,
        kwonlyargs=[x.name for x in named(kinds.KEYWORD_ONLY)],
        kwonlydefaults=defaults(named(kinds.KEYWORD_ONLY)) or None,
        annotations={},
    )
    return models.FunctionSpec(
        fullargspec=_fields(arguments),
        input_signature=_fields(input_signature),
        jit_compile=_JIT[jit_compile],
    )


def _writable(default: Any) -> Any:
    try:
        structured_value(default)
    except ValueError:
        return _UNSAVED
    return default
