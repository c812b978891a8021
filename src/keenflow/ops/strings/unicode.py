"""Strings as Unicode code points, and back."""

import re
from itertools import pairwise
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.attributes import Attr
from keenflow.core.convert import to_tensor
from keenflow.core.errors import UnimplementedError, invalid
from keenflow.core.op import Op, not_differentiable
from keenflow.core.shapes import Shape, element_count
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import measures
from keenflow.ops.movement import reshape
from keenflow.ops.ragged.functions import map_flat_values
from keenflow.ops.ragged.ops import check_splits, splits_of
from keenflow.ops.ragged.tensor import RaggedTensor
from keenflow.ops.reduce import reduce_prod
from keenflow.ops.strings.elements import check_choice, listed, run
from keenflow.ops.strings.pieces import with_new_axis

_REPLACEMENT, _LAST = 0xFFFD, 0x10FFFF
# For each encoding, the code points from which a character takes another unit, and a unit's bytes.
_LAYOUTS = {
    "UTF8": ((0x80, 0x800, 0x10000), 1),
    **dict.fromkeys(["UTF16BE", "UTF16LE"], ((0x10000,), 2)),
    **dict.fromkeys(["UTF32BE", "UTF32LE"], ((), 4)),
}
_OUTPUT_ENCODINGS = ("UTF-8", "UTF-16-BE", "UTF-32-BE")
# No decoder gives a surrogate, so one can stand for bytes that are not valid. It counts them.
_FAULT = 0xD800
_ERROR_ATTRS = {"errors": "replace", "replacement_char": _REPLACEMENT}


def _check_policy(errors: str, replacement: int) -> None:
    check_choice("errors", errors, ("strict", "replace", "ignore"))
    if not 0 <= replacement <= _LAST:
        raise invalid(f"`replacement_char` = {replacement} is not a code point")


def _decoded(data: bytes, codec: str) -> str:
    try:
        return data.decode(codec)
    except UnicodeDecodeError:
        pieces, start = [], 0
    # A window at a time, since each failure copies the bytes that were left.
    while start < len(data):
        window = data[start : start + 256]
        try:
            pieces.append(window.decode(codec))
            start += len(window)
        except UnicodeDecodeError as fault:
            pieces.append(window[: fault.start].decode(codec))
            is_cut = fault.start > 0 and start + len(window) < len(data)
            pieces.append("" if is_cut else chr(_FAULT + fault.end - fault.start))
            start += fault.start if is_cut else fault.end
    return "".join(pieces)


def _decode(
    x: Array,
    input_encoding: str,
    errors: str,
    replacement_char: int,
    replace_control_characters: bool,
    Tsplits: Any,
) -> list[Array]:
    _check_policy(errors, replacement_char)
    name = re.sub("[-_]", "", input_encoding.upper())
    if name not in _LAYOUTS:
        raise UnimplementedError(None, None, f"Only {[*_LAYOUTS]} are read, not {input_encoding!r}")
    codec = re.sub(r"(\d+)", r"-\1-", name).rstrip("-")
    texts = [_decoded(data, codec) for data in listed(x)]
    splits = splits_of([*map(len, texts)])
    points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<i4")
    is_bad = _is_surrogate(points)
    if errors == "strict" and is_bad.any():
        raise invalid(f"A string is not valid {input_encoding}")
    steps, unit = _LAYOUTS[name]
    sizes = np.where(is_bad, points - _FAULT, (np.searchsorted(steps, points, "right") + 1) * unit)
    starts = splits_of(sizes)
    offsets = starts[:-1] - starts[splits[:-1]].repeat(np.diff(splits))
    if replace_control_characters:
        is_bad |= points < ord(" ")
    if errors == "ignore":
        return [splits_of(~is_bad)[splits], points[~is_bad], offsets[~is_bad]]
    return [splits, np.where(is_bad, replacement_char, points), offsets]


def _is_surrogate(points: Array) -> Array:
    return (points >= 0xD800) & (points <= 0xDFFF)


def _decoder(name: str, outputs: str) -> Op:
    count = outputs.count(":")

    def shapes(x: Any, **attrs: Any) -> list[Shape]:
        rows = element_count(x.shape)
        return [(None if rows is None else rows + 1,), *[(None,)] * (count - 1)]

    return Op(
        name,
        "input: string",
        outputs,
        types={"Tsplits": dtypes.INDICES},
        attrs={
            "input_encoding": Attr("string"),
            **_ERROR_ATTRS,
            "replace_control_characters": False,
            "Tsplits": dtypes.int64,
        },
        kernel=lambda x, **attrs: _decode(x, **attrs)[:count],
        shape=shapes,
        gradient=not_differentiable,
    )


