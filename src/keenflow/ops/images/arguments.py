"""Checks on images and their sizes. A size is an int where it is known, and else a tensor."""

from typing import Any

from keenflow.core import attributes
from keenflow.core.convert import to_tensor
from keenflow.core.op import Op
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.ops import assertions, shape_ops
from keenflow.ops.measures import size_of

PIXEL_AXES = [-3, -2, -1]


def any_images(value: Any) -> Tensor:
    """Images with any number of leading axes."""
    images = to_tensor(value)
    if images._shape is not None and (len(images._shape) < 3 or 0 in images._shape[-3:]):
        raise ValueError(f"An image needs three axes that are not empty, not shape {images.shape}.")
    return images


def image_or_batch(value: Any) -> Tensor:
    """One image or a batch. A tensor of unknown rank is taken for one image."""
    images = any_images(value)
    if images._shape is None:
        return shape_ops.ensure_shape(images, [None] * 3)
    if len(images._shape) > 4:
        raise ValueError(f"The image must have 3 or 4 dimensions, not shape {images.shape}.")
    return images


def height_and_width(images: Tensor) -> list[Any]:
    return [size_of(images, -3), size_of(images, -2)]


def require(holds: Any, message: str) -> None:
    """Raises `ValueError` for a Python condition, and asserts one that is a tensor."""
    if isinstance(holds, TensorLike):
        assertions.Assert(holds, [message])
    elif not holds:
        raise ValueError(message)


def attributes_of(op: Op, *given: Any) -> dict[str, Any]:
    """An op's attributes, from arguments in their order. None stands for the default."""
    pairs = zip(op.attrs.items(), given, strict=True)
    return {
        name: default if value is None else attributes.normalize(name, op.attr_kinds[name], value)
        for (name, default), value in pairs
    }
