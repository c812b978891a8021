"""The ops that measure and edit each string."""

import re
from operator import itemgetter
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.errors import invalid
from keenflow.core.op import Op, not_differentiable
from keenflow.core.shapes import Shape, show
from keenflow.core.tensor import Array
from keenflow.ops.ragged.tensor import RaggedTensor
from keenflow.ops.strings.elements import check_choice, each, listed, on_elements, run, shaped_like

_UNITS = ("BYTE", "UTF8_CHAR")
_TRAILING_BYTES = bytes(range(0x80, 0xC0))
_CHARACTER = re.compile(rb"(?s).[\x80-\xbf]*")


def _length(x: Array, unit: str) -> Array:
    check_choice("unit", unit, _UNITS)
    strings = listed(x)
    if unit != "BYTE":
        strings = [text.translate(None, _TRAILING_BYTES) for text in strings]
    return shaped_like(x, map(len, strings), np.int32)


def _case(name: str) -> Op:
    of_ascii, of_unicode = getattr(bytes, name), getattr(str, name)

    def kernel(x: Array, encoding: str) -> Array:
        check_choice("encoding", encoding, ("", "utf-8"))
        if not encoding:
            return each(of_ascii, x)
        return each(lambda text: of_unicode(text.decode(errors="replace")).encode(), x)

    return on_elements(f"String{name.title()}", kernel, {"encoding": ""})


StringLength = on_elements("StringLength", _length, {"unit": "BYTE"}, output="int32")
StringLower, StringUpper = _case("lower"), _case("upper")
StringStrip = on_elements("StringStrip", lambda x: each(bytes.strip, x))


def _substr_shape(x: Any, pos: Any, length: Any, unit: str) -> Shape:
    if not shapes.compatible(pos.shape, length.shape):
        raise invalid(f"pos {show(pos.shape)} and len {show(length.shape)} must have one shape")
    return shapes.broadcast(x.shape, shapes.merge(pos.shape, length.shape))


def _substr(x: Array, pos: Array, length: Array, unit: str) -> Array:
    check_choice("unit", unit, _UNITS)
    _substr_shape(x, pos, length, unit)
    if unit == "BYTE" and not (pos.ndim or length.ndim):
        start, size = pos.item(), length.item()
        if min(map(len, listed(x)), default=0) >= start >= 0:
            return each(itemgetter(slice(start, None if size < 0 else start + size)), x)
    x, pos, length = np.broadcast_arrays(x, pos, length)
    strings = listed(x) if unit == "BYTE" else [*map(_CHARACTER.findall, listed(x))]
    sizes = shaped_like(x, map(len, strings), np.int64)
    starts = np.where(pos < 0, pos + sizes, pos)
    if (outside := (starts < 0) | (starts > sizes)).any():
        at = outside.argmax()
        raise invalid(f"pos {pos.item(at)} is out of range for the string {x.item(at)!r:.80}")
    stops = np.where(length < 0, sizes, starts + np.minimum(length, sizes))
    cut = [text[a:b] for text, a, b in zip(strings, listed(starts), listed(stops), strict=True)]
    return shaped_like(x, cut if unit == "BYTE" else map(b"".join, cut))


Substr = Op(
    "Substr",
    "input: string, pos: T, len: T",
    "output: string",
    types={"T": dtypes.INDICES},
    attrs={"unit": "BYTE"},
    kernel=_substr,
    shape=_substr_shape,
    gradient=not_differentiable,
)


def length(input: Any, unit: str = "BYTE", name: str | None = None) -> Any:
    """The number of bytes, or with "UTF8_CHAR" of characters."""
    return run(StringLength, input, unit=unit)


def lower(input: Any, encoding: str = "", name: str | None = None) -> Any:
    """With ASCII letters in lower case, or with `encoding="utf-8"` all letters."""
    return run(StringLower, input, encoding=encoding)


def upper(input: Any, encoding: str = "", name: str | None = None) -> Any:
    """With ASCII letters in upper case, or with `encoding="utf-8"` all letters."""
    return run(StringUpper, input, encoding=encoding)


def strip(input: Any, name: str | None = None) -> Any:
    """Without ASCII white space at either end."""
    return StringStrip(input)


def substr(input: Any, pos: Any, len: Any, unit: str = "BYTE", name: str | None = None) -> Any:
    """At most `len` units from `pos`, which counts from the end if it is negative."""
    if isinstance(input, RaggedTensor):
        return input.with_flat_values(substr(input.flat_values, pos, len, unit))
    return run(Substr, input, pos, len, unit=unit)
