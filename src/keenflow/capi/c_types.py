"""The types that the headers declare, and their ctypes forms."""

import ctypes
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keenflow.capi import prototypes
from keenflow.capi.prototypes import Parameter

INCLUDE = Path(__file__).with_name("include")
# These are structs of the library's C code. Any other opaque struct is a Python object.
_NATIVE = frozenset({"TF_Status", "TF_FunctionOptions"})

NUMBERS: dict[str, Any] = {
    "bool": ctypes.c_bool,
    "unsigned char": ctypes.c_ubyte,
    "int": ctypes.c_int,
    "unsigned int": ctypes.c_uint,
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
    "size_t": ctypes.c_size_t,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
}


def header_files() -> Iterator[Path]:
    return iter(sorted(INCLUDE.rglob("*.h")))


@functools.cache
def _text() -> str:
    text = "".join(path.read_text() for path in header_files())
    return re.sub(r"/\*.*?\*/| KF_DEFAULT\(\w+\)", "", text, flags=re.DOTALL)


@functools.cache
def _handles() -> frozenset[str]:
    names = frozenset(re.findall(r"typedef struct \w+ (\w+);", _text())) - _NATIVE
    return frozenset(f"{name}*" for name in names)


def is_handle(type: str) -> bool:
    return prototypes.bare(type) in _handles()


@functools.cache
def number(type: str) -> Any:
    """The ctypes class of a number or an enum, or else None."""
    type = prototypes.bare(type)
    if re.search(rf"typedef enum \w+ {{[^}}]*}} {re.escape(type)};", _text()):
        return ctypes.c_int
    alias = re.search(rf"typedef (\w+) {re.escape(type)};", _text())
    return NUMBERS.get(alias[1] if alias else type)


@functools.cache
def struct(name: str) -> Any:
    """The ctypes class of a struct whose fields the headers show, or else None."""
    name = prototypes.bare(name)
    found = re.search(rf"typedef struct \w+ {{([^{{}}]*)}} {re.escape(name)};", _text())
    if found is None:
        return None
    fields = map(prototypes.parameter, found[1].split(";")[:-1])
    layout = [(field.name, of(field)) for field in fields]
    return type(name, (ctypes.Structure,), {"_fields_": layout})


def of(parameter: Parameter) -> Any:
    """As it lies in memory. A pointer to anything but a number is an address."""
    if parameter.callback is not None:
        returns = None if parameter.type == "void" else of(Parameter(parameter.type, ""))
        return ctypes.CFUNCTYPE(returns, *map(of, parameter.callback))
    type = parameter.bare
    if type.endswith("*"):
        element = number(type[:-1])
        return ctypes.POINTER(element) if element else ctypes.c_void_p
    return number(type) or struct(type)
