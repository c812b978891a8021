"""Differences within an image, and measures of how alike two images are."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops import batching, joining, padding, piecewise, reduce, tiling, transcendental
from keenflow.ops.cast import cast
from keenflow.ops.images.arguments import (
    PIXEL_AXES,
    any_images,
    height_and_width,
    image_or_batch,
    require,
)
from keenflow.ops.images.colors import convert_image_dtype
from keenflow.ops.measures import size_of
from keenflow.ops.windows.conv import depthwise_conv2d

# The weights of the five scales, from Wang, Simoncelli and Bovik (2003).
_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)


def _batch(value: Any) -> Tensor:
    images = to_tensor(value)
    if images.shape.rank != 4:
        raise ValueError(f"Expected a batch of images, with 4 axes, not shape {images.shape}.")
    return images


def _steps(x: Tensor) -> tuple[Tensor, Tensor]:
    return x[..., 1:, :, :] - x[..., :-1, :, :], x[..., 1:, :] - x[..., :-1, :]


def image_gradients(image: Any) -> tuple[Tensor, Tensor]:
    """The step to the pixel below and to the pixel on the right, or zero where there is none."""
    down, across = _steps(_batch(image))
    none, one = [0, 0], [0, 1]
    return padding.pad(down, [none, one, none, none]), padding.pad(across, [none, none, one, none])


def total_variation(images: Any, name: str | None = None) -> Tensor:
    """For each image, the sum of the absolute steps between neighbouring pixels."""
    down, across = (piecewise.abs(x) for x in _steps(image_or_batch(images)))
    return reduce.reduce_sum(down, PIXEL_AXES) + reduce.reduce_sum(across, PIXEL_AXES)


def _filtered(images: Tensor, down: Any, across: Any) -> Tensor:
    """Each channel under the filter that is the outer product of two vectors, without padding."""
    sizes = batching.sizes_of(images)
    result = batching.reshaped(images, [-1], sizes[-3:])
    for weights in (np.reshape(down, (-1, 1, 1, 1)), np.reshape(across, (1, -1, 1, 1))):
        each = tiling.tile(to_tensor(weights, images._dtype), [1, 1, size_of(images, -1), 1])
        result = depthwise_conv2d(result, each, [1, 1, 1, 1], "VALID")
    return batching.reshaped(result, sizes[:-3], batching.sizes_of(result)[1:])


def sobel_edges(image: Any) -> Tensor:
    """The vertical and the horizontal Sobel response of each channel, along a new last axis."""
    padded = padding.pad(_batch(image), [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
    step, blur = [-1.0, 0.0, 1.0], [1.0, 2.0, 1.0]
    return joining.stack([_filtered(padded, step, blur), _filtered(padded, blur, step)], -1)


def _comparable(a: Any, b: Any, max_val: Any) -> list[Tensor]:
    """Two images and their greatest value, as float32 on one scale."""
    a, b = any_images(a), any_images(b)
    for axis in PIXEL_AXES:
        is_equal = to_tensor(size_of(a, axis) == size_of(b, axis))
        require(is_equal, "The images must have the same size.")
    return [convert_image_dtype(x, dtypes.float32) for x in (a, b, cast(max_val, a._dtype))]


def psnr(a: Any, b: Any, max_val: Any, name: str | None = None) -> Tensor:
    """The peak signal-to-noise ratio of each pair of images, in decibels."""
    a, b, peak = _comparable(a, b, max_val)
    noise = reduce.reduce_mean((a - b) ** 2, PIXEL_AXES)
    return transcendental.log(peak * peak / noise) * float(10 / np.log(10))


def _likeness(
    x: Tensor, y: Tensor, peak: Tensor, size: int, sigma: float, k1: float, k2: float
) -> tuple[Tensor, Tensor]:
    """How alike each pair of windows is: in brightness, and in contrast and structure."""
    for extent in height_and_width(x):
        require(to_tensor(extent >= size), f"The images must be at least {size} pixels each way.")
    bell = np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / sigma) ** 2)
    bell /= bell.sum()
    mean_x, mean_y, products, squares = (
        _filtered(each, bell, bell) for each in (x, y, x * y, x * x + y * y)
    )
    cross, power = 2 * mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
    c1, c2 = (k1 * peak) ** 2, (k2 * peak) ** 2
    return (cross + c1) / (power + c1), (2 * products - cross + c2) / (squares - power + c2)


def ssim(
    img1: Any,
    img2: Any,
    max_val: Any,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    return_index_map: bool = False,
) -> Tensor:
    """The structural similarity (Wang et al., 2004) of each pair of images, or of each window."""
    x, y, peak = _comparable(img1, img2, max_val)
    brightness, structure = _likeness(x, y, peak, filter_size, filter_sigma, k1, k2)
    return reduce.reduce_mean(brightness * structure, -1 if return_index_map else PIXEL_AXES)


def _halved(images: Tensor) -> Tensor:
    """The means of 2 by 2 blocks. An odd last row or column counts twice."""
    rows = joining.concat([images, images[..., -1:, :, :]], -3)
    images = rows[..., :-1:2, :, :] + rows[..., 1::2, :, :]
    columns = joining.concat([images, images[..., -1:, :]], -2)
    return (columns[..., :-1:2, :] + columns[..., 1::2, :]) / 4


def ssim_multiscale(
    img1: Any,
    img2: Any,
    max_val: Any,
    power_factors: Sequence[float] = _SCALE_WEIGHTS,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    """The structural similarity over scales that halve, each to the power of its factor."""
    x, y, peak = _comparable(img1, img2, max_val)
    product: Any = 1.0
    for scale, power in enumerate(power_factors, 1):
        brightness, likeness = _likeness(x, y, peak, filter_size, filter_sigma, k1, k2)
        if scale == len(power_factors):
            likeness *= brightness
        else:
            x, y = _halved(x), _halved(y)
        product *= piecewise.maximum(reduce.reduce_mean(likeness, [-3, -2]), 0) ** power
    return reduce.reduce_mean(product, -1)
