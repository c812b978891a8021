"""Convolutions and pools as products and reductions of one view, which has an axis for each tap."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from keenflow.core import dtypes
from keenflow.core.lowering import Window
from keenflow.jit import windows as sliding
from keenflow.jit.contraction import identity_of
from keenflow.jit.terms import Term, window

if TYPE_CHECKING:
    from keenflow.jit.builder import TermBuilder

Windows = Sequence[Window]


def _unfolded(m: "TermBuilder", x: Term, windows: Windows, fill: Any = 0) -> Term:
    """`[batch, *windows, *taps, channels]`, with `fill` where a tap misses the image."""
    spread = [(size - 1) * a.spread + 1 for a, size in zip(windows, x.shape[1:], strict=False)]
    margins = sliding.margins((0, *spread), windows)
    starts = [max(before, 0) for before, _ in margins]
    sizes = [n + max(a, 0) + max(b, 0) for n, (a, b) in zip(spread, margins, strict=True)]
    shape = (x.shape[0], *sizes, x.shape[-1])
    if shape != x.shape:
        x = m.embed(x, shape, (0, *starts, 0), (1, *(a.spread for a in windows), 1), fill)
    base, (batch, *steps, channel), offset = window(x)
    axes = list(zip(windows, starts, steps, strict=True))
    shape = (x.shape[0], *(a.count for a in windows), *(a.taps for a in windows), x.shape[-1])
    between_windows = [a.stride * step for a, _, step in axes]
    between_taps = [a.dilation * step for a, _, step in axes]
    offset += sum((start - a.before) * step for a, start, step in axes)
    return m.view(base, shape, (batch, *between_windows, *between_taps, channel), offset)


def _tap_axes(windows: Windows) -> range:
    return range(len(windows) + 1, 2 * len(windows) + 1)


def _by_group(m: "TermBuilder", x: Term, groups: int, row_axes: int) -> Term:
    """`[groups, rows, the rest]`, where the groups share out the last axis."""
    rank, each = len(x.shape), x.shape[-1] // groups
    x = m.reshape(x, (*x.shape[:-1], groups, each))
    x = m.transpose(x, [rank - 1, *range(rank - 1), rank])
    rows = math.prod(x.shape[1 : row_axes + 1])
    return m.reshape(x, (groups, rows, math.prod(x.shape[row_axes + 1 :])))


def _ungrouped(m: "TermBuilder", x: Term, shape: Sequence[Any]) -> Term:
    return m.reshape(m.transpose(x, [1, 0, 2]), shape)


def convolve(m: "TermBuilder", x: Term, w: Term, windows: Windows) -> Term:
    if any(axis.spread > 1 for axis in windows):
        return sliding.by_phases(m, x, w, windows)
    *taps, reads, outputs = w.shape
    groups, patches = x.shape[-1] // reads, _unfolded(m, x, windows)
    pixels = patches.shape[: len(windows) + 1]
    if reads == 1 and groups > 1:
        weights = m.reshape(w, (*taps, groups, outputs // groups))
        terms = m.reshape(patches, (*patches.shape, 1)) * weights
        return m.reshape(m.reduce("add", terms, _tap_axes(windows)), (*pixels, outputs))
    rows, columns = _by_group(m, patches, groups, len(pixels)), _by_group(m, w, groups, len(pixels))
    return _ungrouped(m, m.matmul(rows, columns), (*pixels, outputs))


def correlate(m: "TermBuilder", x: Term, y: Term, windows: Windows, groups: int) -> Term:
    (*pixels, outputs), reads = y.shape, x.shape[-1] // groups
    shape, patches = (*(axis.taps for axis in windows), reads, outputs), _unfolded(m, x, windows)
    if reads == 1 and groups > 1:
        weights = m.reshape(y, (*pixels, *[1] * len(windows), groups, outputs // groups))
        terms = m.reshape(patches, (*patches.shape, 1)) * weights
        return m.reshape(m.reduce("add", terms, range(len(pixels))), shape)
    rows = m.transpose(_by_group(m, patches, groups, len(pixels)), [0, 2, 1])
    return _ungrouped(m, m.matmul(rows, _by_group(m, y, groups, len(pixels))), shape)


def pool(m: "TermBuilder", combiner: Any, x: Term, windows: Windows) -> Term:
    patches = _unfolded(m, x, windows, identity_of(combiner, x.dtype))
    return m.reduce(combiner, patches, _tap_axes(windows))


def unpool(m: "TermBuilder", x: Term, y: Term, windows: Windows) -> Term:
    axes, taps = _tap_axes(windows), [axis.taps for axis in windows]
    count = math.prod(taps)
    numbers = m.reshape(m.iota([count], 0, dtypes.int32), (*taps, 1))
    patches = _unfolded(m, x, windows, identity_of("max", x.dtype))
    meets = _unfolded(m, m.splat(True, dtypes.bool, (1, *x.shape[1:-1], 1)), windows, False)
    is_best = m.equal(patches, m.reduce("max", patches, axes, True)) | m.not_equal(patches, patches)
    winners = m.reduce("min", m.select(is_best & meets, numbers, count), axes)
    back = list(map(Window.transposed, windows, x.shape[1:]))
    has_won = m.equal(_unfolded(m, winners, back, -1), count - 1 - numbers)
    return m.reduce("add", m.select(has_won, _unfolded(m, y, back), 0), axes)
