"""Element types. There is one `DType` object per type, so the runtime compares them with `is`."""

import builtins
import functools
from typing import Any

import numpy as np


class DType:
    """The type of a tensor's elements."""

    __slots__ = ("_kind", "_numpy", "as_datatype_enum", "name")

    name: str
    as_datatype_enum: int
    _numpy: np.dtype[Any]
    _kind: str

    def __new__(cls, type_enum: Any) -> "DType":
        return as_dtype(type_enum)

    @property
    def as_numpy_dtype(self) -> Any:
        if self._kind == "q":
            return np.dtype([(self.name, self._numpy)])
        return object if self._kind in "srv" else self._numpy.type

    @property
    def is_floating(self) -> builtins.bool:
        return self._kind == "f"

    @property
    def is_integer(self) -> builtins.bool:
        return self._kind in "iu"

    @property
    def is_unsigned(self) -> builtins.bool:
        return self._kind == "u"

    @property
    def is_complex(self) -> builtins.bool:
        return self._kind == "c"

    @property
    def is_bool(self) -> builtins.bool:
        return self._kind == "b"

    @property
    def is_numeric(self) -> builtins.bool:
        return self._kind in "iufcq"

    @property
    def is_quantized(self) -> builtins.bool:
        return self._kind == "q"

    @property
    def is_numpy_compatible(self) -> builtins.bool:
        return self._kind not in "rv"

    @property
    def size(self) -> int:
        """The bytes of one element; 0 where that varies."""
        return 0 if self._kind in "srv" else self._numpy.itemsize

    @property
    def base_dtype(self) -> "DType":
        """The dtype itself: there are no reference types."""
        return self

    @property
    def real_dtype(self) -> "DType":
        """The dtype of a complex number's parts; any other dtype is its own."""
        return {complex64: float32, complex128: float64}.get(self, self)

    @property
    def min(self) -> Any:
        return self._extremes().min

    @property
    def max(self) -> Any:
        return self._extremes().max

    @property
    def limits(self) -> tuple[Any, Any]:
        """The range of an image's intensities."""
        if self._kind not in "iufb" or self is bfloat16:
            raise ValueError(f"{self!r} has no range of intensities")
        return 0, {"f": 1, "b": True}.get(self._kind) or self.max

    def _extremes(self) -> Any:
        if self._kind not in "iuf":
            raise TypeError(f"{self!r} has no least or greatest value")
        if self is bfloat16:
            return _ml_dtypes().finfo(self._numpy)
        return np.finfo(self._numpy) if self._kind == "f" else np.iinfo(self._numpy)

    def is_compatible_with(self, other: Any) -> builtins.bool:
        return self is as_dtype(other)

    def __eq__(self, other: object) -> builtins.bool:
        if isinstance(other, DType):
            return self is other
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    # The C slot: dtypes key the tables that every op call looks into.
    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: {self.name!r}>"


_BY_KEY: dict[Any, DType] = {}
_BY_NUMPY: dict[np.dtype[Any], DType] = {}
# The NumPy dtypes of the 16-bit floats. bfloat16 joins before there is any tensor of it.
NUMPY_HALVES: set[np.dtype[Any]] = {np.dtype(np.float16)}


@functools.cache
def _ml_dtypes() -> Any:
    """Imported on first use: version 0.7 takes several times as long as all the rest to load."""
    import ml_dtypes

    NUMPY_HALVES.add(np.dtype(ml_dtypes.bfloat16))
    return ml_dtypes


class _BFloat16(DType):
    __slots__ = ()

    @property
    def _numpy(self) -> np.dtype[Any]:  # type: ignore[override]
        return np.dtype(_ml_dtypes().bfloat16)


def _define(name: str, enum: int, numpy_type: Any, kind: str) -> DType:
    dtype = object.__new__(DType if numpy_type else _BFloat16)
    dtype.name, dtype.as_datatype_enum, dtype._kind = name, enum, kind
    _BY_KEY[name] = _BY_KEY[enum] = dtype
    if numpy_type:
        dtype._numpy = np.dtype(numpy_type)
        _BY_NUMPY.setdefault(dtype._numpy, dtype)
    return dtype


