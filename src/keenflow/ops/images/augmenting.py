"""Random flips, crops and adjustments. Each has a form with a stream and a stateless one."""

import math
from collections.abc import Callable
from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops import comparison, measures, reduce, slice_ops
from keenflow.ops.images import colors, encoding, framing
from keenflow.ops.images.arguments import any_images, require
from keenflow.ops.random_ops import uniform
from keenflow.ops.sampling.stateless import stateless_uniform

# `uniform` or `stateless_uniform`. Each maker below gives the public function for either.
_Draw = Callable[..., Tensor]
_Function = Callable[..., Tensor]


def _flip(flip: _Function, draw: _Draw) -> _Function:
    def function(image: Any, seed: Any) -> Tensor:
        """Flips each image with probability one half."""
        image = any_images(image)
        chance = draw(measures.shape(image)[:-3], seed=seed)[..., None, None, None]
        # TensorFlow flips a single image for a low draw, and one of a batch for a high draw.
        flips = comparison.where(measures.rank(image) == 3, chance < 0.5, chance > 0.5)
        return comparison.where(flips, flip(image), image)

    return function


def _crop(draw: _Draw) -> _Function:
    def function(value: Any, size: Any, seed: Any, name: str | None = None) -> Tensor:
        """A part of `value` that has `size`, at a random place."""
        value, size = to_tensor(value), to_tensor(size, dtypes.int32)
        places = measures.shape(value) - size + 1
        require(reduce.reduce_all(places > 0), "The crop must not be larger than the value.")
        drawn = draw(measures.shape(places), maxval=dtypes.int32.max, dtype=dtypes.int32, seed=seed)
        return slice_ops.slice(value, drawn % places, size)

    return function


def _shift(adjust: _Function, most: float, draw: _Draw) -> _Function:
    def function(image: Any, max_delta: Any, seed: Any) -> Tensor:
        """Adjusts the image by an amount that is uniform over `[-max_delta, max_delta)`."""
        require((max_delta >= 0) & (max_delta <= most), f"max_delta must be in [0, {most}].")
        return adjust(image, draw((), minval=-max_delta, maxval=max_delta, seed=seed))

    return function


def _scale(adjust: _Function, draw: _Draw) -> _Function:
    def function(image: Any, lower: Any, upper: Any, seed: Any) -> Tensor:
        """Adjusts the image by a factor that is uniform over `[lower, upper)`."""
        require((lower >= 0) & (upper > lower), "The bounds must have 0 <= lower < upper.")
        return adjust(image, draw((), minval=lower, maxval=upper, seed=seed))

    return function


def _compress(draw: _Draw) -> _Function:
    def function(image: Any, min_jpeg_quality: Any, max_jpeg_quality: Any, seed: Any) -> Tensor:
        """The image as it comes back from a JPEG file of a random quality."""
        low, high = min_jpeg_quality, max_jpeg_quality
        require((low >= 0) & (low < high) & (high <= 100), "Expected 0 <= min < max <= 100.")
        quality = draw((), minval=low, maxval=high, dtype=dtypes.int32, seed=seed)
        return encoding.adjust_jpeg_quality(image, quality)

    return function


def _with_optional_seed(function: _Function) -> _Function:
    function.__defaults__ = (None, *(function.__defaults__ or ()))
    return function


def _both(make: Callable[..., _Function], *arguments: Any) -> tuple[_Function, _Function]:
    return _with_optional_seed(make(*arguments, uniform)), make(*arguments, stateless_uniform)


random_flip_left_right, stateless_random_flip_left_right = _both(_flip, framing.flip_left_right)
random_flip_up_down, stateless_random_flip_up_down = _both(_flip, framing.flip_up_down)
random_crop, stateless_random_crop = _both(_crop)
random_brightness, stateless_random_brightness = _both(_shift, colors.adjust_brightness, math.inf)
random_hue, stateless_random_hue = _both(_shift, colors.adjust_hue, 0.5)
random_contrast, stateless_random_contrast = _both(_scale, colors.adjust_contrast)
random_saturation, stateless_random_saturation = _both(_scale, colors.adjust_saturation)
random_jpeg_quality, stateless_random_jpeg_quality = _both(_compress)
# TensorFlow gives this one seed a default too, though it cannot be left out.
_with_optional_seed(stateless_random_saturation)
