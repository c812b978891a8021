"""Conversion of Python and NumPy values to tensors. The tensor never shares their memory.

TensorFlow has two sets of rules. An array keeps its dtype, and is cast to any other on request.
Python values, and whatever is inside a list, default to 32 bits, and are refused where the dtype
asked for is of a lesser kind, as an integer dtype is for a float.
"""

import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from itertools import chain
from typing import Any

import numpy as np

from keenflow.core import conversions, dtypes, offload
from keenflow.core.composite_tensors import CompositeTensor, NotDense
from keenflow.core.dtypes import COMPLEX, FLOATS, INDICES, INEXACT, NUMBERS, DType
from keenflow.core.shapes import MAX_RANK
from keenflow.core.state import quiet_numpy
from keenflow.core.tensor import Array, EagerTensor, ForeignTensor, Tensor, TensorLike, literal
from keenflow.core.tensor_shape import TensorShape

# Copied for each use, since a context cannot be entered twice.
_QUIET = quiet_numpy()
_STRICT = quiet_numpy()
_STRICT.run(np.seterr, over="raise")

# Kinds are those of `DType`, with "i" for all integers.
_KIND_OF_TYPE: dict[type, str] = {
    bool: "b",
    int: "i",
    float: "f",
    complex: "c",
    str: "s",
    bytes: "s",
    np.bool_: "b",
    np.integer: "i",
    np.floating: "f",
    np.complexfloating: "c",
}
_DTYPES_FOR_KIND = {
    "b": FLOATS | INDICES | {dtypes.bool, dtypes.uint64},
    "i": NUMBERS | dtypes.QUANTIZED,
    "f": INEXACT,
    "c": COMPLEX,
    "s": frozenset({dtypes.string}),
}
# The kinds that may follow the first element's.
_FOLLOWERS = {"b": set("b"), "i": set("bif"), "f": set("bif"), "c": set("bifc"), "s": set("s")}
_PYTHON_SCALARS = frozenset({bool, int, float, complex, str, bytes})
_LISTS = frozenset({list, tuple})

# The dtypes to which a Python number of modest size converts exactly or by plain rounding.
_ROOMY = {
    float: dtypes.WIDE_FLOATS,
    int: INDICES | dtypes.WIDE_FLOATS,
}

_OWN_DTYPE = {dtype._numpy: dtype for dtype in NUMBERS - {dtypes.bfloat16} | {dtypes.bool}}

_ops: dict[str, Callable[..., Tensor]] = {}


def pack_with(stack: Callable[..., Tensor], cast: Callable[..., Tensor]) -> None:
    """Gives the ops that join a list with tensors in it, so that tapes and traces see that."""
    _ops.update(stack=stack, cast=cast)


def to_tensor(value: Any, dtype: DType | None = None, hint: DType | None = None) -> Tensor:
    """`value` as a tensor: of `dtype` if given, else of `hint` if the value allows it."""
    kind = type(value)
    if kind is float or kind is int:
        wanted = dtype or hint or (dtypes.float32 if kind is float else dtypes.int32)
        if -2147483648 <= value <= 2147483647 and wanted in _ROOMY[kind]:
            tensor = EagerTensor()
            tensor._value = np.array(value, wanted._numpy)
            tensor._dtype = wanted
            tensor._node = None
            tensor._literal = True
            return tensor
    elif kind is np.ndarray:
        own = _OWN_DTYPE.get(value.dtype)
        if own is not None and (dtype or hint or own) is own:
            return literal(offload.notice(value).copy(), own)
    elif kind is bool:
        if (dtype or hint or dtypes.bool) is dtypes.bool:
            return literal(np.array(value), dtypes.bool)
    elif kind is list or kind is tuple:
        # Shapes and axes are converted on many calls.
        wanted = dtype or hint or dtypes.int32
        if wanted in INDICES and value and type(value[0]) is int and {*map(type, value)} == {int}:
            try:
                return literal(np.array(value, wanted._numpy), wanted)
            except OverflowError:
                pass
    elif isinstance(value, TensorLike):
        if dtype is not None and value._dtype is not dtype:
            raise ValueError(
                f"Tensor conversion requested dtype {dtype.name} for a tensor of dtype "
                f"{value._dtype.name}. Use tf.cast."
            )
        return value._as_tensor()
    if dtype is None and hint is not None:
        try:
            return _convert(value, hint, only_a_hint=True)
        except (TypeError, ValueError):
            pass
    return _convert(value, dtype, only_a_hint=False)


def dtype_among(values: Iterable[Any]) -> DType | None:
    """The dtype of the first tensor, which the plain values beside it take."""
    for value in values:
        if isinstance(value, TensorLike):
            return value._dtype
        if isinstance(value, ForeignTensor):
            return to_tensor(value)._dtype
    return None


