"""The mel scale: its filters, cepstral coefficients, and the ops AudioSpectrogram and Mfcc."""

from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.attributes import Attr
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor, TensorLike
from keenflow.ops import cast, indices, piecewise
from keenflow.ops.grids import linspace
from keenflow.ops.matrices.common import declare, size_of
from keenflow.ops.signal.cosine import dct
from keenflow.ops.signal.frames import with_rank
from keenflow.ops.transcendental import log, sqrt

_SILENCE = 1e-12


def _mel(hertz: Any, logarithm: Any = log) -> Any:
    return 1127.0 * logarithm(1.0 + hertz / 700.0)


def _triangles(mels: Any, edges: Any, library: Any) -> Any:
    """A column for each filter, which rises from one edge to the next and falls to the third."""
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    rising, falling = (mels[:, None] - low) / (peak - low), (high - mels[:, None]) / (high - peak)
    return library.maximum(library.minimum(rising, falling), 0)


def linear_to_mel_weight_matrix(
    num_mel_bins: int = 20,
    num_spectrogram_bins: Any = 129,
    sample_rate: Any = 8000,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """The `[num_spectrogram_bins, num_mel_bins]` matrix that takes a spectrum to the mel scale."""
    dtype = dtypes.as_dtype(dtype)
    if num_mel_bins <= 0 or not dtype.is_floating:
        raise ValueError(f"Cannot make {num_mel_bins} mel bins of {dtype.name}")
    rate = to_tensor(sample_rate, hint=dtype)
    known = rate._known if isinstance(sample_rate, TensorLike) else sample_rate
    nyquist = np.inf if known is None else float(known) / 2
    if not 0 <= lower_edge_hertz < upper_edge_hertz <= nyquist:
        raise ValueError(
            f"The edges {lower_edge_hertz} and {upper_edge_hertz} must rise, from 0 or more to "
            f"at most half the sample rate, {nyquist}"
        )
    hertz = linspace(to_tensor(0, dtype), cast.cast(rate, dtype) / 2, num_spectrogram_bins)
    low, high = (_mel(to_tensor(edge, dtype)) for edge in (lower_edge_hertz, upper_edge_hertz))
    return _triangles(_mel(hertz), linspace(low, high, num_mel_bins + 2), piecewise)


def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: Any, name: str | None = None) -> Tensor:
    """The cepstral coefficients along the last axis, scaled as in HTK."""
    x = with_rank(log_mel_spectrograms, 1, "log_mel_spectrograms")
    bins = size_of(x, -1)
    if type(bins) is int and not bins:
        raise ValueError("`log_mel_spectrograms` must have at least one mel bin")
    return dct(x) / sqrt(cast.cast(2 * bins, x._dtype))


def _of_rank(x: Any, rank: int) -> tuple[Any, ...]:
    if x.shape is not None and len(x.shape) != rank:
        raise invalid(f"The input must have rank {rank}, but has shape {shapes.show(x.shape)}")
    return x.shape or (None,) * rank


def _spectrogram_shape(x: Any, window_size: int, stride: int, magnitude_squared: bool) -> Any:
    samples, channels = _of_rank(x, 2)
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
    return (*_of_rank(x, 3)[:2], dct_coefficient_count)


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
    edges = np.linspace(_mel(low, np.log), _mel(high, np.log), channels + 2)
    filters = _triangles(_mel(np.arange(first, last + 1) * spacing, np.log), edges, np)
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
