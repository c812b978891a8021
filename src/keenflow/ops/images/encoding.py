"""The ops and functions that encode JPEG and PNG files."""

import math
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.op import Op, not_differentiable
from keenflow.core.shapes import Shape, with_rank
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import indices
from keenflow.ops.images import decoding, pillow
from keenflow.ops.images.arguments import attributes_of
from keenflow.ops.images.colors import convert_image_dtype

_JPEG_ATTRS = {
    "format": "",
    "quality": 95,
    "progressive": False,
    "optimize_size": False,
    "chroma_downsampling": True,
    "density_unit": "in",
    "x_density": 300,
    "y_density": 300,
    "xmp_metadata": "",
}
_JPEG_CHANNELS = {"": (1, 3), "grayscale": (1,), "rgb": (3,)}
# The JFIF header comes first, and has the unit of density at this byte: 1 for inches, 2 for cm.
_UNIT_OFFSET = 13
_UNITS = {"in": b"\1", "cm": b"\2"}


def _jpeg(image: Array, **attrs: Any) -> Array:
    _, _, channels = image.shape
    quality, unit = attrs["quality"], attrs["density_unit"]
    if channels not in _JPEG_CHANNELS.get(attrs["format"], ()):
        raise invalid(f"A JPEG of format {attrs['format']!r} cannot have {channels} channels")
    if not 0 <= quality <= 100 or unit not in _UNITS:
        raise invalid(
            f"quality must be in [0, 100], and the unit 'in' or 'cm': {quality}, {unit!r}"
        )
    data = pillow.write(
        image,
        "JPEG",
        quality=max(quality, 1),
        progressive=attrs["progressive"],
        optimize=attrs["optimize_size"],
        subsampling="4:2:0" if attrs["chroma_downsampling"] and channels == 3 else "4:4:4",
        dpi=(attrs["x_density"], attrs["y_density"]),
        xmp=attrs["xmp_metadata"].encode(errors="surrogateescape"),
    )
    return np.array(data[:_UNIT_OFFSET] + _UNITS[unit] + data[_UNIT_OFFSET + 1 :], object)


def _jpeg_shape(image: Any, *quality: Any, **attrs: Any) -> Shape:
    with_rank(image.shape, 3, "image")
    return ()


def _jpeg_of_quality(image: Array, quality: Array) -> Array:
    indices.require_scalar(quality.shape, "quality")
    return _jpeg(image, **{**_JPEG_ATTRS, "quality": int(quality)})


def _png_shape(image: Any, compression: int) -> Shape:
    if image.shape is not None and len(image.shape) < 3:
        raise invalid(f"The image needs 3 axes, but has shape {shapes.show(image.shape)}")
    return None if image.shape is None else tuple(image.shape[:-3])


def _png(images: Array, compression: int) -> Array:
    leading, shape = images.shape[:-3], images.shape[-3:]
    if len(shape) < 3 or 0 in shape or shape[2] > 4:
        raise invalid(f"A PNG has pixels of 1 to 4 channels, not shape {shapes.show(shape)}")
    if not -1 <= compression <= 9:
        raise invalid(f"compression must be in [-1, 9], not {compression}")
    batch = images.reshape(math.prod(leading), *shape)
    files = [pillow.write(image, "PNG", compress_level=compression) for image in batch]
    return np.array(files, object).reshape(leading)


_FILE: dict[str, Any] = {"outputs": "contents: string", "gradient": not_differentiable}
EncodeJpeg = Op(
    "EncodeJpeg", "image: uint8", attrs=_JPEG_ATTRS, kernel=_jpeg, shape=_jpeg_shape, **_FILE
)
EncodeJpegVariableQuality = Op(
    "EncodeJpegVariableQuality",
    "images: uint8, quality: int32",
    kernel=_jpeg_of_quality,
    shape=_jpeg_shape,
    **_FILE,
)
EncodePng = Op(
    "EncodePng",
    "image: T",
    types={"T": frozenset({dtypes.uint8, dtypes.uint16})},
    attrs={"compression": -1},
    kernel=_png,
    shape=_png_shape,
    **_FILE,
)


def encode_jpeg(
    image: Any,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
    name: str | None = None,
) -> Tensor:
    """A uint8 image of 1 or 3 channels, as the bytes of a JPEG file."""
    given = [format, quality, progressive, optimize_size, chroma_downsampling, density_unit]
    given += [x_density, y_density, xmp_metadata]
    return EncodeJpeg(image, **attributes_of(EncodeJpeg, *given))


def encode_png(image: Any, compression: int = -1, name: str | None = None) -> Tensor:
    """Each uint8 or uint16 image as the bytes of a PNG file. `compression` is zlib's level."""
    image = to_tensor(image, hint=dtypes.uint8)
    return EncodePng(image, **attributes_of(EncodePng, compression))


def adjust_jpeg_quality(
    image: Any, jpeg_quality: Any, dct_method: str = "", name: str | None = None
) -> Tensor:
    """The image as it comes back from a JPEG file of that quality."""
    image = to_tensor(image)
    file = EncodeJpegVariableQuality(convert_image_dtype(image, dtypes.uint8, True), jpeg_quality)
    pixels = decoding.decode_jpeg(file, image.shape[-1], dct_method=dct_method)
    return convert_image_dtype(pixels, image._dtype, True)