float32 = _define("float32", 1, np.float32, "f")
float64 = _define("float64", 2, np.float64, "f")
int32 = _define("int32", 3, np.int32, "i")
uint8 = _define("uint8", 4, np.uint8, "u")
int16 = _define("int16", 5, np.int16, "i")
int8 = _define("int8", 6, np.int8, "i")
string = _define("string", 7, object, "s")
complex64 = _define("complex64", 8, np.complex64, "c")
int64 = _define("int64", 9, np.int64, "i")
bool = _define("bool", 10, np.bool_, "b")
bfloat16 = _define("bfloat16", 14, None, "f")
uint16 = _define("uint16", 17, np.uint16, "u")
complex128 = _define("complex128", 18, np.complex128, "c")
float16 = _define("float16", 19, np.float16, "f")
resource = _define("resource", 20, object, "r")
variant = _define("variant", 21, object, "v")
uint32 = _define("uint32", 22, np.uint32, "u")
uint64 = _define("uint64", 23, np.uint64, "u")
# Stored as the plain integers above, which keep their claim to those NumPy dtypes.
qint8 = _define("qint8", 11, np.int8, "q")
quint8 = _define("quint8", 12, np.uint8, "q")
qint32 = _define("qint32", 13, np.int32, "q")
qint16 = _define("qint16", 15, np.int16, "q")
quint16 = _define("quint16", 16, np.uint16, "q")

_BY_KEY.update({"half": float16, "float": float32, "double": float64})
_BY_KEY.update({float: float32, builtins.bool: bool, object: string})

SIGNED = frozenset({int8, int16, int32, int64})
UNSIGNED = frozenset({uint8, uint16, uint32, uint64})
INTEGERS = SIGNED | UNSIGNED
INDICES = frozenset({int32, int64})
WIDE_FLOATS = frozenset({float32, float64})
FLOATS = WIDE_FLOATS | {float16, bfloat16}
COMPLEX = frozenset({complex64, complex128})
INEXACT = FLOATS | COMPLEX
REALS = INTEGERS | FLOATS
NUMBERS = REALS | COMPLEX
QUANTIZED = frozenset({qint8, quint8, qint16, quint16, qint32})
PLAIN = NUMBERS | QUANTIZED | {bool, string}
# Scalars that hold an object: a resource is shared and changes, and a variant is a value.
OPAQUE = frozenset({resource, variant})
VALUES = PLAIN | {variant}
ANY = PLAIN | OPAQUE
DIFFERENTIABLE = INEXACT | OPAQUE


def from_numpy(numpy_dtype: np.dtype[Any]) -> DType | None:
    """The dtype of an array's elements, in either byte order."""
    native = numpy_dtype.newbyteorder("=")
    found = _BY_NUMPY.get(native)
    if found is None and native.name == "bfloat16" and native == bfloat16._numpy:
        return bfloat16
    if found is None and native.names:
        return next((dtype for dtype in QUANTIZED if dtype.as_numpy_dtype == native), None)
    return found


def as_dtype(type_value: Any) -> DType:
    """The `DType` that a name, an enum value, a NumPy dtype or a Python type stands for."""
    if isinstance(type_value, DType):
        return type_value
    if isinstance(type_value, str | int | type) and type_value in _BY_KEY:
        return _BY_KEY[type_value]
    numpy_dtype = type_value
    if isinstance(type_value, np.ndarray | np.generic):
        numpy_dtype = type_value.dtype
    elif isinstance(type_value, type) and issubclass(type_value, np.generic):
        numpy_dtype = np.dtype(type_value)
    if isinstance(numpy_dtype, np.dtype):
        found = string if numpy_dtype.kind in "SUT" else from_numpy(numpy_dtype)
        if found is not None:
            return found
    raise TypeError(f"Cannot convert {type_value!r} to a TensorFlow DType.")
