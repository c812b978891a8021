"""The summaries that TensorBoard has a page for, each in the layout that its page reads."""

from collections.abc import Callable
from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.formats.events import plugin_metadata
from keenflow.function.control.maps import map_fn
from keenflow.ops import assertions, creation, measures, piecewise, ranges, shape_assertions
from keenflow.ops.cast import cast
from keenflow.ops.comparison import where
from keenflow.ops.gathering import unsorted_segment_sum
from keenflow.ops.images.colors import convert_image_dtype
from keenflow.ops.images.encoding import encode_png
from keenflow.ops.joining import concat, stack
from keenflow.ops.movement import reshape
from keenflow.ops.reduce import reduce_max, reduce_min
from keenflow.ops.signal.wav import encode_wav
from keenflow.ops.strings.numerals import as_string
from keenflow.ops.type_assertions import assert_type
from keenflow.runtime.summaries.writing import summary_scope, write

_BUCKETS = 30
# The audio page's own message, which says that the encoding is WAV.
_WAV = b"\x10\x0b"


def _write(name: str, kind: str, make: Callable[[], Any], step: Any, metadata: bytes) -> Tensor:
    with summary_scope(name, f"{kind}_summary") as (tag, _):
        return write(tag, make, step, metadata)


def scalar(name: str, data: Any, step: Any = None, description: str | None = None) -> Tensor:
    """Writes a number, as a float32. Like the others, it returns whether it was recorded."""
    shape_assertions.assert_scalar(data)
    metadata = plugin_metadata("scalars", description)
    return _write(name, "scalar", lambda: cast(data, dtypes.float32), step, metadata)


def text(name: str, data: Any, step: Any = None, description: str | None = None) -> Tensor:
    """Writes Markdown. A vector or a matrix of strings is shown as a table."""
    assert_type(data, dtypes.string)
    return _write(name, "text", lambda: data, step, plugin_metadata("text", description))


def histogram(
    name: str, data: Any, step: Any = None, buckets: Any = None, description: str | None = None
) -> Tensor:
    """Writes the counts in `buckets` (30) equal steps from the least element to the greatest."""
    count = _BUCKETS if buckets is None else buckets
    metadata = plugin_metadata("histograms", description)
    return _write(name, "histogram", lambda: _buckets(data, count), step, metadata)


def _buckets(data: Any, count: Any) -> Tensor:
    """A row of left edge, right edge and count for each. Equal elements all go in the last."""
    count = piecewise.maximum(cast(count, dtypes.int32), 0)
    flat = reshape(cast(data, dtypes.float64), [-1])
    has_any, zero = measures.size(flat) > 0, creation.scalar(0, dtypes.float64)
    low, high = where(has_any, reduce_min(flat), zero), where(has_any, reduce_max(flat), zero)
    steps = cast(count, dtypes.float64)
    width = (high - low) / steps
    places = piecewise.minimum(piecewise.floor((flat - low) / width), steps - 1)
    places = where(high == low, steps - 1, places)
    # A NaN has no bucket, and a negative place is left out.
    places = cast(where(places >= 0, places, zero - 1), dtypes.int32)
    counts = unsorted_segment_sum(creation.ones_like(flat), places, count)
    starts = low + width * cast(ranges.range(count), dtypes.float64)
    edges = concat([starts, [high]], 0)
    return stack([edges[:-1], edges[1:], counts], 1)


def image(
    name: str, data: Any, step: Any = None, max_outputs: Any = 3, description: str | None = None
) -> Tensor:
    """Writes the first of `[count, height, width, channels]` as PNGs. Floats go from 0 to 1."""

    def encoded() -> Tensor:
        images = _first(data, 4, max_outputs)
        sizes = measures.shape(images)
        files = encode_png(convert_image_dtype(images, dtypes.uint8, saturate=True))
        return concat([as_string(stack([sizes[2], sizes[1]])), files], 0)

    return _write(name, "image", encoded, step, plugin_metadata("images", description))


def audio(
    name: str,
    data: Any,
    sample_rate: Any,
    step: Any = None,
    max_outputs: Any = 3,
    encoding: str | None = None,
    description: str | None = None,
) -> Tensor:
    """Writes the first of `[count, samples, channels]` as WAV files. Samples go from -1 to 1."""
    if encoding not in (None, "wav"):
        raise ValueError(f'The only encoding of audio is "wav", not {encoding!r}.')

    def encoded() -> Tensor:
        clips = _first(data, 3, max_outputs)
        files = map_fn(
            lambda clip: encode_wav(clip, sample_rate), clips, fn_output_signature=dtypes.string
        )
        labels = creation.fill(measures.shape(clips)[:1], "")
        return stack([files, labels], 1)

    return _write(name, "audio", encoded, step, plugin_metadata("audio", description, _WAV))


def _first(data: Any, rank: int, count: Any) -> Tensor:
    shape_assertions.assert_rank(data, rank)
    assertions.assert_non_negative(count)
    first: Tensor = to_tensor(data)[:count]
    return first
