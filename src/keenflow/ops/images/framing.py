"""Crops, pads, flips and quarter turns: the functions that only move pixels."""

from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.ops import gathering, joining, padding, reversing, shape_ops, slice_ops, transposing
from keenflow.ops.cast import cast
from keenflow.ops.images.arguments import any_images, height_and_width, image_or_batch, require
from keenflow.ops.piecewise import not_negative


def flip_left_right(image: Any) -> Tensor:
    """The image with its columns reversed."""
    return reversing.reverse(any_images(image), [-2])


def flip_up_down(image: Any) -> Tensor:
    """The image with its rows reversed."""
    return reversing.reverse(any_images(image), [-3])


def _swapped(image: Tensor, swaps: Any) -> Tensor:
    rows = len(image.shape) - 3
    return transposing.transpose(image, [*range(rows), rows + swaps, rows + 1 - swaps, rows + 2])


def transpose(image: Any, name: str | None = None) -> Tensor:
    """The image with its height and width exchanged."""
    return _swapped(image_or_batch(image), 1)


def rot90(image: Any, k: Any = 1, name: str | None = None) -> Tensor:
    """The image after `k` quarter turns counter-clockwise."""
    image, k = image_or_batch(image), to_tensor(k, dtypes.int32)
    k.shape.assert_has_rank(0)
    known = shape_ops.get_static_value(k)
    if known is not None:
        axes = [[], [-2], [-3, -2], [-3]][known % 4]
        return _swapped(reversing.reverse(image, to_tensor(axes, dtypes.int32)), int(known % 2))
    reversed_axes = gathering.boolean_mask([-3, -2], joining.stack([k % 4 >= 2, (k + 1) % 4 >= 2]))
    turned = _swapped(reversing.reverse(image, reversed_axes), k % 2)
    return shape_ops.ensure_shape(turned, [*image.shape[:-3], None, None, image.shape[-1]])


def _with_size(result: Tensor, image: Tensor, sizes: list[Any]) -> Tensor:
    """Tells a trace what it cannot work out from offsets that are tensors."""
    if result.shape.is_fully_defined():
        return result
    known = [shape_ops.get_static_value(x) if isinstance(x, TensorLike) else x for x in sizes]
    sizes = [None if size is None else int(size) for size in known]
    return shape_ops.ensure_shape(result, [*image.shape[:-3], *sizes, image.shape[-1]])


def _require_inside(offsets: list[Any], inner: list[Any], outer: list[Any]) -> None:
    for name, offset, small, large in zip(("height", "width"), offsets, inner, outer, strict=True):
        require(offset >= 0, f"offset_{name} must be >= 0.")
        require(small > 0, f"target_{name} must be > 0.")
        require(offset + small <= large, f"The box's {name} and offset must fit in the {name}.")


def crop_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """The part of the image that has the target size and starts at the offsets."""
    image = image_or_batch(image)
    offsets, sizes = [offset_height, offset_width], [target_height, target_width]
    _require_inside(offsets, sizes, height_and_width(image))
    leading = len(image.shape) - 3
    part = slice_ops.slice(image, [*[0] * leading, *offsets, 0], [*[-1] * leading, *sizes, -1])
    return _with_size(part, image, sizes)


def pad_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """Zeros of the target size, with the image at the offsets."""
    image = image_or_batch(image)
    offsets, targets = [offset_height, offset_width], [target_height, target_width]
    sizes = height_and_width(image)
    _require_inside(offsets, sizes, targets)
    margins = [[at, to - at - size] for at, to, size in zip(offsets, targets, sizes, strict=True)]
    padded = padding.pad(image, [*[[0, 0]] * (len(image.shape) - 3), *margins, [0, 0]])
    return _with_size(padded, image, targets)


def resize_with_crop_or_pad(image: Any, target_height: Any, target_width: Any) -> Tensor:
    """The image, centred in the target size by cutting its edges or by adding zeros."""
    image = image_or_batch(image)
    height, width = height_and_width(image)
    cut_rows, cut_columns = not_negative(height - target_height), not_negative(width - target_width)
    kept = height - cut_rows, width - cut_columns
    part = crop_to_bounding_box(image, cut_rows // 2, cut_columns // 2, *kept)
    offsets = (target_height - kept[0]) // 2, (target_width - kept[1]) // 2
    return pad_to_bounding_box(part, *offsets, target_height, target_width)


def central_crop(image: Any, central_fraction: Any) -> Tensor:
    """The middle of the image: that fraction of its height and of its width."""
    image = image_or_batch(image)
    fraction = central_fraction
    if isinstance(fraction, TensorLike):
        known = shape_ops.get_static_value(fraction)
        fraction = cast(fraction, dtypes.float64) if known is None else float(known)
    require((fraction > 0) & (fraction <= 1), "central_fraction must be within (0, 1].")

    def margin(size: Any) -> Any:
        if not isinstance(size, TensorLike) and not isinstance(fraction, TensorLike):
            return int((size - size * fraction) / 2)
        wide = cast(size, dtypes.float64)
        return cast((wide - wide * fraction) / 2, dtypes.int32)

    height, width = height_and_width(image)
    top, left = margin(height), margin(width)
    return crop_to_bounding_box(image, top, left, height - 2 * top, width - 2 * left)
