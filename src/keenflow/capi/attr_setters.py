"""The setters of attributes, which eager ops and the nodes of graphs have under two prefixes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from keenflow.capi import host_tensors, native
from keenflow.core import errors


class Setter(NamedTuple):
    """`read` makes a value of `kind` from the arguments that Python gets for `parameters`."""

    kind: str
    parameters: str
    read: Callable[..., Any]


def _members(read: Callable[[Any], Any]) -> Callable[[Sequence[Any] | None], list[Any]]:
    return lambda values: list(map(read, _counted(values)))


def _counted(values: Sequence[Any] | None) -> Sequence[Any]:
    if values is None:
        raise errors.invalid("The length of a list must not be negative")
    return values


def _strings(addresses: Sequence[int | None], lengths: Sequence[int]) -> list[bytes]:
    return list(map(native.bytes_at, _counted(addresses), lengths))


def _shapes(addresses: Sequence[int | None], ranks: Sequence[int]) -> list[Any]:
    return [
        None if rank < 0 else memoryview(native.bytes_at(address, 8 * rank)).cast("q").tolist()
        for address, rank in zip(_counted(addresses), ranks, strict=True)
    ]


def _pair(name: str, kind: str, type: str, read: Callable[[Any], Any]) -> dict[str, Setter]:
    listed = f"const {type} values[num_values], int num_values"
    return {
        name: Setter(kind, f"{type} value", read),
        f"{name}List": Setter(f"list({kind})", listed, _members(read)),
    }


# By what follows `SetAttr` in the function's name.
SETTERS = {
    **_pair("Int", "int", "int64_t", int),
    **_pair("Float", "float", "float", float),
    **_pair("Bool", "bool", "unsigned char", bool),
    **_pair("Type", "type", "TF_DataType", host_tensors.dtype_of),
    "String": Setter("string", "const void value[length], size_t length", bytes),
    "StringList": Setter(
        "list(string)",
        "const void* const values[num_values], const size_t lengths[num_values], int num_values",
        _strings,
    ),
    "Shape": Setter("shape", "const int64_t dims[num_dims], int num_dims", lambda dims: dims),
    "ShapeList": Setter(
        "list(shape)",
        "const int64_t* const dims[num_shapes], const int num_dims[num_shapes], int num_shapes",
        _shapes,
    ),
    "Tensor": Setter("tensor", "TF_Tensor* value", host_tensors.HostTensor.as_tensor),
}
