"""Pools and their gradients in NumPy. `axes` has an entry for every axis of the image.

Nothing is padded: each tap works on just the windows in which it meets the image.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from keenflow.core.tensor import Array
from keenflow.ops.windows.geometry import Axis

Axes = tuple[Axis, ...]
Index = tuple[slice, ...]


class Tap(NamedTuple):
    """A place in the window, the windows in which it meets the image, and what it reads there."""

    place: tuple[int, ...]
    windows: Index
    reads: Index


def counts(axes: Axes) -> tuple[int, ...]:
    return tuple(axis.count for axis in axes)


def taps(axes: Axes) -> Iterator[Tap]:
    """In row-major order."""
    for combination in itertools.product(*map(_taps_along, axes)):
        yield Tap(*zip(*combination, strict=True))


_taps_along = functools.lru_cache(maxsize=64)(Axis.taps)


def _moving(axes: Axes) -> list[tuple[Index, Axis]]:
    """The axes that are pooled, each with the index that leads to it."""
    return [
        ((slice(None),) * position, axis)
        for position, axis in enumerate(axes)
        if axis.window > 1 or axis.stride > 1
    ]


def lowest(dtype: np.dtype[Any]) -> Any:
    return np.iinfo(dtype).min if dtype.kind in "iu" else -np.inf


def _combined(combine: np.ufunc, neutral: Any, x: Array, axes: Axes) -> Array:
    """A box is pooled one axis at a time."""
    for lead, axis in _moving(axes):
        if axis.count == 1:
            seen = x[(*lead, slice(axis.window - axis.before))]
            x = combine.reduce(seen, len(lead), x.dtype, keepdims=True)
            continue
        parts = [(windows, x[(*lead, reads)]) for _, windows, reads in _taps_along(axis)]
        parts.sort(key=lambda part: -part[1].size)
        shape = (*x.shape[: len(lead)], axis.count, *x.shape[len(lead) + 1 :])
        if len(parts) > 1 and parts[1][1].shape == shape:
            result, parts = combine(parts[0][1], parts[1][1]), parts[2:]
        else:
            result = np.full(shape, neutral, x.dtype)
        for windows, part in parts:
            target = result[(*lead, windows)]
            combine(target, part, out=target)
        x = result
    return x


def maxima(x: Array, axes: Axes) -> Array:
    return _combined(np.maximum, lowest(x.dtype), x, axes)


def _members(axes: Axes, dtype: np.dtype[Any]) -> Array:
    """How many elements of the image each window holds."""
    total = np.ones((1,) * len(axes), dtype)
    for lead, axis in _moving(axes):
        if axis.before or axis.extent > axis.size:
            starts = np.arange(axis.count) * axis.stride - axis.before
            held = np.minimum(starts + axis.window, axis.size) - np.maximum(starts, 0)
            total = total * held.astype(dtype).reshape(-1, *[1] * (len(axes) - len(lead) - 1))
        else:
            total = total * axis.window
    return total


def means(x: Array, axes: Axes) -> Array:
    result: Array = _combined(np.add, 0, x, axes) / _members(axes, x.dtype)
    return result


def spread(g: Array, axes: Axes) -> Array:
    """The transpose of `means`."""
    g = g / _members(axes, g.dtype)
    for lead, axis in reversed(_moving(axes)):
        if axis.window == axis.stride and axis.extent == axis.size:
            g = np.repeat(g, axis.window, len(lead))
            continue
        result = np.zeros((*g.shape[: len(lead)], axis.size, *g.shape[len(lead) + 1 :]), g.dtype)
        for _, windows, reads in _taps_along(axis):
            result[(*lead, reads)] += g[(*lead, windows)]
        g = result
    return g


def _candidates(x: Array, tap: Tap, heights: Array | None) -> Array:
    return x[tap.reads] if heights is None else x[tap.reads] + heights[tap.place[1:-1]]


def raised_maxima(x: Array, axes: Axes, heights: Array) -> Array:
    """The maxima after `heights`, which is `[*window, channels]`, is added to each window."""
    result = np.full(counts(axes), lowest(x.dtype), x.dtype)
    for tap in taps(axes):
        np.maximum(result[tap.windows], _candidates(x, tap, heights), out=result[tap.windows])
    return result


def winners(x: Array, axes: Axes, heights: Array | None = None) -> Iterator[tuple[Tap, Array]]:
    """Each tap, and in which of its windows it is the first to hold the maximum."""
    best = maxima(x, axes) if heights is None else raised_maxima(x, axes, heights)
    has_nan = bool(np.isnan(best).any())
    unclaimed = np.ones(best.shape, bool)
    for tap in taps(axes):
        candidates = _candidates(x, tap, heights)
        won = candidates == best[tap.windows]
        if has_nan:
            won |= np.isnan(candidates)
        won &= unclaimed[tap.windows]
        unclaimed[tap.windows] ^= won
        yield tap, won


def masked(x: Array, mask: Array) -> Array:
    """`where(mask, x, 0)`, without the branches. A product of floats would spread NaN."""
    kept: Array = x.view(f"u{x.itemsize}") * mask
    return kept.view(x.dtype)


def route(x: Array, g: Array, axes: Axes, heights: Array | None = None) -> Array:
    """Sends each element of `g` to the place of its window's maximum."""
    result = np.zeros(x.shape, g.dtype)
    overlaps = any(axis.span > axis.stride and axis.count > 1 for axis in axes)
    for tap, won in winners(x, axes, heights):
        if overlaps:
            result[tap.reads] += masked(g[tap.windows], won)
        else:
            result[tap.reads] = masked(g[tap.windows], won)
    return result


def pick(x: Array, values: Array, axes: Axes) -> Array:
    """The transpose of `route`: `values` at the place of each window's maximum."""
    result = np.zeros(counts(axes), values.dtype)
    for tap, won in winners(x, axes):
        result[tap.windows] += masked(values[tap.reads], won)
    return result


def positions(x: Array, axes: Axes, across_batch: bool) -> Array:
    """The flat index of each window's maximum, within its image or within the whole batch."""
    numbered = x.shape if across_batch else x.shape[1:]
    numbers = np.arange(math.prod(numbered)).reshape(numbered)
    return pick(x, np.broadcast_to(numbers, x.shape), axes)
