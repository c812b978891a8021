"""16-bit PCM WAV files, in and out of strings."""

import io
import wave
from typing import Any

import numpy as np

from keenflow.core import shapes
from keenflow.core.errors import invalid
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import indices
from keenflow.ops.matrices.common import declare
from keenflow.ops.results import named_results

_FULL_SCALE = 32768
_SAMPLE_BYTES = 2


def _decoded_shapes(contents: Any, desired_channels: int, desired_samples: int) -> list[Shape]:
    indices.require_scalar(contents.shape, "contents")
    return [
        indices.as_shape([None if n == -1 else n for n in (desired_samples, desired_channels)]),
        (),
    ]


def _decode(contents: Array, desired_channels: int, desired_samples: int) -> list[Array]:
    try:
        with wave.open(io.BytesIO(contents.item())) as file:
            header, data = file.getparams(), file.readframes(file.getnframes())
    except (wave.Error, EOFError, RuntimeError) as error:
        raise invalid(f"The contents are not a PCM WAV file: {str(error) or 'too short'}") from None
    if header.sampwidth != _SAMPLE_BYTES:
        raise invalid(f"Only 16-bit WAV files can be read, not {8 * header.sampwidth}-bit ones")
    if len(data) < header.nframes * header.nchannels * _SAMPLE_BYTES:
        raise invalid(f"The WAV file ends before its {header.nframes} samples do")
    count = header.nframes if desired_samples == -1 else desired_samples
    channels = header.nchannels if desired_channels == -1 else desired_channels
    samples = np.frombuffer(data, np.int16).reshape(-1, header.nchannels)[:count]
    audio = indices.zeros((count, channels), np.dtype(np.float32))
    # The last channel stands in for those that the file lacks.
    audio[: len(samples)] = samples.take(np.arange(channels), 1, mode="clip")
    audio /= _FULL_SCALE
    return [audio, np.array(header.framerate, np.int32)]


DecodeWav = declare(
    "DecodeWav",
    "contents: string",
    "audio: float32, sample_rate: int32",
    types=None,
    attrs={"desired_channels": -1, "desired_samples": -1},
    kernel=_decode,
    shape=_decoded_shapes,
    batch=None,
)


def _encoded_shape(audio: Any, sample_rate: Any) -> Shape:
    if not shapes.compatible(audio.shape, (None, None)):
        raise invalid(f"audio must be [samples, channels], not {shapes.show(audio.shape)}")
    indices.require_scalar(sample_rate.shape, "sample_rate")
    return ()


def _encode(audio: Array, sample_rate: Array) -> Array:
    if sample_rate <= 0 or not audio.shape[1]:
        raise invalid(f"Cannot write {audio.shape[1]} channels at the rate {sample_rate}")
    scaled = audio.astype(float) * _FULL_SCALE
    rounded = np.trunc(scaled + np.copysign(0.5, scaled)).clip(-_FULL_SCALE, _FULL_SCALE - 1)
    contents = io.BytesIO()
    with wave.open(contents, "wb") as file:
        file.setparams((audio.shape[1], _SAMPLE_BYTES, int(sample_rate), len(audio), "NONE", ""))
        file.writeframes(rounded.astype(np.int16).tobytes())
    return np.array(contents.getvalue(), object)


EncodeWav = declare(
    "EncodeWav",
    "audio: float32, sample_rate: int32",
    "contents: string",
    types=None,
    kernel=_encode,
    shape=_encoded_shape,
    batch=None,
)


def decode_wav(
    contents: Any, desired_channels: int = -1, desired_samples: int = -1, name: str | None = None
) -> Any:
    """The samples from -1 to 1, as `[samples, channels]` cut or padded as desired, and the rate."""
    channels = indices.int_attribute(desired_channels, "desired_channels")
    samples = indices.int_attribute(desired_samples, "desired_samples")
    return named_results(DecodeWav)(
        *DecodeWav(contents, desired_channels=channels, desired_samples=samples)
    )


def encode_wav(audio: Any, sample_rate: Any, name: str | None = None) -> Tensor:
    """A WAV file of `[samples, channels]`, clipped to the range from -1 to 1."""
    return EncodeWav(audio, sample_rate)
