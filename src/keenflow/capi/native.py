"""What the functions use of the C side: raw memory, handles, buffers and statuses."""

import ctypes
import functools
from collections.abc import Callable, Iterable
from typing import Any

from keenflow.capi import c_types
from keenflow.core import errors

_ADDRESS = ctypes.c_void_p
_SIGNATURES: dict[str, Any] = {
    "TF_NewStatus": (_ADDRESS,),
    "TF_DeleteStatus": (None, _ADDRESS),
    "TF_GetCode": (ctypes.c_int, _ADDRESS),
    "TF_Message": (ctypes.c_char_p, _ADDRESS),
    "TF_DeleteBuffer": (None, _ADDRESS),
    "TF_StringCopy": (None, _ADDRESS, ctypes.c_char_p, ctypes.c_size_t),
    "TF_StringDealloc": (None, _ADDRESS),
    "kf_fill_buffer": (ctypes.c_bool, _ADDRESS, ctypes.c_char_p, ctypes.c_size_t),
}
_increment = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))
_decrement = ctypes.PYFUNCTYPE(None, _ADDRESS)(("Py_DecRef", ctypes.pythonapi))

# The library's C code fills this when it starts: the address of each of `_SIGNATURES`.
addresses: dict[str, int] = {}


@functools.cache
def library(name: str) -> Any:
    return ctypes.CFUNCTYPE(*_SIGNATURES[name])(addresses[name])


def borrowed(address: int | None) -> Any:
    """The object behind a handle that C keeps, or None for null."""
    return ctypes.cast(address, ctypes.py_object).value if address else None


def taken(address: int | None) -> Any:
    """The object behind a handle that C gives up."""
    found = borrowed(address)
    _decrement(address)
    return found


def given(thing: Any) -> int | None:
    """A handle that C must delete. For one that it borrows, `id` will do."""
    if thing is None:
        return None
    _increment(thing)
    return id(thing)


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def decoded(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def kept(owner: Any, text: str) -> bytes:
    """What a function returns as a `const char*`, which is valid for as long as `owner` lives."""
    found: bytes = vars(owner).setdefault("_c_texts", {}).setdefault(text, encoded(text))
    return found


# For the few texts that recur, such as the names of devices.
kept_forever = functools.cache(encoded)


def words(address: int, count: int) -> Any:
    """An array of pointers in C's memory, to read or to write."""
    return (_ADDRESS * count).from_address(address)


def new_words(addresses: Iterable[int | None]) -> Any:
    listed = list(addresses)
    return (_ADDRESS * len(listed))(*listed)


def bytes_at(address: int | None, size: int) -> bytes:
    if size and not address:
        raise errors.invalid(f"A pointer to {size} bytes is null")
    return bytes((ctypes.c_char * size).from_address(address or 0))


class Buffer:
    """A `TF_Buffer` of the caller's."""

    def __init__(self, address: int) -> None:
        self._address = address
        self._fields = c_types.struct("TF_Buffer").from_address(address)

    def read(self) -> bytes:
        return bytes_at(self._fields.data, self._fields.length)

    def fill(self, data: bytes) -> None:
        if self._fields.data:
            raise errors.invalid("The TF_Buffer for the result must be empty")
        if not library("kf_fill_buffer")(self._address, data, len(data)):
            raise MemoryError


def error_in(status: int) -> errors.OpError | None:
    code = library("TF_GetCode")(status)
    if code == errors.OK:
        return None
    return errors.of_code(code, decoded(library("TF_Message")(status)))


def checked(call: Callable[[int], Any], discard: Callable[[Any], object] | None = None) -> Any:
    """What a C callback returns, given a status. It raises the error that the callback sets."""
    status = library("TF_NewStatus")()
    try:
        result = call(status)
        if error := error_in(status):
            if discard:
                discard(result)
            raise error
        return result
    finally:
        library("TF_DeleteStatus")(status)
