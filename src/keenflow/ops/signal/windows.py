"""The windows that taper a frame."""

import math
from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops import cast, comparison, joining, piecewise, ranges
from keenflow.ops.cumulative import cumsum
from keenflow.ops.signal.axes import as_count
from keenflow.ops.special import bessel_i0e
from keenflow.ops.transcendental import cos, exp, sin, sqrt


def _positions(window_length: Any, dtype: Any) -> tuple[Any, Tensor]:
    """The length, and the numbers below it."""
    if not dtypes.as_dtype(dtype).is_floating:
        raise ValueError(f"A window's dtype must be a real floating-point type, not {dtype!r}")
    length = as_count(window_length, "window_length")
    return length, cast.cast(ranges.range(length), dtype)


def _raised_cosine(window_length: Any, periodic: Any, dtype: Any, level: float) -> Tensor:
    length, positions = _positions(window_length, dtype)
    # As in TensorFlow, a window of odd length is symmetric even if `periodic`.
    extra = cast.cast(periodic, dtypes.int32) if isinstance(periodic, Tensor) else int(periodic)
    period = cast.cast(length + extra * (1 - length % 2) - 1, dtype)
    curve = level - (1 - level) * cos(2 * math.pi * positions / period)
    return comparison.where(comparison.equal(length, 1), to_tensor(1, curve._dtype), curve)


def hann_window(
    window_length: Any, periodic: Any = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """A raised cosine that falls to zero."""
    return _raised_cosine(window_length, periodic, dtype, 0.5)


def hamming_window(
    window_length: Any, periodic: Any = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """A raised cosine that falls to 0.08."""
    return _raised_cosine(window_length, periodic, dtype, 0.54)


def vorbis_window(
    window_length: Any, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """The power-complementary window of the Vorbis codec."""
    length, positions = _positions(window_length, dtype)
    return sin(math.pi / 2 * sin(math.pi / cast.cast(length, dtype) * (positions + 0.5)) ** 2)


def kaiser_window(
    window_length: Any, beta: Any = 12.0, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """The Kaiser window, which narrows as `beta` grows."""
    length, positions = _positions(window_length, dtype)
    beta = cast.cast(to_tensor(beta, hint=positions._dtype), dtype)
    middle = cast.cast(length - 1, dtype) / 2
    height = beta * sqrt(1 - ((positions - middle) / piecewise.maximum(middle, 0.5)) ** 2)
    return exp(height - beta) * bessel_i0e(height) / bessel_i0e(beta)


def kaiser_bessel_derived_window(
    window_length: Any, beta: Any = 12.0, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """The power-complementary window made from the running sums of a Kaiser window."""
    sums = cumsum(kaiser_window(as_count(window_length, "window_length") // 2 + 1, beta, dtype))
    half = sqrt(sums[:-1] / sums[-1])
    return joining.concat([half, half[::-1]], 0)
