"""`tf.image.resize` and its methods."""

from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops import piecewise, reduce
from keenflow.ops.cast import cast
from keenflow.ops.images import framing, resize_ops
from keenflow.ops.images.arguments import height_and_width, image_or_batch, require


class ResizeMethod:
    """The names that `resize` takes as `method`."""

    BILINEAR = "bilinear"
    NEAREST_NEIGHBOR = "nearest"
    BICUBIC = "bicubic"
    AREA = "area"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    GAUSSIAN = "gaussian"
    MITCHELLCUBIC = "mitchellcubic"


_INTERPOLATIONS = {
    "bilinear": resize_ops.ResizeBilinear,
    "nearest": resize_ops.ResizeNearestNeighbor,
    "bicubic": resize_ops.ResizeBicubic,
}
_ANTIALIASED = {"bilinear": "triangle", "bicubic": "keyscubic"}
_FILTERED = ("lanczos3", "lanczos5", "gaussian", "mitchellcubic")


def _floats(sizes: Any) -> Tensor:
    return cast(sizes, dtypes.float32)


def _resized(batch: Tensor, size: Tensor, method: str, antialias: bool) -> Any:
    if method in _FILTERED or (antialias and method in _ANTIALIASED):
        scale = _floats(size) / _floats(height_and_width(batch))
        settings = {"kernel_type": _ANTIALIASED.get(method, method), "antialias": bool(antialias)}
        return resize_ops.ScaleAndTranslate(batch, size, scale, [0.0, 0.0], **settings)
    if method in _INTERPOLATIONS:
        return _INTERPOLATIONS[method](batch, size, half_pixel_centers=True)
    if method == ResizeMethod.AREA:
        return resize_ops.ResizeArea(batch, size)
    raise ValueError(f"There is no resize method {method!r}; see tf.image.ResizeMethod.")


def resize(
    images: Any,
    size: Any,
    method: str = ResizeMethod.BILINEAR,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """One image or a batch at a new height and width: float32, unless the method is nearest."""
    images = to_tensor(images)
    if images.shape.rank not in (3, 4):
        raise ValueError(f"`images` must have 3 or 4 dimensions, not shape {images.shape}.")
    try:
        size = to_tensor(size, dtypes.int32)
    except TypeError as error:
        raise ValueError(f"`size` must be two int32 values: {error}") from None
    if not size.shape.is_compatible_with([2]):
        raise ValueError(f"`size` must be a height and a width, but has shape {size.shape}.")
    if preserve_aspect_ratio:
        old = _floats(height_and_width(images))
        size = cast(piecewise.round(reduce.reduce_min(_floats(size) / old) * old), dtypes.int32)
    is_batch = images.shape.rank == 4
    result: Tensor = _resized(images if is_batch else images[None], size, method, antialias)
    return result if is_batch else result[0]


def resize_with_pad(
    image: Any,
    target_height: Any,
    target_width: Any,
    method: str = ResizeMethod.BILINEAR,
    antialias: bool = False,
) -> Tensor:
    """The image as large as fits the target without distortion, centred among zeros."""
    image = image_or_batch(image)
    require(target_height > 0, "target_height must be > 0.")
    require(target_width > 0, "target_width must be > 0.")
    old, target = _floats(height_and_width(image)), _floats([target_height, target_width])
    fitted = old / reduce.reduce_max(old / target)
    offsets = cast(piecewise.maximum((target - fitted) / 2, 0), dtypes.int32)
    resized = resize(image, cast(fitted, dtypes.int32), method, antialias=antialias)
    return framing.pad_to_bounding_box(resized, offsets[0], offsets[1], target_height, target_width)
