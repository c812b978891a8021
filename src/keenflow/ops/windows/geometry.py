"""Where a sliding window lies: padding, strides, dilations and the sizes of results.

Sizes may be symbolic, so this module uses only arithmetic and comparisons on them.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from keenflow.core import errors
from keenflow.core.errors import invalid
from keenflow.core.shapes import Size

# For each rank, the format with the channels last and that with the channels first.
FORMATS = {3: ("NWC", "NCW"), 4: ("NHWC", "NCHW"), 5: ("NDHWC", "NCDHW")}


class Axis(NamedTuple):
    """One axis. Tap `t` of window `i` reads the input at `i * stride + t * dilation - before`."""

    size: Size
    window: Size
    stride: int
    dilation: int
    before: Size
    count: Size

    @property
    def span(self) -> Size:
        return (self.window - 1) * self.dilation + 1

    @property
    def extent(self) -> Size:
        """How much of the padded input the windows cover."""
        return (self.count - 1) * self.stride + self.span

    def taps(self) -> list[tuple[int, slice, slice]]:
        """Each tap that meets the input, the windows in which it does, and what it reads there."""
        last_start = (self.count - 1) * self.stride - self.before
        lowest = max(0, -(last_start // self.dilation))
        highest = min(self.window - 1, (self.size - 1 + self.before) // self.dilation)
        found = []
        for tap in range(lowest, highest + 1):
            offset = tap * self.dilation - self.before
            first = max(0, -(offset // self.stride))
            last = min(self.count - 1, (self.size - 1 - offset) // self.stride)
            if first <= last:
                start, stop = first * self.stride + offset, last * self.stride + offset + 1
                found.append((tap, slice(first, last + 1), slice(start, stop, self.stride)))
        return found

    def transposed(self) -> "Axis":
        """At stride 1, the windows over the result whose reversed taps meet each input element."""
        before = self.span - 1 - self.before
        return Axis(self.count, self.window, 1, self.dilation, before, self.size)


class Sliding(NamedTuple):
    """An op's checked attributes. Each tuple has an entry for every axis of the input."""

    channels_first: bool
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    # The padding before and after, or None for "SAME".
    paddings: tuple[tuple[int, int], ...] | None

    @property
    def rank(self) -> int:
        return len(self.strides)

    @property
    def channel_axis(self) -> int:
        return 1 if self.channels_first else self.rank - 1

    @property
    def spatial_axes(self) -> range:
        return range(2, self.rank) if self.channels_first else range(1, self.rank - 1)

    def windows(self, axis: int, size: Size, window: Size) -> Size:
        """The number of windows along an axis, or None if that is unknown."""
        if window is not None and window < 1:
            raise invalid(f"A window must have a positive size, not {window}")
        stride = self.strides[axis]
        if size is None or (window is None and self.paddings is not None):
            return None
        if self.paddings is None:
            return size if stride == 1 else (size + stride - 1) // stride
        span = (window - 1) * self.dilations[axis] + 1
        room = size + sum(self.paddings[axis]) - span + stride
        if room <= -stride:
            raise invalid(
                f"The output size would be negative: a window that spans {span} elements does "
                f"not fit the {size} of axis {axis}"
            )
        return room if stride == 1 else max(room, 0) // stride

    def along(self, axis: int, size: Size, window: Size) -> Axis:
        count = self.windows(axis, size, window)
        found = Axis(size, window, self.strides[axis], self.dilations[axis], 0, count)
        if self.paddings is None:
            # Comparing would tie general code to odd or even sizes, where nothing goes before.
            missing = 0 if found.span <= 2 else max(found.extent - size, 0)
            return found._replace(before=missing // 2)
        return found._replace(before=self.paddings[axis][0])

    def axes(self, shape: Sequence[Size], window: Sequence[Size]) -> tuple[Axis, ...]:
        """The spatial axes, for an input of `shape` and a window of those spatial sizes."""
        pairs = zip(self.spatial_axes, window, strict=True)
        return tuple(self.along(axis, shape[axis], size) for axis, size in pairs)

    def shape(self, batch: Size, spatial: Sequence[Size], channels: Size) -> tuple[Size, ...]:
        return (batch, channels, *spatial) if self.channels_first else (batch, *spatial, channels)


def is_channels_first(data_format: str, rank: int) -> bool:
    if data_format not in FORMATS[rank]:
        raise invalid(f"data_format must be one of {FORMATS[rank]}, not {data_format!r}")
    return data_format == FORMATS[rank][1]


def per_axis(values: Sequence[int], rank: int, name: str) -> tuple[int, ...]:
    if len(values) != rank or min(values) < 1:
        raise invalid(f"{name} must be {rank} positive integers, not {list(values)}")
    return tuple(values)


def require_ones(values: Sequence[int], axes: Sequence[int], name: str) -> None:
    for axis in axes:
        if values[axis] != 1:
            message = f"{name} must be 1 along axis {axis}, but is {list(values)}"
            raise errors.UnimplementedError(None, None, message)


def _paddings(padding: str, explicit: Sequence[int] | None, rank: int) -> Any:
    allowed = ("SAME", "VALID") if explicit is None else ("SAME", "VALID", "EXPLICIT")
    if padding not in allowed:
        raise invalid(f"padding must be one of {allowed}, not {padding!r}")
    if padding != "EXPLICIT" or explicit is None:
        if explicit:
            raise invalid(f"explicit_paddings must be empty when padding is {padding!r}")
        return None if padding == "SAME" else ((0, 0),) * rank
    if len(explicit) != 2 * rank or min(explicit) < 0:
        raise invalid(f"explicit_paddings must be {2 * rank} sizes, not {list(explicit)}")
    return tuple(zip(explicit[::2], explicit[1::2], strict=True))


@functools.lru_cache(maxsize=512)
def sliding(
    rank: int,
    *,
    strides: tuple[int, ...],
    padding: str,
    data_format: str | None = None,
    dilations: tuple[int, ...] | None = None,
    explicit_paddings: tuple[int, ...] | None = None,
    across_channels: bool = False,
    use_cudnn_on_gpu: bool = True,
) -> Sliding:
    """Checks an op's attributes. None stands for one that the op does not have."""
    found = Sliding(
        data_format is not None and is_channels_first(data_format, rank),
        per_axis(strides, rank, "strides"),
        (1,) * rank if dilations is None else per_axis(dilations, rank, "dilations"),
        _paddings(padding, explicit_paddings, rank),
    )
    whole = (0, found.channel_axis)
    require_ones(found.strides, whole[:1] if across_channels else whole, "strides")
    require_ones(found.dilations, whole, "dilations")
    if found.paddings and any(any(found.paddings[axis]) for axis in whole):
        raise invalid("The batch and the channels cannot be padded")
    return found
