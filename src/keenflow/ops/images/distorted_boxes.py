"""A random crop of a chosen area and aspect ratio that covers enough of some given box."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.errors import invalid
from keenflow.core.op import Effect, Op, not_differentiable
from keenflow.core.shapes import Shape, require_shape
from keenflow.core.tensor import Array
from keenflow.ops import indices, random_ops
from keenflow.ops.flags import as_single
from keenflow.ops.images.arguments import attributes_of
from keenflow.ops.random_streams import Source, reserve_blocks, run_seeded
from keenflow.ops.results import named_results
from keenflow.ops.sampling.keys import SEED, stateless_op

_ATTRS = {
    "aspect_ratio_range": (0.75, as_single(1.33)),
    "area_range": (as_single(0.05), 1.0),
    "max_attempts": 100,
    "use_image_if_no_bounding_boxes": False,
}
_BLOCKS_AT_ONCE = 8


def _words(source: Source) -> Iterator[int]:
    for start in itertools.count(0, _BLOCKS_AT_ONCE):
        yield from source.skip(start).blocks(_BLOCKS_AT_ONCE).ravel().tolist()


def _attempt(words: Iterator[int], height: int, width: int, ratios: Any, areas: Any) -> Any:
    """The top, left, bottom and right of a crop, or None if none has the drawn aspect ratio."""
    ratio = np.float32(next(words) % 2**23 / 2**23) * (ratios[1] - ratios[0]) + ratios[0]
    least, most = areas * np.float32(width) * np.float32(height)
    rows, tallest = round(np.sqrt(least / ratio)), round(np.sqrt(most / ratio))
    if round(tallest * ratio) > width:
        tallest = int((width + 0.5 - 1e-7) / float(ratio))
        tallest -= round(tallest * ratio) > width
    tallest = min(tallest, height)
    rows = min(rows, tallest)
    if rows < tallest:
        rows += next(words) % (tallest - rows + 1)
    # The width is rounded, which may take the area just out of its range.
    rows += rows * round(rows * ratio) < least
    rows -= rows * round(rows * ratio) > most
    rows, columns = int(rows), round(rows * ratio)
    if not (least <= rows * columns <= most and 0 < rows <= height and 0 < columns <= width):
        return None
    top = next(words) % (height - rows) if rows < height else 0
    left = next(words) % (width - columns) if columns < width else 0
    return np.array([top, left, top + rows, left + columns])


def _covers(crop: Array, boxes: Array, fraction: Array) -> bool:
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    sides = np.minimum(boxes[:, 2:], crop[2:]) - np.maximum(boxes[:, :2], crop[:2])
    shares = (np.maximum(sides, 0).prod(1) / areas).astype(np.float32)
    return bool(((areas >= 1) & (shares >= fraction)).any())


def _shapes(size: Any, boxes: Any, covered: Any, **attrs: Any) -> list[Shape]:
    require_shape(size.shape, (3,), "image size")
    require_shape(boxes.shape, (None, None, 4), "bounding boxes")
    indices.require_scalar(covered.shape, "min_object_covered")
    return [(3,), (3,), (1, 1, 4)]


def _sample(source: Source, size: Array, boxes: Array, covered: Array, **attrs: Any) -> list[Array]:
    _shapes(size, boxes, covered)
    height, width, _ = size.tolist()
    ratios, areas = (np.float32(attrs[name]) for name in ("aspect_ratio_range", "area_range"))
    ranges: Any = ratios, areas
    if any(x.shape != (2,) or not (x > 0).all() for x in ranges) or areas.max() > 1:
        raise invalid(
            f"Each range is two positive numbers, and an area at most 1: {ratios}, {areas}"
        )
    if min(height, width, attrs["max_attempts"]) < 1 or not covered >= 0:
        raise invalid("The size and max_attempts must be positive, and min_object_covered >= 0")
    if not ((boxes >= 0) & (boxes <= 1)).all():
        raise invalid("The coordinates of the bounding boxes must be in [0, 1]")
    if not boxes.size and not attrs["use_image_if_no_bounding_boxes"]:
        raise invalid("There are no bounding boxes, and use_image_if_no_bounding_boxes is False")
    whole, scale = np.array([0, 0, height, width]), np.array([height, width] * 2, np.float32)
    objects = (boxes.reshape(-1, 4) * scale).astype(np.int64) if boxes.size else whole[None]
    words = _words(source)
    crops = (_attempt(words, height, width, *ranges) for _ in range(attrs["max_attempts"]))
    crop = next((x for x in crops if x is not None and _covers(x, objects, covered)), whole)
    begin, extent = np.append(crop[:2], 0), np.append(crop[2:] - crop[:2], -1)
    box = crop.astype(np.float32) / scale
    return [begin.astype(size.dtype), extent.astype(size.dtype), box[None, None]]


def _seeded(*inputs: Array, seed: int, seed2: int, stream: Any, **attrs: Any) -> list[Array]:
    kind = (_seeded, inputs[0].dtype, *sorted(attrs.items()))
    source = reserve_blocks(kind, seed, seed2, stream, attrs["max_attempts"])
    return _sample(source, *inputs, **attrs)


_INPUTS = "image_size: T, bounding_boxes: float32, min_object_covered: float32"
_SCHEMA: dict[str, Any] = {
    "outputs": "begin: T, size: T, bboxes: float32",
    "types": {"T": dtypes.SIGNED | {dtypes.uint8}},
    "shape": _shapes,
    "gradient": not_differentiable,
}
_Stateful = Op(
    "SampleDistortedBoundingBoxV2",
    _INPUTS,
    attrs={**_ATTRS, **random_ops.SEED_ATTRS},
    effects=Effect.RANDOM,
    kernel=_seeded,
    **_SCHEMA,
)
_Stateless = stateless_op(
    "StatelessSampleDistortedBoundingBox",
    f"{_INPUTS}, {SEED}",
    attrs=_ATTRS,
    kernel=_sample,
    **_SCHEMA,
)


def sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: Any = 0,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Any:
    """The `begin` and `size` for `tf.slice`, and the same crop as a box. Seed 0 means none."""
    given = aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    run: Any = functools.partial(run_seeded, _Stateful, seed) if seed else _Stateful
    found = run(image_size, bounding_boxes, min_object_covered, **attributes_of(_Stateless, *given))
    return named_results(_Stateful)(*found)


def stateless_sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: Any,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Any:
    """`sample_distorted_bounding_box`, with a crop that depends only on `seed`."""
    given = aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    inputs = image_size, bounding_boxes, min_object_covered, seed
    return named_results(_Stateless)(*_Stateless(*inputs, **attributes_of(_Stateless, *given)))
