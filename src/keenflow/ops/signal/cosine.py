"""Discrete cosine transforms, made of real Fourier transforms, and their lapped form."""

import math
from typing import Any

from keenflow.core.tensor import Tensor
from keenflow.ops import cast, comparison, complex_numbers, creation, joining, ranges, splitting
from keenflow.ops.measures import size_of
from keenflow.ops.signal.axes import as_count, resized
from keenflow.ops.signal.fourier import irfft, rfft
from keenflow.ops.signal.frames import Window, frame, overlap_and_add, with_rank
from keenflow.ops.signal.windows import vorbis_window
from keenflow.ops.transcendental import cos, sin, sqrt

_INVERSE_TYPE = {1: 1, 2: 3, 3: 2, 4: 4}


def _check(kind: Any, n: Any, axis: Any, norm: Any) -> None:
    if axis != -1:
        raise NotImplementedError(f"The axis of a DCT must be -1, not {axis}")
    if n is not None and n < 1:
        raise ValueError(f"`n` must be positive or None, not {n}")
    if kind not in _INVERSE_TYPE:
        raise ValueError(f"The type of a DCT must be 1, 2, 3 or 4, not {kind!r}")
    if norm not in (None, "ortho") or (kind == 1 and norm):
        raise ValueError(f"`norm` must be None, or 'ortho' for types 2 to 4, not {norm!r}")


def dct(
    input: Any,
    type: int = 2,
    n: Any = None,
    axis: int = -1,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The cosine transform of the last axis, cut or padded to `n`, scaled as SciPy's is."""
    _check(type, n, axis, norm)
    x = with_rank(input, 1, "input")
    x = x if n is None else resized(x, -1, as_count(n, "n"))
    length = size_of(x, -1)
    if type == 1:
        if isinstance(length, int) and length < 2:
            raise ValueError("A DCT of type 1 needs two samples or more")
        mirrored = joining.concat([x, x[..., -2:0:-1]], -1)
        return complex_numbers.real(rfft(mirrored))
    count = cast.cast(length, x._dtype)
    if type == 4:
        y = dct(resized(x, -1, 2 * length))[..., 1::2]
        return y * sqrt(0.5 / count) if norm else y
    bins = cast.cast(ranges.range(length), x._dtype)
    angles = bins * (math.pi / 2) / count
    first = comparison.equal(bins, 0)
    if type == 2:
        turn = complex_numbers.complex(2 * cos(angles), -2 * sin(angles))
        y = complex_numbers.real(rfft(x, [2 * length])[..., :length] * turn)
        return y * sqrt(comparison.where(first, 0.25 / count, 0.5 / count)) if norm else y
    x = x * sqrt(comparison.where(first, 1 / count, 0.5 / count)) if norm else x
    spectrum = complex_numbers.complex(x * cos(angles), x * sin(angles))
    return resized(irfft(spectrum, [2 * length]), -1, length) * (2 * count)


def idct(
    input: Any,
    type: int = 2,
    n: Any = None,
    axis: int = -1,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The DCT of the inverse type. It undoes `dct` only up to a factor, unless `norm` is set."""
    _check(type, n, axis, norm)
    return dct(input, _INVERSE_TYPE[type], n, axis, norm)


def _windowed(frames: Tensor, window_fn: Window, length: Any) -> Tensor:
    if window_fn is None:
        return frames * creation.scalar(math.sqrt(0.5), frames._dtype)
    return frames * window_fn(length, dtype=frames._dtype)


def mdct(
    signals: Any,
    frame_length: Any,
    window_fn: Window = vorbis_window,
    pad_end: bool = False,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The modified cosine transform of frames that overlap by half."""
    length = as_count(frame_length, "frame_length")
    if isinstance(length, int) and length % 4:
        raise ValueError(f"`frame_length` must be a multiple of 4, not {length}")
    frames = _windowed(frame(signals, length, length // 2, pad_end), window_fn, length)
    a, b, c, d = splitting.split(frames, 4, -1)
    return dct(joining.concat([-c[..., ::-1] - d, a - b[..., ::-1]], -1), 4, norm=norm)


def inverse_mdct(
    mdcts: Any, window_fn: Window = vorbis_window, norm: str | None = None, name: str | None = None
) -> Tensor:
    """Undoes `mdct`, except in the first and last half frame."""
    x = with_rank(mdcts, 2, "mdcts")
    half = size_of(x, -1)
    folded = dct(x, 4, norm=norm)
    p, q = splitting.split(folded if norm else folded / cast.cast(2 * half, x._dtype), 2, -1)
    frames = joining.concat([q, -q[..., ::-1], -p[..., ::-1], -p], -1)
    return overlap_and_add(_windowed(frames, window_fn, 2 * half), half)