UnicodeDecode = _decoder("UnicodeDecode", "row_splits: Tsplits, char_values: int32")
UnicodeDecodeWithOffsets = _decoder(
    "UnicodeDecodeWithOffsets",
    "row_splits: Tsplits, char_values: int32, char_to_byte_starts: int64",
)


def _encode(
    points: Array, splits: Array, errors: str, output_encoding: str, replacement_char: int
) -> Array:
    _check_policy(errors, replacement_char)
    check_choice("output_encoding", output_encoding, _OUTPUT_ENCODINGS)
    check_splits(splits, points.size)
    is_bad = (points < 0) | (points > _LAST) | _is_surrogate(points)
    if errors == "strict" and is_bad.any():
        raise invalid(f"{points[is_bad][0]} is not a Unicode character")
    if errors == "ignore":
        points, splits = points[~is_bad], splits_of(~is_bad)[splits]
    else:
        points = np.where(is_bad, replacement_char, points)
    text = points.astype("<i4").tobytes().decode("utf-32-le")
    rows = [text[start:stop].encode(output_encoding) for start, stop in pairwise(splits.tolist())]
    return np.fromiter(rows, object, len(rows))


UnicodeEncode = Op(
    "UnicodeEncode",
    "input_values: int32, input_splits: Tsplits",
    "output: string",
    types={"Tsplits": dtypes.INDICES},
    attrs={"output_encoding": Attr("string"), **_ERROR_ATTRS},
    kernel=_encode,
    shape=lambda points, splits, **_: (
        splits.shape[0] - 1 if splits.shape and splits.shape[0] else None,
    ),
    gradient=not_differentiable,
)


def _decoded_rows(op: Op, strings: Any, *options: Any) -> Any:
    """The last output of a decoder, on a new axis. `options` are its attributes, in order."""

    def cut(x: Tensor) -> Any:
        splits, *_, values = run(op, x, **dict(zip(op.attrs, options, strict=False)))
        return RaggedTensor.from_row_splits(values, splits, validate=False)

    return with_new_axis(cut, strings)


def unicode_decode(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Any:
    """The code points of each string, on a new axis."""
    options = input_encoding, errors, replacement_char, replace_control_characters
    return _decoded_rows(UnicodeDecode, input, *options)


def unicode_decode_with_offsets(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> tuple[Any, Any]:
    """The code points, and the byte at which each starts."""
    options = input_encoding, errors, replacement_char, replace_control_characters
    return unicode_decode(input, *options), _decoded_rows(UnicodeDecodeWithOffsets, input, *options)


def unicode_encode(
    input: Any,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    name: str | None = None,
) -> Any:
    """A string of the code points along the last axis."""
    x = input if isinstance(input, RaggedTensor) else to_tensor(input, dtypes.int32)
    options = output_encoding, errors, replacement_char
    if not x.shape.rank:
        raise ValueError(f"The code points must have a known rank of at least 1, not {x.shape}.")
    if isinstance(x, Tensor):
        sizes = measures.shape(x)
        rows = RaggedTensor.from_uniform_row_length(
            reshape(x, (-1,)), sizes[-1], reduce_prod(sizes[:-1]), validate=False
        )
        return reshape(unicode_encode(rows, *options), sizes[:-1])
    if x.shape.rank > 2:
        return x.with_values(unicode_encode(x.values, *options))
    attrs = dict(zip(UnicodeEncode.attrs, options, strict=True))
    return run(UnicodeEncode, x.values, x.row_splits, **attrs)


def unicode_split(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    name: str | None = None,
) -> Any:
    """The characters of each string, on a new axis."""
    options = input_encoding, errors, replacement_char
    points = unicode_decode(input, *options)
    return map_flat_values(lambda flat: unicode_encode(flat[:, None], *options), points)


def unicode_split_with_offsets(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    name: str | None = None,
) -> tuple[Any, Any]:
    """The characters, and the byte at which each starts."""
    options = input_encoding, errors, replacement_char
    return unicode_split(input, *options), _decoded_rows(UnicodeDecodeWithOffsets, input, *options)
