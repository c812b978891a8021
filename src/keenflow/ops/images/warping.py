"""Projective transforms of a batch of images, as rotations, zooms and shifts are made."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.attributes import Attr
from keenflow.core.errors import invalid
from keenflow.core.op import Forward, Op
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import indices, measures, movement, padding
from keenflow.ops.images import weights
from keenflow.ops.images.resize_ops import PIXELS, checked_size, resized_shape
from keenflow.ops.matrices import solving


def _reflected(x: Array, size: int) -> Array:
    x = np.fmod(x, 2 * size)
    below = np.where(x < -size, x + 2 * size, -x - 1)
    return np.where(x < 0, below, np.where(x >= size, 2 * size - x - 1, x))


def _wrapped(x: Array, size: int) -> Array:
    """As in TensorFlow, the turns are counted by `size - 1`, though each is `size` long."""
    turns = np.trunc(x / max(size - 1, 1))
    return np.where((x < 0) | (x > size - 1), x - size * (turns - (x < 0)), x)


# Where each mode finds a position that is outside the image, before that is clamped.
_FILL_MODES: dict[str, Callable[[Array, int], Array] | None] = {
    "CONSTANT": None,
    "NEAREST": lambda x, size: x,
    "REFLECT": _reflected,
    "WRAP": _wrapped,
}


def _sources(transforms: Array, rows: int, columns: int) -> list[Array]:
    """The row and column that each output pixel comes from. NaN if it comes from nowhere."""
    a0, a1, a2, b0, b1, b2, c0, c1 = transforms.T[:, :, None, None]
    y, x = np.arange(rows, dtype=np.float32)[:, None], np.arange(columns, dtype=np.float32)
    depth = c0 * x + c1 * y + 1
    depth[depth == 0] = np.nan
    return [(b0 * x + b1 * y + b2) / depth, (a0 * x + a1 * y + a2) / depth]


def _transform(
    images: Array,
    transforms: Array,
    size: Array,
    fill: Any = 0,
    *,
    interpolation: str,
    fill_mode: str,
) -> Array:
    if interpolation not in ("NEAREST", "BILINEAR") or fill_mode not in _FILL_MODES:
        raise invalid(f"There is no interpolation {interpolation!r} with fill_mode {fill_mode!r}")
    count, height, width, channels = images.shape
    if transforms.shape not in ((1, 8), (count, 8)) or np.ndim(fill):
        raise invalid(
            f"The transforms must have shape [1,8] or [{count},8], and the fill be a scalar"
        )
    y, x = _sources(transforms, *checked_size(images, size))
    if move := _FILL_MODES[fill_mode]:
        y, x = np.clip(move(y, height), 0, height - 1), np.clip(move(x, width), 0, width - 1)
    # The images get a border of the fill, onto which all that is outside is clamped.
    y, x = np.fmin(np.fmax(y, -1), height), np.fmin(np.fmax(x, -1), width)
    framed = np.full(
        (count, height + 3, width + 3, channels), np.float32(fill).astype(images.dtype)
    )
    framed[:, 1:-2, 1:-2] = images
    pixels, first_row = framed.reshape(-1, channels), np.arange(count)[:, None, None] * (height + 3)
    snap = weights.rounded if interpolation == "NEAREST" else np.floor
    top, left = snap(y), snap(x)
    corner = (first_row + 1 + top.astype(np.intp)) * (width + 3) + 1 + left.astype(np.intp)
    if interpolation == "NEAREST":
        return pixels.take(corner, 0)
    down, across = (y - top)[..., None], (x - left)[..., None]
    a, b, c, d = (
        pixels.take(corner + step, 0).astype(np.float32, copy=False)
        for step in (0, 1, width + 3, width + 4)
    )
    upper, lower = (1 - across) * a + across * b, (1 - across) * c + across * d
    result: Array = (1 - down) * upper + down * lower
    return result.astype(images.dtype, copy=False)


def _gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> indices.Gradients:
    """TensorFlow's convention, the inverse transform, which is exact only for whole pixels."""
    images, transforms = forward.inputs[:2]
    matrices = padding.pad(transforms, [[0, 0], [0, 1]], constant_values=1)
    inverses = movement.reshape(solving.inv(movement.reshape(matrices, [-1, 3, 3])), [-1, 9])
    size = measures.shape(images)[1:3]
    result = _Transform(g, inverses[:, :8] / inverses[:, 8:], size, 0.0, **forward.attrs)
    return [result, *[None] * (len(needs) - 1)]


def _declare(name: str, more: str) -> Op:
    return Op(
        name,
        f"images: dtype, transforms: float32, output_shape: int32{more}",
        "transformed_images: dtype",
        types={"dtype": PIXELS - {dtypes.int8, dtypes.int16, dtypes.uint16}},
        attrs={"interpolation": Attr("string"), "fill_mode": "CONSTANT"},
        kernel=_transform,
        shape=lambda images, transforms, size, *fill, **attrs: resized_shape(images, size),
        saves="images transforms",
        gradient=_gradient,
    )


_declare("ImageProjectiveTransformV2", "")
_Transform: Op = _declare("ImageProjectiveTransformV3", ", fill_value: float32")
