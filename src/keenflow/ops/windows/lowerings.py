"""Convolutions and pools in the compiler's language, whose images have their channels last."""

import math
from collections.abc import Callable, Sequence

from keenflow.core import dtypes
from keenflow.core.lowering import Builder, Term, Window
from keenflow.core.shapes import Size
from keenflow.ops.windows.geometry import Axis, Sliding

Sizes = Sequence[Size]


def _windows(axes: Sequence[Axis]) -> list[Window]:
    # A step that is never taken may be too long for an address.
    return [
        Window(a.window, a.stride if a.count > 1 else 1, a.dilation if a.window > 1 else 1, *a[4:])
        for a in axes
    ]


def _transposed(axes: Sequence[Axis]) -> list[Window]:
    return [window.transposed(axis.size) for window, axis in zip(_windows(axes), axes, strict=True)]


def _is_empty(*shapes: Sizes) -> bool:
    return any(size == 0 for shape in shapes for size in shape)


def _zeros(m: Builder, shape: Sizes, like: Term) -> Term:
    return m.broadcast(m.literal(0, like.dtype), shape)


def _channels_last(m: Builder, x: Term, first: bool) -> Term:
    return m.transpose(x, [0, *range(2, len(x.shape)), 1]) if first else x


def _channels_back(m: Builder, x: Term, first: bool) -> Term:
    last = len(x.shape) - 1
    return m.transpose(x, [0, last, *range(1, last)]) if first else x


# Convolutions. A filter is `[*window, channels per group, outputs]`.


def convolve(m: Builder, x: Term, w: Term, sliding: Sliding, output: Sizes) -> Term:
    if _is_empty(x.shape, output):
        return _zeros(m, output, x)
    windows, first = _windows(sliding.axes(x.shape, w.shape[:-2])), sliding.channels_first
    return _channels_back(m, m.convolve(_channels_last(m, x, first), w, windows), first)


def input_gradient(m: Builder, g: Term, w: Term, sliding: Sliding, image: Sizes) -> Term:
    if _is_empty(g.shape, image):
        return _zeros(m, image, g)
    *taps, reads, outputs = w.shape
    groups, rank, first = image[sliding.channel_axis] // reads, len(taps), sliding.channels_first
    w = m.reshape(w, (*taps, reads, groups, outputs // groups))
    w = m.slice(w, [*(n - 1 for n in taps), 0, 0, 0], w.shape, [-1] * rank + [1] * 3)
    w = m.transpose(w, [*range(rank), rank + 2, rank + 1, rank])
    w = m.reshape(w, (*taps, outputs // groups, groups * reads))
    windows = _transposed(sliding.axes(image, taps))
    return _channels_back(m, m.convolve(_channels_last(m, g, first), w, windows), first)


def filter_gradient(m: Builder, x: Term, g: Term, sliding: Sliding, filter: Sizes) -> Term:
    if _is_empty(x.shape, g.shape):
        return _zeros(m, filter, g)
    windows, first = _windows(sliding.axes(x.shape, filter[:-2])), sliding.channels_first
    groups = int(x.shape[sliding.channel_axis] // filter[-2])
    return m.correlate(_channels_last(m, x, first), _channels_last(m, g, first), windows, groups)


# Pools. `axes` has an entry for every axis of the image.


def _on_images(
    m: Builder, axes: Sequence[Axis], rule: Callable[..., Term], *operands: Term
) -> Term:
    """`rule(*images, spatial axes)`, with an axis that is not pooled as the channels."""
    if axes[-1].window == axes[-1].stride == 1:
        return rule(*operands, axes[1:-1])
    if axes[1].window == axes[1].stride == 1:
        images = [_channels_last(m, x, True) for x in operands]
        return _channels_back(m, rule(*images, axes[2:]), True)
    result = rule(*(m.reshape(x, (*x.shape, 1)) for x in operands), axes[1:])
    return m.reshape(result, result.shape[:-1])


def _members(m: Builder, axes: Sequence[Axis], like: Term) -> Term:
    """How many elements of the image each window holds."""
    factors = []
    for place, axis in enumerate(axes):
        beyond = axis.extent - axis.size
        # Asking of a symbolic size would tie general code to odd or even sizes.
        if not isinstance(beyond, int) or axis.before > 0 or beyond > 0:
            before, window, size = (
                m.literal(n, dtypes.int64) for n in (axis.before, axis.window, axis.size)
            )
            shape = (axis.count, *[1] * (len(axes) - place - 1))
            start = m.iota(shape, 0, dtypes.int64) * axis.stride - before
            factors.append(m.minimum(start + window, size) - m.maximum(start, 0))
        else:
            factors.append(m.literal(axis.window, dtypes.int64))
    return m.cast(math.prod(factors[1:], start=factors[0]), like.dtype)


def maxima(m: Builder, x: Term, axes: Sequence[Axis]) -> Term:
    counts = [axis.count for axis in axes]
    if _is_empty(x.shape, counts):
        return _zeros(m, counts, x)
    return _on_images(m, axes, lambda x, axes: m.pool("max", x, _windows(axes)), x)


def route(m: Builder, x: Term, g: Term, axes: Sequence[Axis]) -> Term:
    if _is_empty(x.shape, g.shape):
        return _zeros(m, x.shape, g)
    return _on_images(m, axes, lambda x, g, axes: m.unpool(x, g, _windows(axes)), x, g)


def means(m: Builder, x: Term, axes: Sequence[Axis]) -> Term:
    counts = [axis.count for axis in axes]
    if _is_empty(x.shape, counts):
        return _zeros(m, counts, x)
    sums = _on_images(m, axes, lambda x, axes: m.pool("add", x, _windows(axes)), x)
    return sums / _members(m, axes, x)


def spread(m: Builder, g: Term, axes: Sequence[Axis]) -> Term:
    sizes = [axis.size for axis in axes]
    if _is_empty(g.shape, sizes):
        return _zeros(m, sizes, g)
    shares = g / _members(m, axes, g)
    return _on_images(m, axes, lambda g, axes: m.pool("add", g, _transposed(axes)), shares)
