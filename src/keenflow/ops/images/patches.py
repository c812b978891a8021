"""The windows of a batch of images, each flattened along the channels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.attributes import Attr
from keenflow.core.op import Forward, Op
from keenflow.core.shapes import Shape, with_rank
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching, gathering, indices, movement, ranges, transposing
from keenflow.ops.measures import size_of
from keenflow.ops.windows import geometry


def _sliding(ksizes: Any, strides: Any, rates: Any, padding: str) -> geometry.Sliding:
    geometry.require_ones(geometry.per_axis(ksizes, 4, "ksizes"), (0, 3), "ksizes")
    return geometry.sliding(4, strides=strides, padding=padding, dilations=rates)


def _shape(images: Any, **attrs: Any) -> Shape:
    sliding, (_, rows, columns, _) = _sliding(**attrs), attrs["ksizes"]
    count, height, width, channels = with_rank(images.shape, 4, "images")
    depth = None if channels is None else rows * columns * channels
    return count, sliding.windows(1, height, rows), sliding.windows(2, width, columns), depth


def _extract(images: Array, **attrs: Any) -> Array:
    shape = _shape(images, **attrs) or ()
    indices.check_room(shape, images.itemsize)
    if 0 in shape:
        return np.empty(shape, images.dtype)
    down, across = axes = _sliding(**attrs).axes(images.shape, attrs["ksizes"][1:3])
    margins = [(x.before, max(x.extent - x.size - x.before, 0)) for x in axes]
    if np.any(margins):
        indices.check_room([len(images), down.extent, across.extent, images.shape[3]], 8)
        images = np.pad(images, [(0, 0), *margins, (0, 0)])
    spans = np.lib.stride_tricks.sliding_window_view(images, (down.span, across.span), (1, 2))
    windows = spans[:, :: down.stride, :: across.stride, :, :: down.dilation, :: across.dilation]
    return np.moveaxis(windows, 3, 5).reshape(shape)


def _gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor]:
    """The patches of the pixels' own numbers say where each part of `g` came from."""
    count, height, width, channels = (size_of(forward.inputs[0], axis) for axis in range(4))
    numbers = movement.reshape(ranges.range(1, height * width + 1), [1, height, width, 1])
    # The padding is 0, and so becomes a negative segment, which is dropped.
    origins = movement.reshape(ExtractImagePatches(numbers, **forward.attrs), [-1]) - 1
    taps = movement.reshape(g, [count, size_of(origins, 0), channels])
    by_tap = transposing.transpose(taps, [1, 0, 2])
    by_pixel = gathering.UnsortedSegmentSum(by_tap, origins, height * width)
    by_image = transposing.transpose(by_pixel, [1, 0, 2])
    return [movement.reshape(by_image, [count, height, width, channels])]


ExtractImagePatches: Op = Op(
    "ExtractImagePatches",
    "images: T",
    "patches: T",
    slides=True,
    types={"T": dtypes.NUMBERS | {dtypes.bool}},
    attrs={
        **dict.fromkeys(("ksizes", "strides", "rates"), Attr("list(int)")),
        "padding": Attr("string"),
    },
    kernel=_extract,
    shape=_shape,
    saves="images",
    gradient=_gradient,
    batch=batching.folded(),
)


def extract_patches(
    images: Any, sizes: Any, strides: Any, rates: Any, padding: str, name: str | None = None
) -> Tensor:
    """Windows of `sizes`, `strides` apart, that take every `rates`-th pixel."""
    given = {"ksizes": sizes, "strides": strides, "rates": rates}
    attrs = {key: tuple(indices.int_attribute(x, key) for x in xs) for key, xs in given.items()}
    return ExtractImagePatches(images, padding=padding, **attrs)
