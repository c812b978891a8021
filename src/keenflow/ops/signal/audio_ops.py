"""AudioSpectrogram and Mfcc, the ops with which speech models turn samples into features."""

from typing import Any

import numpy as np

from keenflow.core.attributes import Attr
from keenflow.core.errors import invalid
from keenflow.core.shapes import Shape, with_rank
from keenflow.core.tensor import Array
from keenflow.ops import indices
from keenflow.ops.matrices.common import declare
from keenflow.ops.signal.mel import to_mel, triangles

_SILENCE = 1e-12


def _spectrogram_shape(x: Any, window_size: int, stride: int, magnitude_squared: bool) -> Any:
    samples, channels = with_rank(x.shape, 2, "input")
    if window_size < 2 or stride < 1:
        raise invalid(f"window_size = {window_size} must exceed 1, and stride = {stride} exceed 0")
    count = None if samples is None else max(0, 1 + (samples - window_size) // stride)
    return channels, count, (1 << (window_size - 1).bit_length()) // 2 + 1


def _spectrogram(x: Array, window_size: int, stride: int, magnitude_squared: bool) -> Array:
    shape = _spectrogram_shape(x, window_size, stride, magnitude_squared)
    if 0 in shape:
        return np.empty(shape, np.float32)
    indices.check_room(shape, np.dtype(complex).itemsize)
    frames = np.lib.stride_tricks.sliding_window_view(x.T, window_size, 1)[:, ::stride]
    sizes = np.abs(np.fft.rfft(frames * np.hanning(window_size + 1)[:-1], 2 * (shape[-1] - 1)))
    return (sizes * sizes if magnitude_squared else sizes).astype(np.float32)


AudioSpectrogram = declare(
    "AudioSpectrogram",
    "input: float32",
    "spectrogram: float32",
    types=None,
    attrs={"window_size": Attr("int"), "stride": Attr("int"), "magnitude_squared": False},
    kernel=_spectrogram,
    shape=_spectrogram_shape,
    batch=None,
)


def _mfcc_shape(x: Any, sample_rate: Any, dct_coefficient_count: int, **attrs: Any) -> Shape:
    indices.require_scalar(sample_rate.shape, "sample_rate")
    return (*with_rank(x.shape, 3, "spectrogram")[:2], dct_coefficient_count)


def _mfcc(
    power: Array,
    sample_rate: Array,
    upper_frequency_limit: float,
    lower_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Array:
    low, high, channels = lower_frequency_limit, upper_frequency_limit, filterbank_channel_count
    bins = power.shape[-1]
    if not 0 < dct_coefficient_count <= channels:
        raise invalid(f"{channels} channels cannot give {dct_coefficient_count} coefficients")
    if sample_rate <= 0 or bins < 2 or not 0 <= low < high:
        raise invalid(f"{bins} bins at the rate {sample_rate} have no band from {low} to {high}")
    spacing = 0.5 * int(sample_rate) / (bins - 1)
    first, last = int(1.5 + low / spacing), int(high / spacing)
    if last >= bins:
        raise invalid(f"upper_frequency_limit = {high} is above half the sample rate")
    indices.check_room((bins + dct_coefficient_count, channels), np.dtype(float).itemsize)
    edges = np.linspace(to_mel(low, np.log), to_mel(high, np.log), channels + 2)
    filters = triangles(to_mel(np.arange(first, last + 1) * spacing, np.log), edges, np)
    levels = np.log(
        np.maximum(np.sqrt(power[..., first : last + 1], dtype=float) @ filters, _SILENCE)
    )
    angles = (
        np.outer(np.arange(channels) + 0.5, np.arange(dct_coefficient_count)) * np.pi / channels
    )
    return (levels @ np.cos(angles) * np.sqrt(2 / channels)).astype(np.float32)


Mfcc = declare(
    "Mfcc",
    "spectrogram: float32, sample_rate: int32",
    "output: float32",
    types=None,
    attrs={
        "upper_frequency_limit": 4000.0,
        "lower_frequency_limit": 20.0,
        "filterbank_channel_count": 40,
        "dct_coefficient_count": 13,
    },
    kernel=_mfcc,
    shape=_mfcc_shape,
    batch=None,
)
