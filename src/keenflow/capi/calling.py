"""What the library's C code calls: to find a function, and to turn an exception into a status.

C passes numbers, handles and strings as Python's own, and anything else as an address. A function
with such parameters gets a wrapper, which reads what lies there.
"""

import ctypes
import importlib
from collections.abc import Callable
from typing import Any

from keenflow.capi import c_types, native
from keenflow.capi.exports import DECLARED
from keenflow.capi.prototypes import Parameter, Prototype
from keenflow.core import errors

_CODES = {
    MemoryError: errors.RESOURCE_EXHAUSTED,
    NotImplementedError: errors.UNIMPLEMENTED,
    KeyboardInterrupt: errors.CANCELLED,
    FileNotFoundError: errors.NOT_FOUND,
    PermissionError: errors.PERMISSION_DENIED,
    IndexError: errors.OUT_OF_RANGE,
    LookupError: errors.NOT_FOUND,
    ValueError: errors.INVALID_ARGUMENT,
    TypeError: errors.INVALID_ARGUMENT,
    OverflowError: errors.INVALID_ARGUMENT,
    RuntimeError: errors.FAILED_PRECONDITION,
    ImportError: errors.FAILED_PRECONDITION,
}

Reader = Callable[[Any], Any]


def start(addresses: dict[str, int]) -> None:
    native.addresses.update(addresses)


def describe(failure: BaseException) -> tuple[int, bytes]:
    """The code and the message of a status."""
    if isinstance(failure, errors.OpError):
        code, message = failure.error_code, failure.message
    else:
        code = next((_CODES[x] for x in type(failure).__mro__ if x in _CODES), errors.INTERNAL)
        message = f"{type(failure).__name__}: {failure}"
    _drop_frames(failure)
    return code, message.encode(errors="replace")


def _drop_frames(failure: BaseException | None) -> None:
    """A frame that names its own error is in a cycle, which would delay C's deallocators."""
    while failure is not None:
        earlier = failure.__context__
        failure.__traceback__ = failure.__context__ = failure.__cause__ = None
        failure = earlier


def resolve(module: str, text: str) -> Callable[..., Any]:
    importlib.import_module(module)
    if text not in DECLARED:
        message = "This library was built by another version of keenflow. Run build-capi again"
        raise errors.FailedPreconditionError(None, None, message)
    function, prototype = DECLARED[text].function, DECLARED[text].prototype
    assert function is not None
    readers = list(map(_reader, prototype.passed))
    returned = c_types.struct(prototype.returns)
    if not (returned or any(readers)):
        return function

    indirect = [(place, read) for place, read in enumerate(readers) if read]

    def wrapper(*given: Any) -> Any:
        arguments = list(given)
        for place, read in indirect:
            if given[place] is not None:
                arguments[place] = read(given[place])
        result = function(*arguments)
        return bytes(returned(*result)) if returned else result

    return wrapper


def is_direct(parameter: Parameter) -> bool:
    """Whether C makes the Python value itself."""
    type = parameter.bare
    if parameter.length or parameter.is_room:
        return parameter.is_room or type in ("void", "char")
    is_text = parameter.type == "const char*"
    is_plain = is_text or type == "void*" or c_types.is_handle(type) or c_types.number(type)
    return parameter.callback is None and bool(is_plain)


def _reader(parameter: Parameter) -> Reader | None:
    if is_direct(parameter):
        return None
    if parameter.length:
        return _array_reader(parameter)
    if parameter.callback is not None:
        callback: Reader = c_types.of(parameter)
        return callback
    type = parameter.bare
    if type == "TF_Buffer*":
        is_input = parameter.type.startswith("const")
        return (lambda x: native.Buffer(x).read()) if is_input else native.Buffer
    if layout := c_types.struct(type.removesuffix("*")):
        return lambda x: layout.from_buffer_copy(layout.from_address(x))
    if c_types.number(type[:-1]):
        pointer = c_types.of(parameter)
        return lambda x: ctypes.cast(x, pointer)
    return None


def _array_reader(parameter: Parameter) -> Reader:
    """It gets the address and the count."""
    element = Parameter(parameter.type, parameter.name)
    is_pointer = element.bare.endswith("*")
    layout = ctypes.c_void_p if is_pointer else c_types.of(element)
    has_handles = c_types.is_handle(element.type)

    def read(given: tuple[int, int]) -> list[Any]:
        address, count = given
        items: list[Any] = (layout * count).from_address(address)[:] if count else []
        if has_handles:
            if None in items and not parameter.is_optional:
                raise errors.invalid(f"{parameter.name}[{items.index(None)}] is null")
            return list(map(native.borrowed, items))
        if element.type.startswith("const char*"):
            return [native.decoded(ctypes.string_at(x)) if x else "" for x in items]
        return items

    return read


def check_declaration(prototype: Prototype) -> None:
    """Raises if a parameter's type is one that no header declares."""
    for parameter in prototype.passed:
        element = parameter._replace(length=None)
        if not is_direct(parameter) and c_types.of(element) is None:
            raise TypeError(
                f"{prototype.name} has a parameter of the unknown type {parameter.type}"
            )
