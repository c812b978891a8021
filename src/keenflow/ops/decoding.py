"""Strings as raw numbers, as base64, and as compressed data."""

import base64
import zlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.attributes import Attr
from keenflow.core.dtypes import DType
from keenflow.core.errors import DataLossError, ResourceExhaustedError, invalid
from keenflow.core.op import Op, Operand, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array
from keenflow.ops import indices

MOST_INFLATED_BYTES = 2**30
_WINDOW_BITS = {"": None, "ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}
_BASE64_DIGITS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"


def strings(values: Iterable[bytes], shape: tuple[int, ...]) -> Array:
    return np.fromiter(values, object).reshape(shape)


def window_bits(compression: str) -> int | None:
    """What tells zlib of this format, or None for no compression."""
    if compression not in _WINDOW_BITS:
        raise invalid(f'The compression must be "GZIP", "ZLIB" or "", not {compression!r}')
    return _WINDOW_BITS[compression]


def _count(length: int, out_type: DType) -> int:
    if length % out_type.size:
        raise invalid(f"{length} bytes are not a whole number of {out_type.name} values")
    return length // out_type.size


def _numbers(rows: Array, length: int, out_type: DType, little_endian: bool) -> Array:
    count = _count(length, out_type)
    data = np.frombuffer(b"".join(rows.flat), np.uint8)
    values = data != 0 if out_type is dtypes.bool else data.view(out_type._numpy)
    # Either is a copy, which compiled code needs to be aligned.
    return (values.copy() if little_endian else values.byteswap()).reshape(*rows.shape, count)


def _decode_raw(rows: Array, **attrs: Any) -> Array:
    lengths = set(map(len, rows.flat))
    if len(lengths) > 1:
        raise invalid(f"The strings must be equally long, not {min(lengths)} to {max(lengths)}")
    return _numbers(rows, max(lengths, default=0), **attrs)


def _padded_shape(rows: Operand, length: Operand, out_type: DType, **attrs: Any) -> Shape:
    size = indices.single(length, "fixed_length")
    count = None if size is None else _count(size, out_type)
    return None if rows.shape is None else (*rows.shape, count)


def _decode_padded(rows: Array, length: Array, **attrs: Any) -> Array:
    if length.ndim or (size := length.item()) <= 0:
        raise invalid(f"`fixed_length` must be one positive number, not {length}")
    out_type = attrs["out_type"]
    shape = (*rows.shape, _count(size, out_type))
    indices.check_room(shape, out_type.size)
    # What lies past the longest string is never touched, however much it is.
    used = min(size, -(-max(map(len, rows.flat), default=0) // out_type.size) * out_type.size)
    padded = strings((row[:used].ljust(used, b"\0") for row in rows.flat), rows.shape)
    result = np.zeros(shape, out_type._numpy)
    result[..., : used // out_type.size] = _numbers(padded, used, **attrs)
    return result


_RAW: dict[str, Any] = {
    "types": {"out_type": dtypes.NUMBERS | {dtypes.bool}},
    "attrs": {"out_type": Attr("type"), "little_endian": True},
    "gradient": not_differentiable,
}
DecodeRaw = Op(
    "DecodeRaw",
    "bytes: string",
    "output: out_type",
    kernel=_decode_raw,
    shape=lambda rows, **attrs: None if rows.shape is None else (*rows.shape, None),
    **_RAW,
)
DecodePaddedRaw = Op(
    "DecodePaddedRaw",
    "input_bytes: string, fixed_length: int32",
    "output: out_type",
    kernel=_decode_padded,
    shape=_padded_shape,
    **_RAW,
)


def _each(name: str, argument: str, convert: Callable[..., bytes], **attrs: Any) -> Op:
    return Op(
        name,
        f"{argument}: string",
        "output: string",
        attrs=attrs,
        kernel=lambda x, **given: strings((convert(each, **given) for each in x.flat), x.shape),
        shape=lambda x, **given: x.shape,
        gradient=not_differentiable,
    )


def _encode_base64(data: bytes, pad: bool) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"" if pad else b"=")


def _decode_base64(text: bytes) -> bytes:
    digits = text.rstrip(b"=")
    missing = -len(digits) % 4
    is_whole = missing < 3 and len(text) - len(digits) in (0, missing)
    if not is_whole or digits.translate(None, _BASE64_DIGITS):
        raise invalid(f"{text!r:.80} is not web-safe base64, which has - and _ for + and /")
    return base64.urlsafe_b64decode(text + b"==")


def _inflate(data: bytes, compression_type: str) -> bytes:
    bits = window_bits(compression_type)
    if bits is None:
        return data
    inflater = zlib.decompressobj(bits)
    try:
        plain = inflater.decompress(data, MOST_INFLATED_BYTES + 1)
    except zlib.error as failure:
        raise DataLossError(None, None, f"Bad {compression_type} data: {failure}") from None
    if len(plain) > MOST_INFLATED_BYTES:
        message = f"The {compression_type} data expands to more than {MOST_INFLATED_BYTES} bytes"
        raise ResourceExhaustedError(None, None, message)
    if not inflater.eof:
        raise DataLossError(None, None, f"Bad {compression_type} data: it is cut short")
    return plain


EncodeBase64 = _each("EncodeBase64", "input", _encode_base64, pad=False)
DecodeBase64 = _each("DecodeBase64", "input", _decode_base64)
DecodeCompressed = _each("DecodeCompressed", "bytes", _inflate, compression_type="")


def decode_raw(
    input_bytes: Any,
    out_type: Any,
    little_endian: bool = True,
    fixed_length: Any = None,
    name: str | None = None,
) -> Any:
    """With `fixed_length`, each string is first cut, or padded with zeros, to that many bytes."""
    attrs = {"out_type": dtypes.as_dtype(out_type), "little_endian": bool(little_endian)}
    if fixed_length is None:
        return DecodeRaw(input_bytes, **attrs)
    return DecodePaddedRaw(input_bytes, fixed_length, **attrs)


def encode_base64(input: Any, pad: bool = False, name: str | None = None) -> Any:
    return EncodeBase64(input, pad=bool(pad))


def decode_base64(input: Any, name: str | None = None) -> Any:
    return DecodeBase64(input)


def decode_compressed(bytes: Any, compression_type: str = "", name: str | None = None) -> Any:
    return DecodeCompressed(bytes, compression_type=compression_type)
