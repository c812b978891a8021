"""Chooses the terms for convolutions and pools.

A `Sliding` term's first argument is an image whose channels are contiguous. Its rule is one of:

| rule | other arguments | each element of the result |
|---|---|---|
| convolve | filter in panels, zeros | the sum over taps and a group's channels |
| winograd | the same, transformed | the same, for 3×3 taps and steps of 1 |
| correlate | an image of results | a piece of a filter's gradient; no tap misses the image |
| correlate_each | the same | the same, for a filter with a group for each channel |
| weigh | `[*taps, channels]` | the weighted sum over taps |
| add, max | | the sum or the maximum over taps |
| max_or_zero | | the maximum, if a tap that misses the image reads 0 |
| winner | | the number of the first tap that holds the maximum |
| route | an image of winners | the sum over the taps whose reversed number has won |

Only "add" and "route" take windows with a spread.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from keenflow.core import dtypes
from keenflow.core.dtypes import DType
from keenflow.core.lowering import NotLowered, Window
from keenflow.core.shapes import Size
from keenflow.jit.extents import hint, keys, may_be_positive, same
from keenflow.jit.loops import Access, Sweep
from keenflow.jit.terms import Assemble, Ramp, Sliding, Splat, Term, row_major, window

if TYPE_CHECKING:
    from keenflow.jit.builder import TermBuilder

Windows = Sequence[Window]

# A row of a filter's panel is one cache line, whatever the width of the vectors.
PANEL_BYTES = 64
# A convolution keeps the address of each tap of a tile on the stack.
_MOST_TAPS = 4096
# Each phase of a convolution with a spread is a kernel.
_MOST_PHASES = 64
_SHALLOWEST_PIECE = 256
# An image with fewer is small beside the result. If it is padded, a line of taps is one run.
_FEW_CHANNELS = 5
_LEAST_SQUARES = 32


def takes_epilogue(term: Sliding) -> bool:
    """Whether each element is complete at one moment, so that more can be computed from it."""
    return not term.rule.startswith("correlate")


def sweep_of(term: Sliding, operands: Sequence[Access]) -> Sweep:
    depth = math.prod(-(-axis.taps // axis.spread) for axis in term.windows)
    if term.rule in ("convolve", "winograd"):
        depth *= term.args[1].shape[-2]
    elif not takes_epilogue(term):
        depth = math.prod(term.args[1].shape[:-1]) // term.shape[0]
    shapes = tuple(arg.shape for arg in term.args)
    return Sweep(term.rule, term.windows, tuple(operands), shapes, depth)


def convolve(m: "TermBuilder", x: Term, w: Term, windows: Windows) -> Term:
    windows, w = _fixed(windows), _with_fixed(m, w, range(len(w.shape)))
    if any(axis.spread > 1 for axis in windows):
        return by_phases(m, x, w, windows)
    x, windows = _unpadded(x, windows)
    *taps, reads, outputs = w.shape
    groups = int(x.shape[-1]) // reads
    if reads == 1 and groups > 1:
        weights = _image(m, m.reshape(w, (*taps, outputs)))
        return _slide(m, "weigh", windows, _repeated(m, x, outputs), weights)
    if math.prod(taps) > _MOST_TAPS:
        raise NotLowered
    if reads < _FEW_CHANNELS and groups == 1:
        x, windows = _padded(m, x, windows)
    panels = _panels(m, w, groups)
    zeros = m.stored(_zeros(groups * reads, x.dtype), x.dtype)
    rule = "convolve"
    if groups == 1 and _suits_winograd(x, w, windows):
        count, width = panels.shape[1], panels.shape[-1]
        matrix = m.stored(_winograd_matrix(x.dtype), x.dtype)
        transformed = m.matmul(matrix, m.reshape(panels, (count, 9, reads * width)))
        rule, panels = "winograd", m.reshape(transformed, (count, 16, reads, width))
    return _slide(m, rule, windows, _image(m, x), panels, zeros, channels=outputs)


def _suits_winograd(x: Term, w: Term, windows: Windows) -> bool:
    """With fewer channels the transforms take the time, and with fewer pixels the filter does."""
    if [axis[:3] for axis in windows] != [(3, 1, 1)] * 2 or not x.dtype.is_floating:
        return False
    counts = [hint(axis.count) for axis in windows]
    squares = hint(x.shape[0]) * math.prod(-(-count // 2) for count in counts)
    reads, outputs = w.shape[-2:]
    fits = 16 <= reads <= 4096 // x.dtype.size and outputs >= 16
    return bool(fits and min(counts) > 1 and squares >= _LEAST_SQUARES)


@functools.cache
def _winograd_matrix(dtype: DType) -> np.ndarray:
    """What takes the 9 taps of a filter to its 16 factors."""
    along_one_axis = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]], dtype._numpy) / 2
    return np.kron(along_one_axis, along_one_axis)


def correlate(m: "TermBuilder", x: Term, y: Term, windows: Windows, groups: int) -> Term:
    x, windows = _padded(m, *_unpadded(x, _fixed(windows)))
    reads, outputs = int(x.shape[-1]) // groups, int(y.shape[-1])
    each = reads == 1 and groups > 1
    x = _repeated(m, x, outputs) if each else _image(m, x)
    shape = (*(axis.taps for axis in windows), reads, outputs)
    # Threads divide the pixels, unless adding up their filters would then be much of the work.
    pieces = max(1, min(m.threads, hint(math.prod(y.shape[:-1])) // _SHALLOWEST_PIECE))
    rule = "correlate_each" if each else "correlate"
    parts = m.make(Sliding, x.dtype, (pieces, *shape), x, _image(m, y), rule=rule, windows=windows)
    size, strides = math.prod(shape), row_major(shape)
    sums = (m.view(parts, shape, strides, piece * size) for piece in range(pieces))
    return functools.reduce(Term.__add__, sums)


def pool(m: "TermBuilder", combiner: str, x: Term, windows: Windows) -> Term:
    windows = _fixed(windows)
    if all(axis.spread == 1 for axis in windows):
        if combiner == "add":
            x, windows = _unpadded(x, windows)
        elif (inner := _unpadded(x, windows))[0] is not x and not _misses(x, windows):
            combiner, (x, windows) = "max_or_zero", inner
    pooled = _slide(m, combiner, windows, _image(m, x))
    if combiner == "max":
        # Kernels run in the order of their terms. Should a gradient ask for the winners, they are
        # then found while the image is still in the cache.
        _winners(m, x, windows)
    return pooled


def _winners(m: "TermBuilder", x: Term, windows: Windows) -> Term:
    return _slide(m, "winner", windows, _image(m, x), dtype=dtypes.int32)


def unpool(m: "TermBuilder", x: Term, y: Term, windows: Windows) -> Term:
    windows = _fixed(windows)
    back = tuple(map(Window.transposed, windows, x.shape[1:]))
    return _slide(m, "route", back, _image(m, y), _winners(m, x, windows))


def _slide(
    m: "TermBuilder",
    rule: str,
    windows: Windows,
    x: Term,
    *others: Term,
    channels: int | None = None,
    dtype: DType | None = None,
) -> Term:
    shape = (x.shape[0], *(axis.count for axis in windows), channels or x.shape[-1])
    return m.make(Sliding, dtype or x.dtype, shape, x, *others, rule=rule, windows=tuple(windows))


def _fixed(windows: Windows) -> tuple[Window, ...]:
    """The code is made for one size of window, as it is for one number of channels."""
    return tuple(axis._replace(taps=int(axis.taps)) for axis in windows)


def _with_fixed(m: "TermBuilder", x: Term, axes: Sequence[int]) -> Term:
    shape = [int(size) if axis in axes else size for axis, size in enumerate(x.shape)]
    base, strides, offset = window(x)
    return m.view(base, shape, strides, offset)


def _image(m: "TermBuilder", x: Term) -> Term:
    """`x` in memory, with a fixed number of contiguous channels."""
    base, strides, _ = window(x)
    if isinstance(base, Splat | Ramp) or not (same(strides[-1], 1) or same(x.shape[-1], 1)):
        x = m.copy(x)
    return _with_fixed(m, x, [len(x.shape) - 1])


def _repeated(m: "TermBuilder", x: Term, outputs: int) -> Term:
    """For a filter that reads one channel per group, the channel that each output reads."""
    shape = (*x.shape, outputs // int(x.shape[-1]))
    if shape[-1] > 1:
        x = m.reshape(m.broadcast(m.reshape(x, (*x.shape, 1)), shape), (*x.shape[:-1], outputs))
    return _image(m, x)


@functools.lru_cache(maxsize=64)
def _zeros(size: int, dtype: DType) -> np.ndarray:
    return np.zeros(size, dtype._numpy)


def _panels(m: "TermBuilder", w: Term, groups: int) -> Term:
    """The filter as `[groups, panels, *taps, channels per group, columns]`, filled up with 0."""
    *leading, outputs = w.shape
    width, columns, rank = PANEL_BYTES // w.dtype.size, outputs // groups, len(leading)
    count = -(-columns // width)
    base, (*strides, step), offset = window(w)
    w = m.view(base, (*leading, groups, columns), (*strides, step * columns, step), offset)
    if columns % width:
        w = m.embed(w, (*leading, groups, count * width), [0] * (rank + 2), [1] * (rank + 2))
    base, (*strides, group, step), offset = window(w)
    shape = (groups, count, *leading, width)
    return m.copy(m.view(base, shape, (group, step * width, *strides, step), offset))


def margins(shape: Sequence[Size], windows: Windows) -> list[tuple[Size, Size]]:
    """How far the taps reach beyond each end of each axis. Less than 0 if they stop short."""
    return [
        (a.before, (a.count - 1) * a.stride + (a.taps - 1) * a.dilation + 1 - a.before - size)
        for a, size in zip(windows, shape[1:], strict=False)
    ]


def _misses(x: Term, windows: Windows) -> bool:
    return any(may_be_positive(margin) for pair in margins(x.shape, windows) for margin in pair)


def _padded(m: "TermBuilder", x: Term, windows: Windows) -> tuple[Term, tuple[Window, ...]]:
    """An image that no tap misses, and the same windows on it."""
    if not _misses(x, windows):
        return x, tuple(windows)
    frame = [(0, 0), *((max(a, 0), max(b, 0)) for a, b in margins(x.shape, windows)), (0, 0)]
    shape = [size + sum(pair) for size, pair in zip(x.shape, frame, strict=True)]
    starts = [start for start, _ in frame]
    moved = (a._replace(before=a.before - n) for a, n in zip(windows, starts[1:], strict=False))
    return m.embed(x, shape, starts, [1] * len(shape)), tuple(moved)


def _unpadded(x: Term, windows: Windows) -> tuple[Term, Windows]:
    """If `x` is an image in a frame of zeros, that image and the same windows on it."""
    if not isinstance(x, Assemble) or len(x.args) != 2:
        return x, windows
    (frame, inner), (strides, offset) = x.args, x.places[1]
    is_zero = isinstance(frame, Splat) and isinstance(frame.value, np.floating) and frame.value == 0
    if not is_zero or keys(frame.shape) != keys(x.shape) or keys(strides) != keys(x.places[0][0]):
        return x, windows
    if keys(inner.shape[:: len(x.shape) - 1]) != keys(x.shape[:: len(x.shape) - 1]):
        return x, windows
    if any(size == 0 for size in inner.shape):
        return x, windows
    moved = []
    for axis, stride in zip(windows, strides[1:], strict=False):
        start = hint(offset) // hint(stride)
        offset -= start * stride
        moved.append(axis._replace(before=axis.before + start))
    return (inner, moved) if offset == 0 else (x, windows)


def by_phases(m: "TermBuilder", x: Term, w: Term, windows: Windows) -> Term:
    """Every `spread`th window meets the image with the same few taps: a plain convolution."""
    if math.prod(min(axis.spread, hint(axis.count)) for axis in windows) > _MOST_PHASES:
        raise NotLowered
    shape = (x.shape[0], *(axis.count for axis in windows), w.shape[-1])
    strides, phases = row_major(shape), [_phases(axis) for axis in windows]
    parts, places = [], []
    if any(len(found) < min(a.spread, a.count) for a, found in zip(windows, phases, strict=True)):
        parts, places = [m.splat(0, x.dtype, shape)], [(strides, 0)]
    steps = (1, *(axis.spread for axis in windows), 1)
    spaced = tuple(stride * step for stride, step in zip(strides, steps, strict=True))
    for combination in itertools.product(*phases):
        starts, taps, plain = zip(*combination, strict=True)
        sizes = (*map(len, taps), *w.shape[-2:])
        few = m.slice(w, (*(t.start for t in taps), 0, 0), sizes, (*(t.step for t in taps), 1, 1))
        parts.append(m.convolve(x, few, plain))
        places.append((spaced, sum(n * s for n, s in zip(starts, strides[1:], strict=False))))
    return m.make(Assemble, x.dtype, shape, *parts, places=tuple(places))


def _phases(axis: Window) -> list[tuple[Size, range, Window]]:
    """For each phase that meets the image: its first window, its taps and its plain windows."""
    if axis.spread == 1:
        return [(0, range(axis.taps), axis)]
    before, common = axis.before, math.gcd(axis.spread, axis.dilation)
    step, found = axis.spread // common, []
    for tap in range(min(step, axis.taps)):
        start = (before - tap * axis.dilation) % axis.spread
        if start < axis.count:
            taps, count = range(tap, axis.taps, step), (axis.count - start - 1) // axis.spread + 1
            first = (before - start - tap * axis.dilation) // axis.spread
            found.append((start, taps, Window(len(taps), 1, axis.dilation // common, first, count)))
    return found
