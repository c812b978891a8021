"""Image files, read and written by Pillow, with TensorFlow's channels and depths."""

import contextlib
import io
import math
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from keenflow.core import errors
from keenflow.core.errors import invalid
from keenflow.core.tensor import Array

SIGNATURES = {"JPEG": b"\xff\xd8\xff", "PNG": b"\x89PNG\r\n\x1a\n", "GIF": b"GIF8", "BMP": b"BM"}

# A small file can claim any size, so this many values are the most that one may decode to.
_MOST_VALUES = 2**29
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
# Where a PNG's header has its bit depth and colour type, and the channels of each type.
_PNG_LAYOUT = slice(24, 26)
_PNG_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}
# The markers of a JPEG's frame header, and of the tables and notes that may come before it.
_JPEG_FRAMES = {0xC0, 0xC1, 0xC2}
_JPEG_TABLES = {0xC4, 0xDB, 0xDD, 0xFE, *range(0xE0, 0xF0)}
_FEW_PIXELS = 1 << 17
_BMP_BITS = slice(28, 30)
# libpng's fixed-point form of the weights 0.299, 0.587 and 0.114.
_LUMA, _LUMA_BITS = (9797, 19234, 3737), 15


def unbuilt(what: str) -> errors.OpError:
    return errors.UnimplementedError(None, None, f"{what} is not built")


def _library() -> Any:
    try:
        from PIL import Image
    except ImportError:
        message = "Image files need Pillow: pip install 'keenflow[image]'"
        raise errors.FailedPreconditionError(None, None, message) from None
    return Image


def format_of(contents: bytes) -> str:
    for kind, signature in SIGNATURES.items():
        if contents.startswith(signature):
            return kind
    raise invalid(f"Unknown image file format. One of {', '.join(SIGNATURES)} is required")


@contextlib.contextmanager
def opened(contents: bytes, kind: str) -> Iterator[Any]:
    """The file with only its header read. No other format's decoder sees the bytes."""
    library = _library()
    try:
        with library.open(io.BytesIO(contents), formats=[kind]) as image:
            yield image
    except errors.OpError:
        raise
    except Exception as error:  # Pillow raises many classes for a damaged file.
        raise invalid(f"Invalid {kind} data of size {len(contents)}: {error}") from None


def _check_size(image: Any, *more: int) -> None:
    if math.prod([*image.size, *more]) > _MOST_VALUES:
        raise invalid(f"The image is too large to decode: {image.height} by {image.width}")


def _pixels(image: Any, channels: int) -> Array:
    _check_size(image, channels)
    converted = image if image.mode == _MODES[channels] else image.convert(_MODES[channels])
    return np.atleast_3d(np.asarray(converted))


def _jpeg_frame(contents: bytes) -> tuple[int, int, int, int]:
    """The bit depth, height, width and channels of a baseline or a progressive JPEG."""
    at = 2
    while contents[at + 1] not in _JPEG_FRAMES:
        if contents[at] != 0xFF or contents[at + 1] not in _JPEG_TABLES:
            raise ValueError
        at += 2 + int.from_bytes(contents[at + 2 : at + 4], "big")
    return struct.unpack_from(">BHHB", contents, at + 4)


def _small_jpeg(contents: bytes, channels: int) -> Array | None:
    """Hands a plain, small file straight to libjpeg. Pillow takes as long to open it."""
    with contextlib.suppress(ValueError, IndexError, OSError, struct.error):
        bits, height, width, stored = _jpeg_frame(contents)
        is_plain = bits == 8 and stored in (1, 3) and channels in (0, stored)
        if is_plain and 0 < height * width <= _FEW_PIXELS:
            mode = _MODES[stored]
            image = _library().frombytes(mode, (width, height), contents, "jpeg", mode, "")
            return np.frombuffer(image.tobytes(), np.uint8).reshape(height, width, stored)
    return None