def _convert(value: Any, dtype: DType | None, only_a_hint: bool) -> Tensor:
    if type(value) not in _LISTS:
        if (custom := conversions.converted(value, dtype, only_a_hint)) is not None:
            return custom
        if hasattr(value, "__array__") and not isinstance(value, type):
            return _from_array(offload.notice(np.asarray(value)), dtype)
        if isinstance(value, TensorShape):
            if not value.is_fully_defined():
                raise ValueError(f"Cannot convert the partly known shape {value} to a tensor")
            if only_a_hint and dtype not in INDICES:
                dtype = None
        if isinstance(value, TensorShape | range) and not len(value):
            dtype = dtype or dtypes.int32
    flat = _flatten(value)
    if flat is None:
        return _pack(value, dtype)
    shape, elements, types = flat
    if 0 in shape:
        return _from_array(np.empty(shape, np.float32), dtype)
    array, dtype = _from_elements(value, elements, types, dtype, only_a_hint)
    offload.notice(array)
    return literal(array if array.shape == shape else array.reshape(shape), dtype)


def _quietly(function: Callable[..., Array], *arguments: Any) -> Array:
    """Calls NumPy without its warnings: as in TensorFlow, a float that overflows is infinite."""
    return _QUIET.copy().run(function, *arguments)


def _unsupported(value: Any) -> ValueError:
    if isinstance(value, CompositeTensor):
        return NotDense(value)
    return ValueError(
        f"Cannot convert {reprlib.repr(value)} to a tensor: its type, {type(value).__name__}, is "
        "not supported."
    )


def _refused(value: Any, dtype: DType) -> TypeError:
    return TypeError(f"Cannot convert {reprlib.repr(value)} to a tensor of dtype {dtype.name}")


# Arrays


def _from_array(array: Array, dtype: DType | None) -> Tensor:
    holds_text = array.dtype.kind in "SUT"
    if dtype is None:
        dtype = dtypes.string if holds_text else dtypes.from_numpy(array.dtype)
        if dtype is None:
            raise ValueError(f"Cannot convert a NumPy array of {array.dtype} to a tensor")
    if dtype is dtypes.string:
        return literal(_strings(array.ravel().tolist()).reshape(array.shape), dtype)
    if dtype in dtypes.OPAQUE:
        raise _refused(array, dtype)
    if array.dtype.kind == "c" and dtype in dtypes.REALS:
        array = array.real
    try:
        if not holds_text:
            return literal(_quietly(array.astype, dtype._numpy, "C"), dtype)
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"Cannot convert a NumPy array of {array.dtype} to a tensor of {dtype.name}")


def _strings(elements: Sequence[Any]) -> Array:
    for element in elements:
        if not isinstance(element, str | bytes):
            raise ValueError(f"A tensor of strings cannot hold {reprlib.repr(element)}")
    strings = np.empty(len(elements), object)
    strings[:] = [x.encode() if isinstance(x, str) else bytes(x) for x in elements]
    return strings


# Python values


def _is_sequence(kind: type) -> bool:
    return (
        issubclass(kind, Sized)
        and hasattr(kind, "__getitem__")
        and not issubclass(kind, str | bytes | Mapping | np.generic)
    )


def _flatten(value: Any) -> tuple[tuple[int, ...], Sequence[Any], set[type]] | None:
    """The shape, the elements and their types; or None if there is a tensor among them.

    It goes level by level, so that the work for each element is done in C. If the elements are
    arrays of one shape and dtype, they are left whole.
    """
    shape: tuple[int, ...] = ()
    level: Sequence[Any] = (value,)
    types = {type(value)}
    while not types <= _PYTHON_SCALARS:
        if not types <= _LISTS:
            if any(issubclass(kind, TensorLike | ForeignTensor) for kind in types):
                return None
            if any(issubclass(kind, np.ndarray) for kind in types):
                if types == {np.ndarray} and _are_alike(level):
                    return shape + level[0].shape, level, {level[0].dtype.type}
                level = [_opened(x) if isinstance(x, np.ndarray) else x for x in level]
                types = set(map(type, level))
            nested = set(map(_is_sequence, types))
            if nested == {False}:
                break
            if False in nested:
                _check_has_tensors(value)
                return None
        length = len(level[0])
        if len(level) > 1 and set(map(len, level)) != {length}:
            _check_has_tensors(value)
            return None
        shape += (length,)
        if len(shape) == 2 or len(shape) > MAX_RANK:
            _check_depth(value, len(shape))
        level = list(chain.from_iterable(level))
        types = set(map(type, level))
    return shape, level, types


def _are_alike(arrays: Sequence[Array]) -> bool:
    dtype = arrays[0].dtype
    # The elements of a uint64 array are looked at one by one, since they may not fit in int64.
    plain = dtype.kind in "bifc" or (dtype.kind == "u" and dtype.itemsize < 8)
    return plain and len({(x.shape, x.dtype) for x in arrays}) == 1


def _opened(array: Array) -> Any:
    return list(np.asarray(array)) if array.ndim else array[()]


