"""The ops that work on hue, saturation, value and contrast."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors, shapes
from keenflow.core.errors import invalid
from keenflow.core.op import Forward, Op, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import argmax, arithmetic, batching, cast, indices, one_hot, reduce, reversing

_Planes = tuple[Array, Array, Array]


def _planes(images: Array) -> Any:
    """The channels one after another, on which NumPy's loops are long."""
    _colored(images)
    wide = np.float64 if images.dtype == np.float64 else np.float32
    return images.reshape(-1, 3).T.astype(wide, "C")


def _pixels(planes: Sequence[Array], like: Array) -> Array:
    return np.stack(planes, 1).astype(like.dtype, copy=False).reshape(like.shape)


def _hue_spread_value(red: Array, green: Array, blue: Array) -> _Planes:
    """The spread is from the least channel to the greatest, which is the value."""
    value = np.maximum(np.maximum(red, green), blue)
    spread = value - np.minimum(np.minimum(red, green), blue)
    sixths = np.where(green == value, blue - red + 2 * spread, red - green + 4 * spread)
    hue = np.where(red == value, green - blue, sixths) / (6 * np.where(spread > 0, spread, 1))
    return hue + (hue < 0), spread, value


def _rgb(hue: Array, spread: Array, value: Array) -> list[Array]:
    sixths = 6 * hue
    ramps = np.abs(sixths - 3) - 1, 2 - np.abs(sixths - 2), 2 - np.abs(sixths - 4)
    return [value - spread * (1 - np.clip(ramp, 0, 1)) for ramp in ramps]


def _saturation(spread: Array, value: Array) -> Array:
    return np.where(value > 0, spread / value, 0)


def _to_hsv(images: Array) -> Array:
    if images.ndim and images.shape[-1] != 3:
        message = f"The images must have 3 channels, but have shape {shapes.show(images.shape)}"
        raise errors.FailedPreconditionError(None, None, message)
    hue, spread, value = _hue_spread_value(*_planes(images))
    return _pixels([hue, _saturation(spread, value), value], images)


def _to_rgb(images: Array) -> Array:
    hue, saturation, value = _planes(images)
    return _pixels(_rgb(hue, saturation * value, value), images)


def _colored(images: Any) -> Shape:
    shape: Shape = images.shape
    if shape is not None and (not shape or shape[-1] not in (None, 3)):
        raise invalid(f"The images must have 3 channels, but have shape {shapes.show(shape)}")
    return None if shape is None else (*shape[:-1], 3)


def _hsv_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor]:
    (rgb,) = forward.inputs

    def picked(channels: Tensor) -> Tensor:
        return reduce.reduce_sum(channels * rgb, -1, keepdims=True)

    greatest = one_hot.one_hot(argmax.argmax(rgb, -1), 3, dtype=g._dtype)
    ends = greatest - one_hot.one_hot(argmax.argmin(rgb, -1), 3, dtype=g._dtype)
    # Up to a constant, the hue is the difference of the other two channels over six spreads.
    others = reversing.roll(greatest, 1, -1) - reversing.roll(greatest, 2, -1)
    spread, over = picked(ends), arithmetic.divide_no_nan
    by_hue = over(others - over(picked(others), spread) * ends, 6 * spread)
    value = picked(greatest)
    by_saturation = over(ends - over(spread, value) * greatest, value)
    return [g[..., :1] * by_hue + g[..., 1:2] * by_saturation + g[..., 2:] * greatest]


_CONVERSION: dict[str, Any] = {
    "inputs": "images: T",
    "outputs": "output: T",
    "types": {"T": dtypes.FLOATS},
    "shape": _colored,
    "batch": batching.mapped(),
}
RGBToHSV = Op("RGBToHSV", kernel=_to_hsv, saves="images", gradient=_hsv_gradient, **_CONVERSION)
HSVToRGB = Op("HSVToRGB", kernel=_to_rgb, gradient=not_differentiable, **_CONVERSION)


def _adjustment(
    name: str, amount: str, adjust: Callable[[Array, Array], Array], **rules: Any
) -> Op:
    def shape(images: Any, given: Any) -> Shape:
        indices.require_scalar(given.shape, amount)
        if images.shape is not None and len(images.shape) < 3:
            raise invalid(f"The images need 3 axes, but have shape {shapes.show(images.shape)}")
        found: Shape = images.shape
        return found

    def kernel(images: Array, given: Array) -> Array:
        shape(images, given)
        return adjust(images, given)

    return Op(
        name,
        f"images: T, {amount}: float32",
        "output: T",
        types={"T": frozenset({dtypes.float16, dtypes.float32})},
        kernel=kernel,
        shape=shape,
        batch=batching.mapped("images"),
        **rules,
    )


def _turn_hue(images: Array, delta: Array) -> Array:
    hue, spread, value = _hue_spread_value(*_planes(images))
    hue += delta
    return _pixels(_rgb(hue - np.floor(hue), spread, value), images)


def _scale_saturation(images: Array, scale: Array) -> Array:
    """Each channel keeps its share of the spread, so the hue need not be found."""
    planes = _planes(images)
    value = planes.max(0)
    spread = value - planes.min(0)
    wanted = np.clip(_saturation(spread, value) * scale, 0, 1) * value
    return _pixels(value - (value - planes) * np.where(spread > 0, wanted / spread, 0), images)


def _scale_contrast(images: Array, factor: Array) -> Array:
    if not images.size:
        return images
    *_, height, width, channels = images.shape
    lines = images.reshape(-1, height, width * channels).astype(np.float32, copy=False)
    means = lines.mean(1).reshape(-1, width, channels).mean(1)
    centre = np.tile(means, width)[:, None]
    result: Array = (lines - centre) * factor + centre
    return result.astype(images.dtype, copy=False).reshape(images.shape)


def _contrast_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
    """The op is linear in the images, and is its own transpose."""
    images, factor = forward.inputs
    for_factor = None
    if needs[1]:
        x = cast.cast(images, dtypes.float32)
        deviations = x - reduce.reduce_mean(x, [-3, -2], keepdims=True)
        for_factor = reduce.reduce_sum(cast.cast(g, dtypes.float32) * deviations)
    return [AdjustContrastv2(g, factor) if needs[0] else None, for_factor]


AdjustHue = _adjustment("AdjustHue", "delta", _turn_hue)
AdjustSaturation = _adjustment("AdjustSaturation", "scale", _scale_saturation)
AdjustContrastv2: Op = _adjustment(
    "AdjustContrastv2",
    "contrast_factor",
    _scale_contrast,
    saves="images contrast_factor",
    gradient=_contrast_gradient,
)
