"""The ops and functions that decode JPEG, PNG, GIF and BMP files."""

from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.dtypes import DType, as_dtype
from keenflow.core.errors import InvalidArgumentError, invalid
from keenflow.core.op import Op, not_differentiable
from keenflow.core.shapes import Shape, require_shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import comparison, indices
from keenflow.ops.images import pillow
from keenflow.ops.images.arguments import attributes_of
from keenflow.ops.images.colors import convert_image_dtype
from keenflow.ops.strings.text import substr

_JPEG_ATTRS = {
    "channels": 0,
    "ratio": 1,
    "fancy_upscaling": True,
    "try_recover_truncated": False,
    "acceptable_fraction": 1.0,
    "dct_method": "",
}
_DEPTHS = frozenset({dtypes.uint8, dtypes.uint16})


def _bytes(contents: Array) -> bytes:
    indices.require_scalar(contents.shape, "contents")
    found: bytes = contents.item()
    return found


def _jpeg(
    data: bytes,
    channels: int,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1.0,
    dct_method: str = "",
) -> Array:
    if ratio not in (1, 2, 4, 8):
        raise invalid(f"ratio must be 1, 2, 4 or 8, not {ratio}")
    if dct_method not in ("", "INTEGER_FAST", "INTEGER_ACCURATE"):
        raise invalid(
            f"dct_method must be '', 'INTEGER_FAST' or 'INTEGER_ACCURATE': {dct_method!r}"
        )
    if dct_method == "INTEGER_ACCURATE" and not fancy_upscaling:
        raise pillow.unbuilt("INTEGER_ACCURATE without fancy_upscaling")
    try:
        return pillow.read_jpeg(data, channels, ratio, fancy_upscaling)
    except InvalidArgumentError as error:
        if try_recover_truncated and acceptable_fraction < 1 and "truncated" in error.message:
            raise pillow.unbuilt("Recovering a truncated JPEG") from None
        raise


def _frames(
    data: bytes,
    channels: int = 0,
    dtype: DType = dtypes.uint8,
    every_frame: bool = True,
    **jpeg: Any,
) -> Array:
    """The frames of a file of any format. Only a GIF has more than one."""
    if channels not in range(5):
        raise invalid(f"channels must be from 0 to 4, not {channels}")
    kind = pillow.format_of(data)
    if kind == "GIF":
        if channels not in (0, 3):
            raise invalid(f"A GIF is decoded to 3 channels, not {channels}")
        frames = pillow.read_gif(data, every_frame)
    elif kind == "PNG":
        frames = pillow.read_png(data, channels, dtype is not dtypes.uint8)[None]
    elif kind == "BMP":
        frames = pillow.read_bmp(data, channels)[None]
    else:
        frames = _jpeg(data, channels, **jpeg)[None]
    if dtype is dtypes.float32:
        return frames * np.float32(1 / np.iinfo(frames.dtype).max)
    return frames if frames.dtype == dtype._numpy else frames * np.uint16(256)


def _not_bmp(contents: Array, **attrs: Any) -> Array:
    """As in TensorFlow, the decoders of JPEG, PNG and GIF each take all three."""
    if pillow.format_of(data := _bytes(contents)) == "BMP":
        raise invalid("The file is a BMP. Use `decode_bmp` or `decode_image`")
    return _frames(data, **attrs)


def _still(contents: Array, **attrs: Any) -> Any:
    frames = _not_bmp(contents, **attrs)
    if len(frames) != 1:
        raise invalid(f"The file has {len(frames)} frames. Use `decode_gif` or `decode_image`")
    return frames[0]


def _any_format(contents: Array, expand_animations: bool, **attrs: Any) -> Any:
    data = _bytes(contents)
    frames = _frames(data, every_frame=expand_animations, **attrs)
    return frames if expand_animations and pillow.format_of(data) == "GIF" else frames[0]


def _cropped(contents: Array, window: Array, **attrs: Any) -> Array:
    top, left, height, width = window.tolist()
    pixels = _jpeg(_bytes(contents), **attrs)
    part = pixels[top : top + height, left : left + width]
    if min(top, left, height - 1, width - 1) < 0 or part.shape[:2] != (height, width):
        raise invalid(f"The crop window {window} does not fit an image of shape {pixels.shape}")
    return part.copy()


def _jpeg_shape(contents: Array, output_type: DType) -> Array:
    with pillow.opened(_bytes(contents), "JPEG") as image:
        return np.array([image.height, image.width, len(image.getbands())], output_type._numpy)


