"""Numbers as text, and back."""

import math
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.tensor import Array
from keenflow.ops.strings.elements import check_choice, each, listed, on_elements, run, shaped_like

_PARSED = dtypes.INDICES | {dtypes.uint32, dtypes.uint64, dtypes.float32, dtypes.float64}

_MOST_DIGITS = 2**20


def _floats(x: Array, form: bytes, padded: bytes, sign: bytes) -> Array:
    texts = each(form.__mod__, x.astype(np.float64))
    # Unlike Python, C shows the sign of a NaN, and pads no word with zeros.
    odd = ~np.isfinite(x)
    texts[odd] = [
        padded % ((b"-" if math.copysign(1, n) < 0 else sign) + b"%f" % abs(n))
        for n in x[odd].astype(np.float64).tolist()
    ]
    return texts


def _as_string(
    x: Array, precision: int, scientific: bool, shortest: bool, width: int, fill: str
) -> Array:
    dtype = dtypes.as_dtype(x.dtype)
    check_choice("fill", fill, ("", " ", "+", "-", "0", "#"))
    if dtype not in dtypes.INEXACT and (precision >= 0 or scientific or shortest):
        raise invalid(f"`precision`, `scientific` and `shortest` are not for {dtype.name}")
    if scientific and shortest:
        raise invalid("Choose `scientific` or `shortest`, not both")
    if max(precision, width) > _MOST_DIGITS:
        raise invalid(f"`precision` and `width` are at most {_MOST_DIGITS}, not {precision, width}")
    flag = b"" if dtype in dtypes.UNSIGNED and fill in "+ " else fill.encode()
    field = b"%d" % width if width > 0 else b""
    padded = b"%" + flag + field + b"s"
    if dtype is dtypes.bool:
        return each((b"false", b"true").__getitem__, x)
    if dtype is dtypes.string:
        return each(padded.__mod__, x)
    if dtype.is_integer:
        return each((b"%" + flag + field + b"d").__mod__, x)
    digits = b".%d" % precision if precision >= 0 else b""
    form = b"%" + flag + field + digits + (b"g" if shortest else b"e" if scientific else b"f")
    sign = flag if fill in "+ " else b""
    if not dtype.is_complex:
        return _floats(x, form, padded, sign)
    parts = [listed(_floats(part, form, padded, sign)) for part in (x.real, x.imag)]
    return shaped_like(x, map(b"(%s,%s)".__mod__, zip(*parts, strict=True)))


def _parse_one(text: bytes, dtype: DType, place: str) -> Any:
    try:
        if b"_" not in text:
            if dtype.is_floating:
                return float.fromhex(text.decode()) if b"x" in text.lower() else float(text)
            signed_zero = dtype in dtypes.UNSIGNED and b"-" in text
            if dtype.min <= int(text) <= dtype.max and not signed_zero:
                return int(text)
    except (ValueError, OverflowError):
        pass
    raise invalid(f"Cannot convert {text!r:.80} to {dtype.name}{place}")


def parse(strings: list[bytes], dtype: DType, place: str = "") -> Array:
    """As C reads numbers: floats may be hexadecimal, and no digits are grouped.

    An error ends with `place`, in which `{}` stands for the string's number, from 1.
    """
    joined = b"".join(strings)
    if b"_" not in joined and not (dtype in dtypes.UNSIGNED and b"-" in joined):
        try:
            return np.array([*map(float if dtype.is_floating else int, strings)], dtype._numpy)
        except (ValueError, OverflowError):
            pass
    numbers = [_parse_one(text, dtype, place.format(n)) for n, text in enumerate(strings, 1)]
    return np.array(numbers, dtype._numpy)


AsString = on_elements(
    "AsString",
    _as_string,
    {"precision": -1, "scientific": False, "shortest": False, "width": -1, "fill": ""},
    inputs="input: T",
    types={"T": dtypes.PLAIN - dtypes.QUANTIZED},
)
StringToNumber = on_elements(
    "StringToNumber",
    lambda x, out_type: parse(listed(x), out_type).reshape(x.shape),
    {"out_type": dtypes.float32},
    inputs="string_tensor: string",
    output="out_type",
    types={"out_type": _PARSED},
)


def as_string(
    input: Any,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Any:
    """Each element as C's `printf` writes it. `fill` is one of that function's flags."""
    style = {"scientific": scientific, "shortest": shortest, "width": width, "fill": fill}
    return run(AsString, input, precision=precision, **style)


def to_number(input: Any, out_type: Any = dtypes.float32, name: str | None = None) -> Any:
    """The number that each string spells."""
    return run(StringToNumber, input, out_type=out_type)
