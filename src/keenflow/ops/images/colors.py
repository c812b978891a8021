"""The range of a pixel's dtype, colour spaces, and adjustments of colour."""

from collections.abc import Callable
from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops import joining, measures, piecewise, reduce, transcendental
from keenflow.ops.cast import cast
from keenflow.ops.images import color_ops
from keenflow.ops.images.arguments import PIXEL_AXES, any_images, require
from keenflow.ops.matrices.contractions import tensordot
from keenflow.ops.rounding import saturate_cast


def convert_image_dtype(
    image: Any, dtype: Any, saturate: bool = False, name: str | None = None
) -> Tensor:
    """Casts and rescales: floats run from 0 to 1, and integers from 0 to their dtype's greatest."""
    image, dtype = to_tensor(image), dtypes.as_dtype(dtype)
    old = image._dtype
    if not {old, dtype} <= dtypes.REALS:
        raise AttributeError(f"Images are floats or integers; got {old.name} and {dtype.name}.")
    narrow: Callable[[Any, Any], Tensor] = saturate_cast if saturate else cast
    if dtype.is_floating or old is dtype:
        floats = cast(image, dtype)
        return floats * (1 / old.max) if old.is_integer and dtype.is_floating else floats
    if old.is_floating:
        return narrow(image * (dtype.max + 0.5), dtype)
    if old.max > dtype.max:
        return narrow(image // ((old.max + 1) // (dtype.max + 1)), dtype)
    return narrow(image, dtype) * ((dtype.max + 1) // (old.max + 1))


def _in_floats(image: Any, adjust: Callable[[Tensor], Tensor], saturate: bool = True) -> Tensor:
    image = to_tensor(image)
    wide = image._dtype if image._dtype is dtypes.float16 else dtypes.float32
    return convert_image_dtype(adjust(convert_image_dtype(image, wide)), image._dtype, saturate)


def adjust_brightness(image: Any, delta: Any) -> Tensor:
    """Adds `delta`, on the scale from 0 to 1."""
    return _in_floats(image, lambda x: x + cast(delta, x._dtype))


def adjust_contrast(images: Any, contrast_factor: Any) -> Tensor:
    """Scales each pixel's distance from the mean of its channel in its image."""
    return _in_floats(images, lambda x: color_ops.AdjustContrastv2(x, contrast_factor))


def adjust_gamma(image: Any, gamma: Any = 1, gain: Any = 1) -> Tensor:
    """`gain * image ** gamma`, on the scale from 0 to 1."""
    require(gamma >= 0, "gamma must not be negative.")
    return _in_floats(image, lambda x: gain * x**gamma)


def adjust_hue(image: Any, delta: Any, name: str | None = None) -> Tensor:
    """Turns the hue of an RGB image by `delta` of a full circle."""
    delta = to_tensor(delta, dtypes.float32)
    if delta._known is not None and (abs(delta._known) > 1).any():
        raise ValueError(f"delta must be in the interval [-1, 1], not {delta._known}.")
    return _in_floats(image, lambda x: color_ops.AdjustHue(x, delta), saturate=False)


def adjust_saturation(image: Any, saturation_factor: Any, name: str | None = None) -> Tensor:
    """Scales the saturation of an RGB image, up to full saturation."""
    return _in_floats(image, lambda x: color_ops.AdjustSaturation(x, saturation_factor), False)


def rgb_to_hsv(images: Any, name: str | None = None) -> Tensor:
    """Hue, saturation and value, each from 0 to 1."""
    return color_ops.RGBToHSV(images)


def hsv_to_rgb(images: Any, name: str | None = None) -> Tensor:
    """The inverse of `rgb_to_hsv`."""
    return color_ops.HSVToRGB(images)


def rgb_to_grayscale(images: Any, name: str | None = None) -> Tensor:
    """The luma of each pixel, as one channel of the same dtype."""
    images = to_tensor(images)
    luma = tensordot(convert_image_dtype(images, dtypes.float32), [[0.2989], [0.587], [0.114]], 1)
    return convert_image_dtype(luma, images._dtype)


def grayscale_to_rgb(images: Any, name: str | None = None) -> Tensor:
    """The one channel, three times."""
    images = to_tensor(images)
    if images._shape is not None and (len(images._shape) < 2 or images._shape[-1] not in (None, 1)):
        raise ValueError(f"A grayscale image has one channel, not shape {images.shape}.")
    return joining.concat([images] * 3, -1)


def _linear(*columns: list[float]) -> Callable[[Any], Tensor]:
    def convert(images: Any) -> Tensor:
        """The same colours in another linear space. RGB runs from 0 to 1."""
        images = to_tensor(images)
        return tensordot(images, to_tensor(list(zip(*columns, strict=True)), images._dtype), 1)

    return convert


_LUMA = [0.299, 0.587, 0.114]
rgb_to_yiq = _linear(
    _LUMA, [0.59590059, -0.27455667, -0.32134392], [0.2115, -0.52273617, 0.31119955]
)
rgb_to_yuv = _linear(
    _LUMA, [-0.14714119, -0.28886916, 0.43601035], [0.61497538, -0.51496512, -0.10001026]
)
yiq_to_rgb = _linear(
    [1, 0.95598634, 0.6208248], [1, -0.27201283, -0.64720424], [1, -1.10674021, 1.70423049]
)
yuv_to_rgb = _linear([1, 0, 1.13988303], [1, -0.394642334, -0.58062185], [1, 2.03206185, 0])


def per_image_standardization(image: Any) -> Tensor:
    """Each image with mean 0 and variance 1, as float32. An even image becomes zeros."""
    image = cast(any_images(image), dtypes.float32)
    centred = image - reduce.reduce_mean(image, PIXEL_AXES, keepdims=True)
    variance = reduce.reduce_mean(centred * centred, PIXEL_AXES, keepdims=True)
    count = cast(reduce.reduce_prod(measures.shape(image)[-3:]), dtypes.float32)
    return centred / transcendental.sqrt(piecewise.maximum(variance, 1 / count))
