"""The mel scale: its filters, and cepstral coefficients."""

from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.ops import cast, piecewise
from keenflow.ops.grids import linspace
from keenflow.ops.measures import size_of
from keenflow.ops.signal.cosine import dct
from keenflow.ops.signal.frames import with_rank
from keenflow.ops.transcendental import log, sqrt


def to_mel(hertz: Any, logarithm: Any = log) -> Any:
    return 1127.0 * logarithm(1.0 + hertz / 700.0)


def triangles(mels: Any, edges: Any, library: Any) -> Any:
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
    low, high = (to_mel(to_tensor(edge, dtype)) for edge in (lower_edge_hertz, upper_edge_hertz))
    return triangles(to_mel(hertz), linspace(low, high, num_mel_bins + 2), piecewise)


def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: Any, name: str | None = None) -> Tensor:
    """The cepstral coefficients along the last axis, scaled as in HTK."""
    x = with_rank(log_mel_spectrograms, 1, "log_mel_spectrograms")
    bins = size_of(x, -1)
    if type(bins) is int and not bins:
        raise ValueError("`log_mel_spectrograms` must have at least one mel bin")
    return dct(x) / sqrt(cast.cast(2 * bins, x._dtype))
