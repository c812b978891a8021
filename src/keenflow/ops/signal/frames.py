"""Cuts signals into overlapping frames, adds them up again, and transforms them frame by frame."""

import math
from collections.abc import Callable
from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops import batching, cast, indices, measures, piecewise, ranges
from keenflow.ops.gathering import gather
from keenflow.ops.measures import size_of
from keenflow.ops.piecewise import not_negative
from keenflow.ops.reduce import reduce_min, reduce_prod, reduce_sum
from keenflow.ops.signal.axes import around, as_count, lengthened, resized
from keenflow.ops.signal.fourier import irfft, rfft
from keenflow.ops.signal.windows import hann_window
from keenflow.ops.transposing import transpose

Window = Callable[..., Any] | None


def with_rank(value: Any, least: int, name: str) -> Tensor:
    x = to_tensor(value)
    if x._shape is not None and len(x._shape) < least:
        raise ValueError(f"`{name}` must have rank {least} or more, but has shape {x._shape}")
    return x


def _step(frame_step: Any) -> Any:
    step = as_count(frame_step, "frame_step")
    if type(step) is int and step < 1:
        raise ValueError(f"`frame_step` must be positive, not {step}")
    return step


def frame(
    signal: Any,
    frame_length: Any,
    frame_step: Any,
    pad_end: bool = False,
    pad_value: Any = 0,
    axis: Any = -1,
    name: str | None = None,
) -> Tensor:
    """`signal`, with `axis` replaced by two: the frames, and the samples of each."""
    x = with_rank(signal, 1, "signal")
    length, step = as_count(frame_length, "frame_length"), _step(frame_step)
    axis = indices.int_attribute(as_count(axis, "axis"), "axis")
    if x._shape is not None:
        indices.check_axis(axis, len(x._shape))
    samples, (before, after) = size_of(x, axis), around(x, axis)
    count = -(-samples // step) if pad_end else not_negative(1 + (samples - length) // step)
    # Whole runs of samples are gathered, where every frame is made of such runs.
    run = math.gcd(length, step) if type(length) is type(step) is int else 1
    if pad_end:
        x = lengthened(x, axis, length + step * (count - 1), pad_value)
    if run > 1:
        runs = size_of(x, axis) // run
        back = axis if axis < 0 or x._shape is None else axis - len(x._shape)
        rest = [slice(None)] * (-1 - back if back < 0 else back)
        x = x[(..., slice(runs * run), *rest) if back < 0 else (*rest, slice(runs * run))]
        x = batching.reshaped(x, before, [runs, run], after)
        axis -= axis < 0
    chosen = ranges.range(count)[:, None] * (step // run) + ranges.range(length // run)
    along = axis + measures.rank(x) if axis < 0 else axis
    return batching.reshaped(gather(x, chosen, axis=along), before, [count, length], after)


def overlap_and_add(signal: Any, frame_step: Any, name: str | None = None) -> Tensor:
    """The sum of the frames in the last two axes, each `frame_step` later than the last."""
    x, step = with_rank(signal, 2, "signal"), _step(frame_step)
    count, length, (batch, _) = size_of(x, -2), size_of(x, -1), around(x, -2)
    signals = reduce_prod(batch) if isinstance(batch, Tensor) else math.prod(batch)
    pieces = -(-length // step)
    x = batching.reshaped(lengthened(x, -1, pieces * step), [signals, count, pieces, step])
    # Read with rows one shorter than they were written, the row of piece i moves i steps on.
    width = count + pieces
    rows = lengthened(transpose(x, [0, 2, 1, 3]), 2, width)
    flat = batching.reshaped(rows, [signals, pieces * width, step])[:, : pieces * (width - 1)]
    total = reduce_sum(batching.reshaped(flat, [signals, pieces, width - 1, step]), 1)
    return resized(
        batching.reshaped(total, batch, [(width - 1) * step]), -1, length + step * (count - 1)
    )


def _fft_length(fft_length: Any, frame_length: Any) -> Any:
    """By default, the least power of two that holds a frame."""
    if fft_length is not None:
        return as_count(fft_length, "fft_length")
    if type(frame_length) is int:
        return 1 << (frame_length - 1).bit_length()
    powers = to_tensor([1 << n for n in range(31)], dtypes.int32)
    return reduce_min(
        piecewise.maximum(powers, cast.cast(powers < frame_length, dtypes.int32) * (1 << 30))
    )


def stft(
    signals: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Window = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Tensor:
    """The spectra of the windowed frames, as `[..., frames, fft_length // 2 + 1]`."""
    length = as_count(frame_length, "frame_length")
    frames = frame(signals, length, frame_step, pad_end)
    if window_fn is not None:
        frames *= window_fn(length, dtype=frames._dtype)
    return rfft(frames, [_fft_length(fft_length, length)])


def inverse_stft(
    stfts: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Window = hann_window,
    name: str | None = None,
) -> Tensor:
    """Adds up the windowed frames of `stfts`. With `inverse_stft_window_fn` it undoes `stft`."""
    length = as_count(frame_length, "frame_length")
    frames = irfft(with_rank(stfts, 2, "stfts"), [_fft_length(fft_length, length)])
    frames = resized(frames, -1, length)
    if window_fn is not None:
        frames *= window_fn(length, dtype=frames._dtype)
    return overlap_and_add(frames, frame_step)


def inverse_stft_window_fn(
    frame_step: Any, forward_window_fn: Callable[..., Any] = hann_window, name: str | None = None
) -> Callable[..., Tensor]:
    """The window with which `inverse_stft` undoes an `stft` that used `forward_window_fn`."""

    def inverse_window(frame_length: Any, dtype: Any) -> Tensor:
        length, step = as_count(frame_length, "frame_length"), _step(frame_step)
        window = to_tensor(forward_window_fn(length, dtype=dtype))
        energy = reduce_sum(frame(window * window, step, step, pad_end=True), 0)
        return window / gather(energy, ranges.range(length) % step)

    return inverse_window