def read_jpeg(contents: bytes, channels: int, ratio: int = 1, smooth: bool = True) -> Array:
    """`smooth` interpolates the colours that the file keeps at a lower resolution."""
    if channels not in (0, 1, 3):
        raise invalid(f"A JPEG is decoded to 0, 1 or 3 channels, not {channels}")
    if ratio == 1 and smooth and (pixels := _small_jpeg(contents, channels)) is not None:
        return pixels
    with opened(contents, "JPEG") as image:
        channels = channels or min(len(image.getbands()), 3)
        wanted = tuple(-(-size // ratio) for size in image.size)
        image.draft(_MODES[channels], [max(size // ratio, 1) for size in image.size])
        if image.size != wanted:
            raise unbuilt("A `ratio` greater than the image's height or width")
        image.decoderconfig = (ratio, int(not smooth))
        return _pixels(image, channels)


def read_png(contents: bytes, channels: int, deep: bool) -> Array:
    """As uint16 if `deep`, and else as uint8."""
    with opened(contents, "PNG") as image:
        bits, colour_type = contents[_PNG_LAYOUT]
        stored = _PNG_CHANNELS[colour_type]
        channels = channels or stored + (colour_type == 3 and "transparency" in image.info)
        _check_size(image, channels)
        if bits == 16 and stored == 1:
            gray = np.asarray(image, np.uint16)[..., None]
            opaque = np.where(gray == image.info.get("transparency", -1), 0, 65535)
            pixels = np.concatenate([gray] * 3 + [opaque.astype(np.uint16)], 2)
            pixels = pixels if deep else (pixels >> 8).astype(np.uint8)
        elif bits == 16 and deep:
            raise unbuilt("Decoding all 16 bits of a PNG that has several channels")
        else:
            is_plain = channels == stored and colour_type != 3
            has_alpha = channels % 2 == 0 or "transparency" in image.info
            pixels = _pixels(image, channels if is_plain else 3 + has_alpha)
    if pixels.shape[2] != channels:
        colours = pixels[..., :3]
        if channels < 3:
            colours = (colours @ np.array(_LUMA)[:, None] >> _LUMA_BITS).astype(pixels.dtype)
        pixels = colours if channels % 2 else np.concatenate([colours, pixels[..., 3:]], 2)
    return pixels * np.uint16(257) if deep and bits < 16 else pixels


def read_gif(contents: bytes, every_frame: bool) -> Array:
    with opened(contents, "GIF") as image:
        count = image.n_frames if every_frame else 1
        _check_size(image, count, 3)
        frames = []
        for number in range(count):
            image.seek(number)
            pixels = _pixels(image, 4)
            frames.append(pixels[..., :3] * (pixels[..., 3:] > 0))
        return np.stack(frames)


def read_bmp(contents: bytes, channels: int) -> Array:
    with opened(contents, "BMP") as image:
        bits = int.from_bytes(contents[_BMP_BITS], "little")
        if bits not in (8, 24, 32) or channels == 2:
            raise invalid(
                f"A BMP of {bits} bits to a pixel cannot be decoded to {channels} channels"
            )
        channels = channels or bits // 8
        if channels == 1 and bits > 8:
            raise invalid("A colour BMP cannot be decoded to one channel")
        if bits == 32 and image.mode == "RGB" and image.tile[0].args[0] == "BGRX":
            # Pillow takes the fourth byte for padding, and TensorFlow for alpha.
            _check_size(image, 4)
            _, stride, direction = image.tile[0].args
            data = contents[image.tile[0].offset :]
            image = _library().frombytes("RGBA", image.size, data, "raw", "BGRA", stride, direction)
        return _pixels(image, channels)


def write(pixels: Array, kind: str, **options: Any) -> bytes:
    channels = pixels.shape[2]
    if pixels.dtype == np.uint16 and channels > 1:
        raise unbuilt("Encoding a 16-bit PNG that has several channels")
    image, file = _library().fromarray(pixels[..., 0] if channels == 1 else pixels), io.BytesIO()
    try:
        image.save(file, kind, **options)
    except (OSError, ValueError) as error:
        raise invalid(f"The image cannot be encoded as {kind}: {error}") from None
    return file.getvalue()