def _check_depth(value: Any, depth: int) -> None:
    """Catches a list that holds itself, before its levels grow out of bounds."""
    first_depth = 0
    while type(value) in _LISTS and value and first_depth <= MAX_RANK:
        value = value[0]
        first_depth += 1
    if max(depth, first_depth) > MAX_RANK:
        raise ValueError(f"Cannot convert lists that are nested more than {MAX_RANK} deep")


def _check_has_tensors(value: Any) -> None:
    """A ragged list with tensors further down is left to the op, which reports their shapes."""
    if _first_tensor(value, 0) is None:
        raise ValueError(f"Cannot convert {reprlib.repr(value)} to a tensor: it is not rectangular")


def _kind(element_type: type) -> str | None:
    for base in element_type.__mro__:
        if base in _KIND_OF_TYPE:
            return _KIND_OF_TYPE[base]
    is_scalar = issubclass(element_type, np.generic)
    return (
        "f" if is_scalar and dtypes.from_numpy(np.dtype(element_type)) is dtypes.bfloat16 else None
    )


def _from_elements(
    value: Any, elements: Sequence[Any], types: set[type], dtype: DType | None, only_a_hint: bool
) -> tuple[Array, DType]:
    first = elements[0]
    first_type = first.dtype.type if type(first) is np.ndarray else type(first)
    kind = _kind(first_type)
    kinds = {kind} if len(types) == 1 else set(map(_kind, types))
    if kind is None or None in kinds:
        raise _unsupported(next(x for x in elements if _kind(type(x)) is None))
    if kind == "b" and dtype in _DTYPES_FOR_KIND["b"] - {dtypes.bool}:
        kind = "i"
    if not kinds <= _FOLLOWERS[kind]:
        raise ValueError(f"Cannot convert {reprlib.repr(value)} to a tensor: it mixes types")
    if kind == "i" and "f" in kinds:
        kind = "f"
    if dtype is not None and dtype not in _DTYPES_FOR_KIND[kind]:
        raise _refused(value, dtype)
    if kind == "s":
        return _strings(elements), dtypes.string
    try:
        if kind == "b":
            return np.array(elements, bool), dtypes.bool
        if kind == "i" and dtype not in INEXACT:
            return _integers(elements, dtype, only_a_hint)
        return _inexact(elements, kind, first_type, dtype)
    except OverflowError:
        wanted = f" of dtype {dtype.name}" if dtype else ""
        raise ValueError(
            f"Cannot convert {reprlib.repr(value)} to a tensor{wanted}: a number is out of range"
        ) from None


def _integers(
    elements: Sequence[Any], dtype: DType | None, only_a_hint: bool
) -> tuple[Array, DType]:
    """An integer wraps around to fit a narrow dtype, unless that is a hint and it needs 64 bits."""
    if dtype is dtypes.uint64:
        return np.array(elements, np.uint64), dtype
    wide = np.array(elements, np.int64)
    if dtype is None or (only_a_hint and dtype is not dtypes.int64):
        narrow = wide.astype(np.int32)
        if np.count_nonzero(narrow != wide):
            if dtype is None or np.count_nonzero(wide.astype(dtype._numpy) != wide):
                return wide, dtypes.int64
        elif dtype is None or dtype is dtypes.int32:
            return narrow, dtypes.int32
    return wide.astype(dtype._numpy, copy=False), dtype


def _inexact(
    elements: Sequence[Any], kind: str, first_type: type, dtype: DType | None
) -> tuple[Array, DType]:
    if kind == "c":
        dtype = dtype or dtypes.complex128
    elif dtype is None and issubclass(first_type, np.generic) and _kind(first_type) == "f":
        dtype = dtypes.from_numpy(np.dtype(first_type))
    if dtype is not None:
        if dtype is dtypes.bfloat16:
            elements = np.array(elements, np.float64)  # type: ignore[assignment]
        return _quietly(np.array, elements, dtype._numpy), dtype
    try:
        return _STRICT.copy().run(np.array, elements, np.float32), dtypes.float32
    except FloatingPointError:
        raise OverflowError from None


# Lists with tensors in them


def _pack(values: Any, dtype: DType | None) -> Tensor:
    """The other values take the first tensor's dtype. To give another, all tensors are cast."""
    first = _first_tensor(values, 0)
    assert first is not None
    wanted = dtype or first._dtype

    def join(value: Any, depth: int) -> Tensor:
        if isinstance(value, ForeignTensor):
            value = to_tensor(value)
        if isinstance(value, TensorLike):
            return value._as_tensor() if wanted is first._dtype else _ops["cast"](value, wanted)
        if _first_tensor(value, depth) is None:
            return to_tensor(value, wanted)
        return _ops["stack"]([join(item, depth + 1) for item in value])

    return join(values, 0)


def _first_tensor(value: Any, depth: int) -> TensorLike | None:
    if isinstance(value, TensorLike):
        return value
    if isinstance(value, ForeignTensor):
        return to_tensor(value)
    if _is_sequence(type(value)) and not (isinstance(value, np.ndarray) and value.dtype != object):
        _check_depth(None, depth)
        for item in value:
            found = _first_tensor(item, depth + 1)
            if found is not None:
                return found
    return None
