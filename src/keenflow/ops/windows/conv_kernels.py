"""A convolution and its two gradients in NumPy, for any number of spatial axes.

Images have their channels last. A filter is `[*window, channels per group, outputs]`. Patches are
copied into a matrix and multiplied, a piece at a time, so that they stay in the cache.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from keenflow.core.tensor import Array
from keenflow.ops import indices
from keenflow.ops.windows.geometry import Axis

Axes = Sequence[Axis]

# A piece has about this many elements, but enough rows to repay BLAS's packing of the filter.
_PIECE = 1 << 18
_LEAST_ROWS = 512
# With fewer channels, NumPy's inner loops are longer if they run along the image's width.
_FEW_CHANNELS = 4


def _overlap(axes: Axes) -> tuple[Any, Any]:
    """The part that an image shares with its padded form, as an index into each."""
    in_image, in_padded = [slice(None)], [slice(None)]
    for axis in axes:
        start = max(-axis.before, 0)
        stop = max(min(axis.size, axis.extent - axis.before), start)
        in_image.append(slice(start, stop))
        in_padded.append(slice(start + axis.before, stop + axis.before))
    return tuple(in_image), tuple(in_padded)


def _windows(padded: Array, axes: Axes, memory: Array) -> Array:
    """A view, `[batch, *counts, *window, channels]`, of an image that fills contiguous `memory`."""
    batch, *steps, channel = padded.strides
    shape = len(padded), *[a.count for a in axes], *[a.window for a in axes], padded.shape[-1]
    # A step that is never taken may be too long for NumPy.
    between = [step * a.stride * (a.count > 1) for step, a in zip(steps, axes, strict=True)]
    within = [step * a.dilation * (a.window > 1) for step, a in zip(steps, axes, strict=True)]
    return np.ndarray(shape, padded.dtype, memory, 0, (batch, *between, *within, channel))


def _patches(x: Array, axes: Axes) -> Array:
    if any(axis.before or axis.extent > axis.size for axis in axes):
        padded = indices.zeros((len(x), *[axis.extent for axis in axes], x.shape[-1]), x.dtype)
        in_image, in_padded = _overlap(axes)
        padded[in_padded] = x[in_image]
    else:
        padded = np.ascontiguousarray(x)
    return _windows(padded, axes, padded)


def _pieces(counts: Sequence[int], depth: int) -> Iterator[tuple[slice, ...]]:
    """Indices of contiguous blocks of windows, each of which has `depth` elements."""
    rows = max(_PIECE // depth, _LEAST_ROWS)
    cut = next(axis for axis in range(len(counts)) if math.prod(counts[axis + 1 :]) <= rows)
    step = rows // math.prod(counts[cut + 1 :])
    for outer in itertools.product(*map(range, counts[:cut])):
        for start in range(0, counts[cut], step):
            yield (*[slice(i, i + 1) for i in outer], slice(start, start + step))


def _as_matrices(patches: Array, groups: int) -> Array:
    """`[groups, windows, taps * channels per group]`."""
    *leading, channels = patches.shape
    split = patches.ndim // 2
    places, taps, last = range(split), range(split, len(leading)), patches.ndim
    rows = math.prod(leading[:split])
    grouped = patches.reshape(*leading, groups, channels // groups)
    if channels // groups < _FEW_CHANNELS:
        return grouped.transpose(last - 1, *taps, last, *places).reshape(groups, -1, rows).mT
    return grouped.transpose(last - 1, *places, *taps, last).reshape(groups, rows, -1)


def _by_group(x: Array, groups: int) -> Array:
    """`[groups, everything else, last axis per group]`; a view if `x` is contiguous."""
    return x.reshape(-1, groups, x.shape[-1] // groups).swapaxes(0, 1)


def _per_output(x: Array, outputs: int) -> Array:
    """For a filter with one channel per group: the channel that each output reads."""
    return x if x.shape[-1] == outputs else np.repeat(x, outputs // x.shape[-1], -1)


def _letters(axes: Axes) -> tuple[str, str]:
    return "n" + "xyz"[: len(axes)], "ijk"[: len(axes)]


def _convolve_depthwise(x: Array, w: Array, axes: Axes) -> Array:
    patches = _patches(_per_output(x, w.shape[-1]), axes)
    shape = (len(x), *[axis.count for axis in axes], w.shape[-1])
    places, taps = _letters(axes)
    weights = w[..., 0, :]
    if axes[-1].stride == 1:
        # A whole row of the image is then one inner loop.
        weights = np.tile(weights, axes[-1].count)
        patches = np.moveaxis(patches, len(axes), -2).reshape(*shape[:-2], *weights.shape)
        places = places[:-1]
    result: Array = np.einsum(f"{places}{taps}c,{taps}c->{places}c", patches, weights)
    return result.reshape(shape)


def convolve(x: Array, w: Array, axes: Axes) -> Array:
    groups = x.shape[-1] // w.shape[-2]
    if groups > 1 and w.shape[-2] == 1:
        return _convolve_depthwise(x, w, axes)
    patches, weights = _patches(x, axes), _by_group(w, groups)
    counts = patches.shape[: x.ndim - 1]
    result = np.empty((*counts, w.shape[-1]), x.dtype)
    for piece in _pieces(counts, groups * weights.shape[1]):
        np.matmul(_as_matrices(patches[piece], groups), weights, _by_group(result[piece], groups))
    return result


def filter_gradient(x: Array, g: Array, shape: Sequence[int], axes: Axes) -> Array:
    groups = x.shape[-1] // shape[-2]
    depthwise = groups > 1 and shape[-2] == 1
    patches = _patches(_per_output(x, shape[-1]) if depthwise else x, axes)
    places, taps = _letters(axes)
    total = np.zeros(shape, x.dtype)
    for piece in _pieces(g.shape[:-1], groups * math.prod(shape[:-1])):
        if depthwise:
            total[..., 0, :] += np.einsum(
                f"{places}{taps}c,{places}c->{taps}c", patches[piece], g[piece]
            )
        else:
            by_group = _by_group(total, groups)
            by_group += _as_matrices(patches[piece], groups).mT @ _by_group(g[piece], groups)
    return total


def _reversed(w: Array, groups: int) -> Array:
    """The filter that maps outputs back to channels."""
    window = w.shape[:-2]
    taps = w.reshape(-1, w.shape[-2], groups, w.shape[-1] // groups)[::-1]
    return taps.transpose(0, 3, 2, 1).reshape(*window, -1, groups * w.shape[-2])


def _patch_gradients(g: Array, w: Array, groups: int) -> Array:
    """The transpose of the product with `_as_matrices`: `[*counts, *window, groups, channels]`."""
    upstream, weights = _by_group(g, groups), _by_group(w, groups)
    if w.shape[-2] >= _FEW_CHANNELS:
        by_group = (upstream @ weights.mT).reshape(groups, *g.shape[:-1], *w.shape[:-1])
    else:
        planes = (weights @ upstream.mT).reshape(groups, *w.shape[:-1], *g.shape[:-1])
        by_group = planes.transpose(0, *range(w.ndim, planes.ndim), *range(1, w.ndim))
    return np.moveaxis(by_group, 0, -2)


def input_gradient(g: Array, w: Array, channels: int, axes: Axes) -> Array:
    groups, window = channels // w.shape[-2], w.shape[:-2]
    if all(axis.stride == 1 for axis in axes) and g.shape[-1] <= 4 * channels:
        return convolve(g, _reversed(w, groups), [axis.transposed() for axis in axes])
    one_to_one = groups == channels == g.shape[-1]
    extents = [axis.extent for axis in axes]
    if w.shape[-2] >= _FEW_CHANNELS or one_to_one:
        padded = memory = indices.zeros((len(g), *extents, channels), g.dtype)
    else:
        memory = indices.zeros((channels, len(g), *extents), g.dtype)
        padded = np.moveaxis(memory, 0, -1)
    patches = _windows(padded, axes, memory)
    for piece in _pieces(g.shape[:-1], channels * (1 if one_to_one else math.prod(window))):
        if one_to_one:
            for tap in np.ndindex(window):
                patches[piece][(..., *tap, slice(None))] += g[piece] * w[tap]
            continue
        terms = _patch_gradients(g[piece], w, groups)
        targets = patches[piece].reshape(terms.shape)  # A view, since only the last axis is split.
        for tap in np.ndindex(window):
            index = (..., *tap, slice(None), slice(None))
            targets[index] += terms[index]
    in_image, in_padded = _overlap(axes)
    shape = (len(g), *[axis.size for axis in axes], channels)
    if padded[in_padded].shape == shape:
        return padded[in_padded]
    result = np.zeros(shape, g.dtype)
    result[in_image] = padded[in_padded]
    return result
