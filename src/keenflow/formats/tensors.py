"""Dtypes, shapes and arrays, to and from their messages."""

import math
from contextlib import suppress

import numpy as np

from keenflow.core import dtypes, errors, shapes
from keenflow.core.attributes import MAX_RANK
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array
from keenflow.formats import messages
from keenflow.formats.bundle.encoding import read_varints, split_strings
from keenflow.formats.limits import MOST_REPEATED_BYTES
from keenflow.formats.messages import Message

# The field that lists a dtype's elements, and the NumPy dtype of that field's entries.
_FIELDS = {
    dtypes.float32: ("float_val", "f4"),
    dtypes.float64: ("double_val", "f8"),
    dtypes.complex64: ("scomplex_val", "f4"),
    dtypes.complex128: ("dcomplex_val", "f8"),
    dtypes.int64: ("int64_val", "i8"),
    dtypes.uint32: ("uint32_val", "u4"),
    dtypes.uint64: ("uint64_val", "u8"),
    dtypes.bool: ("bool_val", "?"),
    dtypes.string: ("string_val", "O"),
    **dict.fromkeys([dtypes.float16, dtypes.bfloat16], ("half_val", "i4")),
    **dict.fromkeys(
        [dtypes.int8, dtypes.int16, dtypes.int32, dtypes.uint8, dtypes.uint16], ("int_val", "i4")
    ),
}


def read_dtype(number: int) -> DType:
    try:
        # A reference to a variable is read as its value.
        return dtypes.as_dtype(number - messages.REFERENCE * (number > messages.REFERENCE))
    except TypeError:
        name = messages.ENUMS["DataType"].get(number)
        if not (number and name):
            raise invalid(f"{number} is not the number of a dtype") from None
        raise errors.UnimplementedError(None, None, f"The dtype {name} is not built") from None


def read_shape(proto: Message) -> Shape:
    if proto.unknown_rank:
        return None
    if len(proto.dim) > MAX_RANK:
        raise invalid(f"A shape has the rank {len(proto.dim)}, which is over {MAX_RANK}")
    sizes = [dim.size for dim in proto.dim]
    if min(sizes, default=0) < -1:
        raise invalid(f"The shape {sizes} has a size under -1")
    return tuple([None if size == -1 else size for size in sizes])


def shape_proto(shape: Shape) -> Message:
    if shape is None:
        return messages.TensorShapeProto(unknown_rank=True)
    return messages.TensorShapeProto(dim=[{"size": -1 if x is None else x} for x in shape])


def tensor_proto(array: Array, dtype: DType) -> Message:
    if dtype not in _FIELDS:
        raise errors.UnimplementedError(None, None, f"A {dtype.name} cannot be a constant")
    proto = messages.TensorProto(
        dtype=dtype.as_datatype_enum, tensor_shape=shape_proto(array.shape)
    )
    if dtype is dtypes.string:
        proto.string_val.extend(array.flat)
    else:
        proto.tensor_content = array.tobytes()
    return proto


class TensorReader:
    """Reads the tensors of one source, which share the limit on repeated elements."""

    def __init__(self) -> None:
        self._repeated_bytes = 0

    def read(self, proto: Message) -> tuple[Array, DType]:
        dtype, shape = read_dtype(proto.dtype), read_shape(proto.tensor_shape)
        what = f"A {dtype.name}{shapes.show(shape)} tensor"
        if dtype not in _FIELDS:
            raise errors.UnimplementedError(None, None, f"{what} cannot be a constant")
        if shape is None or None in shape:
            raise invalid(f"{what} needs a fully known shape")
        count, content = math.prod(shape), proto.tensor_content
        try:
            flat = _unpack(content, dtype, count) if content else self._listed(proto, dtype, count)
            return flat.reshape(shape), dtype
        except ValueError as failure:
            raise invalid(f"{what} cannot be read: {failure}") from None

    def count_repeats(self, size: int) -> None:
        """What is refused is not counted, so the source's other tensors can still be read."""
        if self._repeated_bytes + size > MOST_REPEATED_BYTES:
            raise ValueError(f"repeated elements would take over {MOST_REPEATED_BYTES} bytes")
        self._repeated_bytes += size

    def _listed(self, proto: Message, dtype: DType, count: int) -> Array:
        field, entry = _FIELDS[dtype]
        given = np.array(list(getattr(proto, field)), entry)
        if field == "half_val":
            given = given.astype(np.uint16).view(dtype._numpy)
        given = given.view(dtype._numpy) if dtype.is_complex else given.astype(dtype._numpy)
        if given.size > count:
            raise ValueError(f"it lists {given.size} elements")
        self.count_repeats((count - given.size) * given.itemsize)
        flat = np.zeros(count, dtype._numpy)
        if given.size:
            flat[: given.size] = given
            flat[given.size :] = given[-1]
        elif dtype is dtypes.string:
            flat[:] = b""
        return flat


def _unpack(content: bytes, dtype: DType, count: int) -> Array:
    if dtype is dtypes.string:
        return _unpack_strings(content, count)
    if len(content) != count * dtype.size:
        raise ValueError(f"it has {len(content)} bytes, not {count * dtype.size}")
    if dtype is dtypes.bool:
        # Compiled code relies on a bool being 0 or 1.
        return np.frombuffer(content, np.uint8).astype(bool)
    return np.frombuffer(content, dtype._numpy).copy()


def _unpack_strings(content: bytes, count: int) -> Array:
    """Every length comes first, as a varint, and then every string."""
    with suppress(ValueError):
        lengths, start = read_varints(content, 0, count)
        if start + sum(lengths) == len(content):
            return split_strings(content, start, lengths)
    raise ValueError(f"the lengths of its strings do not add up to its {len(content)} bytes")
