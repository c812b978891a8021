"""How much each input pixel gives to each output pixel, along one axis of a resized image.

Positions are computed in float32, as TensorFlow does, so that the same pixels are chosen.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core.errors import invalid
from keenflow.core.tensor import Array
from keenflow.ops import indices

# TensorFlow's bicubic kernel reads its weights from a table with this many steps to a pixel.
_TABLE_STEPS = 1024
_PIECE = 1 << 15
_kept = functools.lru_cache(32)


def rounded(x: Array) -> Any:
    """To the nearest integer, with halves away from zero."""
    whole = np.trunc(x)
    return whole + np.trunc(2 * (x - whole))


def _step(old: int, new: int, align_corners: bool) -> np.float32:
    ends = align_corners and new > 1
    return np.float32(old - ends) / np.float32(new - ends)


def _positions(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Any:
    half = 0.5 * half_pixel_centers
    return (np.arange(new, dtype=np.float32) + half) * _step(old, new, align_corners) - half


def _matrix(old: int, pixels: Array, weights: Array) -> Any:
    """The sparse matrix whose row i has `weights[i]` at `pixels[i]`, moved inside the image."""
    from scipy.sparse import csr_array  # Slow to import.

    used = weights != 0
    columns = np.clip(pixels[used], 0, old - 1).astype(np.intp)
    entries = weights[used].astype(np.float32), (used.nonzero()[0], columns)
    return csr_array(entries, shape=(len(pixels), old))


def _normalized(old: int, pixels: Array, weights: Array) -> Any:
    """The pixels outside the image are left out, and the others make up for them."""
    weights = np.where((pixels >= 0) & (pixels < old), weights, 0)
    totals = weights.sum(1, keepdims=True)
    return _matrix(old, pixels, weights / np.where(totals == 0, 1, totals))


@_kept
def nearest_pixels(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Array:
    centres = np.arange(new, dtype=np.float32) + 0.5 * half_pixel_centers
    positions = centres * _step(old, new, align_corners)
    chosen: Array = np.minimum(rounded(positions) if align_corners else positions, old - 1)
    return chosen.astype(np.intp)


@_kept
def nearest(old: int, new: int, **attrs: bool) -> Any:
    return _matrix(old, nearest_pixels(old, new, **attrs)[:, None], np.ones((new, 1)))


def neighbours(positions: Array, size: int) -> tuple[Array, Array, Array]:
    """The pixels before and after each position, and how far it is from the first."""
    floor = np.floor(positions)
    before, after = (np.clip(x.astype(np.intp), 0, size - 1) for x in (floor, np.ceil(positions)))
    return before, after, positions - floor


def pieces(count: int, width: int) -> list[slice]:
    """Runs of `count` rows that are small enough to be worked on in the processor's cache."""
    step = max(_PIECE // max(width, 1), 1)
    return [slice(start, start + step) for start in range(0, count, step)]


def between(start: Array, end: Array, share: Array) -> Array:
    """Overwrites `end`. Unlike a weighted sum, it leaves an even area exactly as it is."""
    end -= start
    end *= share
    end += start
    return end


@_kept
def bilinear_pixels(old: int, new: int, **attrs: bool) -> tuple[Array, Array, Array]:
    return neighbours(_positions(old, new, **attrs), old)


@_kept
def bilinear(old: int, new: int, **attrs: bool) -> Any:
    before, after, share = bilinear_pixels(old, new, **attrs)
    return _matrix(old, np.stack([before, after], 1), np.stack([1 - share, share], 1))


def _cubic(x: Array, a: float = -0.5) -> Array:
    """Keys's kernel (1981)."""
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return np.where(x < 1, near, far * (x < 2))


@_kept
def bicubic(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Any:
    positions = _positions(old, new, align_corners, half_pixel_centers)[:, None]
    floor, around = np.floor(positions), np.arange(-1, 3)
    distances = np.abs(around - np.rint((positions - floor) * _TABLE_STEPS) / _TABLE_STEPS)
    if half_pixel_centers:
        return _normalized(old, floor + around, _cubic(distances))
    return _matrix(old, floor + around, _cubic(distances, -0.75))


@_kept
def area(old: int, new: int, align_corners: bool) -> Any:
    step = _step(old, new, align_corners)
    if step == 0:
        return nearest(old, new, align_corners=True, half_pixel_centers=False)
    edges = (np.arange(new + 1, dtype=np.float32) * step)[:, None]
    pixels = np.floor(edges[:-1]) + np.arange(int(step) + 2)
    overlaps = np.minimum(pixels + 1, edges[1:]) - np.maximum(pixels, edges[:-1])
    return _matrix(old, pixels, np.maximum(overlaps, 0) / step)


def _lanczos(radius: int) -> tuple[float, Callable[[Array], Any]]:
    return radius, lambda x: np.sinc(x) * np.sinc(x / radius) * (x < radius)


def _mitchell(x: Array) -> Array:
    near, far = (7 / 6 * x - 2) * x * x + 8 / 9, ((2 - 7 / 18 * x) * x - 10 / 3) * x + 16 / 9
    return np.where(x < 1, near, far * (x < 2))


# Each filter's radius, and its weight at a distance.
FILTERS: dict[str, tuple[float, Callable[[Array], Any]]] = {
    "lanczos1": _lanczos(1),
    "lanczos3": _lanczos(3),
    "lanczos5": _lanczos(5),
    "gaussian": (1.5, lambda x: np.exp(-2 * x * x) * (x < 1.5)),
    "box": (1, lambda x: np.heaviside(0.5 - x, 0.5)),
    "triangle": (1, lambda x: np.maximum(1 - x, 0)),
    "keyscubic": (2, _cubic),
    "mitchellcubic": (2, _mitchell),
}


@_kept
def filtered(old: int, new: int, scale: Any, shift: Any, kernel_type: str, antialias: bool) -> Any:
    if kernel_type.lower() not in FILTERS:
        raise invalid(f"kernel_type must be one of {list(FILTERS)}, not {kernel_type!r}")
    step = 1 / scale
    if not (0 < step < np.inf and np.isfinite(shift)):
        raise invalid(f"The scale must be positive and the translation finite: {scale}, {shift}")
    radius, weigh = FILTERS[kernel_type.lower()]
    stretch = max(step, 1) if antialias else 1
    centres = ((np.arange(new, dtype=np.float32) + 0.5) * step - step * shift)[:, None]
    span = min(2 * int(np.ceil(radius * float(stretch))) + 1, old)
    indices.check_room([new, span], 32)
    first = np.maximum(np.ceil(centres - radius * stretch - 0.5), 0)
    pixels = first + np.arange(span, dtype=np.float32)
    weights = weigh(np.abs((pixels + 0.5 - centres) * np.float32(1 / stretch)).astype(np.float64))
    return _normalized(old, pixels, np.where((centres >= 0) & (centres <= old), weights, 0))
