"""The ops that read, write and list files, and those that turn a tensor into bytes and back."""

import os
from typing import Any

from keenflow.core import dtypes, nest, shapes
from keenflow.core.attributes import Attr
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.op import Effect, Op, Operand, not_differentiable
from keenflow.core.tensor import Array, Tensor
from keenflow.formats import files, messages, streams, tensors
from keenflow.ops.decoding import strings

_STORABLE = dtypes.NUMBERS | {dtypes.bool, dtypes.string}


def _scalars(*operands: Operand | Array) -> tuple[()]:
    for operand in operands:
        if operand.shape not in ((), None):
            raise invalid(f"Expected a scalar string, not the shape {shapes.show(operand.shape)}")
    return ()


def _read(filename: Array) -> bytes:
    _scalars(filename)
    path = streams.local_path(filename.item())
    with files.reporting("read", path), open(path, "rb") as file:
        return file.read()


def _write(filename: Array, contents: Array) -> None:
    _scalars(filename, contents)
    path = streams.local_path(filename.item())
    with files.reporting("write", path):
        files.make_folders(os.path.dirname(path) or ".")
        with open(path, "wb") as file:
            file.write(contents.item())


def _matching_shape(pattern: Operand | Array) -> shapes.Shape:
    if len(pattern.shape or ()) > 1:
        raise invalid(f"Patterns must be a scalar or a vector, not {shapes.show(pattern.shape)}")
    return (None,)


def _match(pattern: Array) -> Array:
    _matching_shape(pattern)
    found = sorted(os.fsencode(path) for each in pattern.flat for path in streams.matching(each))
    return strings(found, (len(found),))


def serialized(array: Array) -> bytes:
    dtype = dtypes.string if array.dtype.hasobject else dtypes.as_dtype(array.dtype)
    return messages.serialize(tensors.tensor_proto(array, dtype))


def parsed(data: bytes, out_type: DType) -> Array:
    array, dtype = tensors.TensorReader().read(messages.parse("TensorProto", data))
    if dtype is not out_type:
        raise invalid(f"The serialized tensor is {dtype.name}, not {out_type.name}")
    return array


def _parse(data: Array, out_type: DType) -> Array:
    _scalars(data)
    return parsed(data.item(), out_type)


ReadFile = Op(
    "ReadFile",
    "filename: string",
    "contents: string",
    effects=Effect.IO,
    kernel=_read,
    shape=_scalars,
    gradient=not_differentiable,
)
WriteFile = Op(
    "WriteFile",
    "filename: string, contents: string",
    "",
    effects=Effect.IO,
    kernel=_write,
    shape=_scalars,
    gradient=not_differentiable,
)
MatchingFiles = Op(
    "MatchingFiles",
    "pattern: string",
    "filenames: string",
    effects=Effect.IO,
    kernel=_match,
    shape=_matching_shape,
    gradient=not_differentiable,
)
SerializeTensor = Op(
    "SerializeTensor",
    "tensor: T",
    "serialized: string",
    types={"T": _STORABLE},
    kernel=serialized,
    shape=lambda tensor: (),
    gradient=not_differentiable,
)
ParseTensor = Op(
    "ParseTensor",
    "serialized: string",
    "output: out_type",
    types={"out_type": _STORABLE},
    attrs={"out_type": Attr("type")},
    kernel=_parse,
    shape=lambda data, out_type: None,
    gradient=not_differentiable,
)


def as_paths(value: Any) -> Tensor:
    """A string tensor of anything that converts to one, or of `os.PathLike`s."""
    plain = nest.map_structure(lambda x: os.fsencode(x) if isinstance(x, os.PathLike) else x, value)
    return to_tensor(plain, dtypes.string)


def read_file(filename: Any, name: str | None = None) -> Any:
    return ReadFile(as_paths(filename))


def write_file(filename: Any, contents: Any, name: str | None = None) -> None:
    """Makes the folders that are missing."""
    WriteFile(as_paths(filename), contents)


def matching_files(pattern: Any, name: str | None = None) -> Any:
    return MatchingFiles(as_paths(pattern))


def serialize_tensor(tensor: Any, name: str | None = None) -> Any:
    return SerializeTensor(tensor)


def parse_tensor(serialized: Any, out_type: Any, name: str | None = None) -> Any:
    return ParseTensor(serialized, out_type=dtypes.as_dtype(out_type))
