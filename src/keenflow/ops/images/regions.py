"""Boxes cut from a batch of images and resized to one size."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from keenflow.core import dtypes, errors, shapes
from keenflow.core.errors import invalid
from keenflow.core.op import REQUIRED, Forward, Op, Operand
from keenflow.core.shapes import Shape, Size, require_shape, with_rank
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import indices, measures
from keenflow.ops.images import weights
from keenflow.ops.images.resize_ops import PIXELS, checked_size, resized_shape


class _Grid(NamedTuple):
    """Where the crops are sampled. Each array broadcasts to [box, row, column]."""

    # The numbers, in the whole batch, of the pixels at the top left, top right, bottom left and
    # bottom right of each sample.
    corners: list[Array]
    down: Array
    across: Array
    inside: Array


def _box_count(boxes: Any, box_ind: Any) -> Size:
    require_shape(boxes.shape, (None, 4), "boxes")
    count = with_rank(boxes.shape, 2, "boxes")[:1]
    require_shape(box_ind.shape, count, "box indices")
    return (shapes.merge(box_ind.shape, count) or count)[0]


def _samples(start: Array, end: Array, size: int, count: int, method: str) -> tuple[Array, ...]:
    step = (end - start) * (size - 1) / max(count - 1, 1)
    first = start * (size - 1) if count > 1 else (start + end) / 2 * (size - 1)
    positions = first[:, None] + np.arange(count, dtype=np.float32) * step[:, None]
    inside = (positions >= 0) & (positions <= size - 1)
    positions = np.where(
        inside, weights.rounded(positions) if method == "nearest" else positions, 0
    )
    return *weights.neighbours(positions, size), inside


def _grid(shape: Sequence[int], boxes: Array, box_ind: Array, size: Any, method: str) -> _Grid:
    if method not in ("bilinear", "nearest"):
        raise invalid(f"method must be 'bilinear' or 'nearest', not {method!r}")
    count, height, width, channels = shape
    indices.check_room([_box_count(boxes, box_ind), *size, channels + 2], 24)
    if ((box_ind < 0) | (box_ind >= count)).any():
        raise errors.OutOfRangeError(None, None, f"The box indices must be in [0, {count})")
    if not np.isfinite(boxes).all():
        raise invalid("The boxes must be finite")
    top, left, bottom, right = boxes.T
    *rows, down, in_rows = (x[:, :, None] for x in _samples(top, bottom, height, size[0], method))
    *columns, across, in_columns = (
        x[:, None] for x in _samples(left, right, width, size[1], method)
    )
    first_row = box_ind.astype(np.intp)[:, None, None] * height
    corners = [(first_row + row) * width + column for row in rows for column in columns]
    return _Grid(corners, down, across, in_rows & in_columns)


def _pixels_at(image: Array, corners: list[Array]) -> list[Array]:
    pixels = image.reshape(-1, image.shape[3])
    return [pixels.take(corner, 0).astype(np.float32, copy=False) for corner in corners]


def _crop(
    image: Array, boxes: Array, box_ind: Array, size: Array, method: str, extrapolation_value: float
) -> Array:
    grid = _grid(image.shape, boxes, box_ind, checked_size(image, size), method)
    image, channels = np.ascontiguousarray(image), image.shape[3]
    crops = np.empty((*grid.inside.shape, channels), np.float32)
    across = grid.across[..., None].repeat(channels, 3)
    for part in weights.pieces(len(crops), math.prod(crops.shape[1:])):
        a, b, c, d = _pixels_at(image, [corner[part] for corner in grid.corners])
        top, bottom = weights.between(a, b, across[part]), weights.between(c, d, across[part])
        crops[part] = weights.between(top, bottom, grid.down[part, ..., None])
    crops.reshape(-1, channels)[np.flatnonzero(~grid.inside)] = extrapolation_value
    return crops


def _by_image(
    grads: Array, boxes: Array, box_ind: Array, size: Array, T: dtypes.DType, method: str
) -> Array:
    from scipy.sparse import csc_array  # Slow to import.

    shape = size.tolist()
    indices.check_room(shape, 8)
    require_shape(grads.shape, (len(boxes), None, None, shape[3]), "gradient")
    grid = _grid(shape, boxes, box_ind, grads.shape[1:3], method)
    sides = [(1 - share, share) for share in (grid.down, grid.across)]
    shares = np.stack([y * x * grid.inside for y in sides[0] for x in sides[1]], -1).ravel()
    entries = shares, np.stack(grid.corners, -1).ravel(), np.arange(0, shares.size + 1, 4)
    spread = csc_array(entries, shape=(shape[0] * shape[1] * shape[2], grid.inside.size))
    result: Array = spread @ grads.reshape(grid.inside.size, shape[3])
    return result.astype(T._numpy, copy=False).reshape(shape)


def _by_boxes(grads: Array, image: Array, boxes: Array, box_ind: Array, method: str) -> Array:
    require_shape(grads.shape, (len(boxes), None, None, image.shape[3]), "gradient")
    grid = _grid(image.shape, boxes, box_ind, grads.shape[1:3], method)
    a, b, c, d = ((x * grads).sum(3) * grid.inside for x in _pixels_at(image, grid.corners))
    by_row = ((c - a) * (1 - grid.across) + (d - b) * grid.across).sum(2)
    by_column = ((b - a) * (1 - grid.down) + (d - c) * grid.down).sum(1)
    result = np.empty(boxes.shape, np.float32)
    for axis, slopes in enumerate((by_row, by_column)):
        count = slopes.shape[1]
        far = np.linspace(0, 1, count) if count > 1 else np.full(count, 0.5)
        result[:, axis::2] = slopes @ np.stack([1 - far, far], 1) * (image.shape[axis + 1] - 1)
    return result


def _crops_shape(
    image: Operand, boxes: Operand, box_ind: Operand, size: Operand, **_: Any
) -> Shape:
    return _box_count(boxes, box_ind), *(resized_shape(image, size) or ())[1:]


def _gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> indices.Gradients:
    image, boxes, box_ind, _ = forward.inputs
    method, results = forward.attrs["method"], [None] * 4
    if needs[0]:
        results[0] = _ByImage(
            g, boxes, box_ind, measures.shape(image), T=image._dtype, method=method
        )
    if needs[1]:
        # As in TensorFlow, the nearest pixel's boxes move as if the sampling were bilinear.
        results[1] = _ByBoxes(g, image, boxes, box_ind)
    return list(results)


_declare = functools.partial(Op, types={"T": PIXELS - {dtypes.bfloat16}})
CropAndResize = _declare(
    "CropAndResize",
    "image: T, boxes: float32, box_ind: int32, crop_size: int32",
    "crops: float32",
    attrs={"method": "bilinear", "extrapolation_value": 0.0},
    kernel=_crop,
    shape=_crops_shape,
    saves="image boxes box_ind",
    gradient=_gradient,
)
_ByImage = _declare(
    "CropAndResizeGradImage",
    "grads: float32, boxes: float32, box_ind: int32, image_size: int32",
    "output: T",
    types={"T": dtypes.FLOATS},
    attrs={"T": REQUIRED, "method": "bilinear"},
    kernel=_by_image,
    shape=lambda g, boxes, box_ind, size, **_: with_rank(
        indices.as_shape(indices.vector(size, "image_size")), 4, "image"
    ),
)
_ByBoxes = _declare(
    "CropAndResizeGradBoxes",
    "grads: float32, image: T, boxes: float32, box_ind: int32",
    "output: float32",
    attrs={"method": "bilinear"},
    kernel=_by_boxes,
    shape=lambda g, image, boxes, box_ind, method: boxes.shape,
)


def crop_and_resize(
    image: Any,
    boxes: Any,
    box_indices: Any,
    crop_size: Any,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """Box i, `[y1, x1, y2, x2]` on a scale from 0 to 1, of the image `box_indices[i]`."""
    fill = float(extrapolation_value)
    return CropAndResize(
        image, boxes, box_indices, crop_size, method=method, extrapolation_value=fill
    )
