"""How MLIR spells types, constants and strings."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.dtypes import DType
from keenflow.core.shapes import Size
from keenflow.core.tensor import Array
from keenflow.jit.extents import Extent

ELEMENT_TYPES = {
    dtypes.bool: "i1",
    dtypes.bfloat16: "bf16",
    **{dtype: f"f{8 * dtype.size}" for dtype in (dtypes.float16, dtypes.float32, dtypes.float64)},
    **{dtype: f"i{8 * dtype.size}" for dtype in dtypes.SIGNED},
    **{dtype: f"ui{8 * dtype.size}" for dtype in dtypes.UNSIGNED},
}

# Larger constants are written as one string of bytes, which is far quicker to write and to parse.
_MOST_LISTED_ELEMENTS = 64


def tensor_type(dtype: DType, shape: Sequence[Size]) -> str:
    sizes = "".join("?x" if isinstance(size, Extent) else f"{size}x" for size in shape)
    return f"tensor<{sizes}{ELEMENT_TYPES[dtype]}>"


def integers(values: Iterable[Any]) -> str:
    return f"[{', '.join(str(int(value)) for value in values)}]"


def dense(array: Array, dtype: DType) -> str:
    """The attribute that holds an array, exact to the bit."""
    if not array.size:
        return "dense<>"
    if array.tobytes() == array.flat[:1].tobytes() * array.size:
        return f"dense<{_element(array.flat[0], dtype)}>"
    # Versions of MLIR disagree on how to pack the bytes of booleans.
    if array.size <= _MOST_LISTED_ELEMENTS or dtype.is_bool:
        return f"dense<{_nested(array, dtype)}>"
    little_endian = array.view(f"u{dtype.size}").astype(f"<u{dtype.size}")
    return f'dense<"0x{little_endian.tobytes().hex().upper()}">'


def _nested(part: Any, dtype: DType) -> str:
    if not part.ndim:
        return _element(part, dtype)
    return f"[{', '.join(_nested(row, dtype) for row in part)}]"


def _element(number: Any, dtype: DType) -> str:
    if dtype.is_bool:
        return "true" if number else "false"
    if dtype.is_integer:
        return str(number)
    if not np.isfinite(number):
        return f"0x{int(np.asarray(number).view(f'u{dtype.size}')):X}"
    return np.format_float_scientific(float(number), trim="0")


def quoted(text: str) -> str:
    """A string literal. All but letters, digits and a few safe marks are escaped."""
    characters = (
        chr(byte) if bytes([byte]).isalnum() or byte in b" _-+*=!.,:" else f"\\{byte:02X}"
        for byte in text.encode(errors="surrogatepass")
    )
    return f'"{"".join(characters)}"'