def _image_shape(contents: Any, *window: Any, channels: int = 0, **attrs: Any) -> Shape:
    indices.require_scalar(contents.shape, "contents")
    sizes: list[Any] = [None, None]
    for given in window:
        require_shape(given.shape, (4,), "crop window")
        sizes = (indices.flat(given) or sizes)[-2:]
    return indices.as_shape([*sizes, channels or None])


def _declare(
    name: str, kernel: Any, output: str = "image: uint8", more: str = "", **rest: Any
) -> Op:
    rest.setdefault("shape", _image_shape)
    inputs = f"contents: string{more}"
    return Op(name, inputs, output, kernel=kernel, gradient=not_differentiable, **rest)


DecodeJpeg = _declare("DecodeJpeg", _still, attrs=_JPEG_ATTRS)
DecodeAndCropJpeg = _declare(
    "DecodeAndCropJpeg", _cropped, more=", crop_window: int32", attrs=_JPEG_ATTRS
)
DecodePng = _declare(
    "DecodePng",
    _still,
    "image: dtype",
    types={"dtype": _DEPTHS},
    attrs={"channels": 0, "dtype": dtypes.uint8},
)
DecodeGif = _declare(
    "DecodeGif", _not_bmp, shape=lambda x: (None, *(_image_shape(x, channels=3) or ()))
)


def _bmp(contents: Array, channels: int) -> Any:
    if (kind := pillow.format_of(data := _bytes(contents))) != "BMP":
        raise invalid(f"The file is a {kind}, not a BMP. Use `decode_image`")
    return _frames(data, channels)[0]


def _any_shape(contents: Any, expand_animations: bool, **attrs: Any) -> Shape:
    shape = _image_shape(contents, **attrs)
    return None if expand_animations else shape


DecodeBmp = _declare("DecodeBmp", _bmp, attrs={"channels": 0})
DecodeImage = _declare(
    "DecodeImage",
    _any_format,
    "image: dtype",
    types={"dtype": _DEPTHS | {dtypes.float32}},
    attrs={"channels": 0, "dtype": dtypes.uint8, "expand_animations": True},
    shape=_any_shape,
)
ExtractJpegShape = _declare(
    "ExtractJpegShape",
    _jpeg_shape,
    "image_shape: output_type",
    types={"output_type": dtypes.INDICES},
    attrs={"output_type": dtypes.int32},
    shape=lambda contents, output_type: _image_shape(contents) and (3,),
)


def decode_jpeg(
    contents: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """A JPEG's pixels, made smaller by `ratio`. With 0 `channels`, it has those of the file."""
    recovery = try_recover_truncated, acceptable_fraction
    return DecodeJpeg(
        contents,
        **attributes_of(DecodeJpeg, channels, ratio, fancy_upscaling, *recovery, dct_method),
    )


def decode_and_crop_jpeg(
    contents: Any,
    crop_window: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """The part `[y, x, height, width]` of what `decode_jpeg` gives."""
    recovery = try_recover_truncated, acceptable_fraction
    attrs = attributes_of(DecodeJpeg, channels, ratio, fancy_upscaling, *recovery, dct_method)
    return DecodeAndCropJpeg(contents, crop_window, **attrs)


def decode_png(
    contents: Any, channels: int = 0, dtype: Any = dtypes.uint8, name: str | None = None
) -> Tensor:
    """A PNG's pixels, as uint8 or uint16. With 0 `channels`, it has those of the file."""
    return DecodePng(contents, channels=channels or 0, dtype=as_dtype(dtype))


def decode_gif(contents: Any, name: str | None = None) -> Tensor:
    """A GIF's frames, as a batch of RGB images."""
    return DecodeGif(contents)


def decode_bmp(contents: Any, channels: int = 0, name: str | None = None) -> Tensor:
    """A BMP's pixels. With 0 `channels`, it has those of the file."""
    return DecodeBmp(contents, channels=channels or 0)


def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = dtypes.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    """A JPEG, PNG, BMP or GIF. A GIF is a batch of frames, or its first without the expansion."""
    dtype = as_dtype(dtype)
    decoded = dtype if dtype in DecodeImage.types["dtype"] else dtypes.uint16
    attrs = {"channels": channels or 0, "expand_animations": bool(expand_animations)}
    return convert_image_dtype(DecodeImage(contents, dtype=decoded, **attrs), dtype)


def is_jpeg(contents: Any, name: str | None = None) -> Tensor:
    """Whether the bytes start as a JPEG file does."""
    signature = pillow.SIGNATURES["JPEG"]
    return comparison.equal(substr(contents, 0, len(signature)), signature)


def extract_jpeg_shape(
    contents: Any, output_type: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """A JPEG's height, width and channels, from its header alone."""
    return ExtractJpegShape(contents, output_type=as_dtype(output_type))
