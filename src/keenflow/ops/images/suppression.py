"""Non-maximum suppression: the best boxes, without those that overlap a better one too much."""

from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.op import Op, not_differentiable
from keenflow.core.shapes import Shape, require_shape, with_rank
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import indices

_SCORES = frozenset({dtypes.float16, dtypes.float32})
_NO_THRESHOLD = float("-inf")

# Takes one box's index and those of others, and gives how much each of them overlaps it.
_Overlap = Callable[[int, Array], Array]


def _intersection_over_union(boxes: Array) -> _Overlap:
    corners = boxes.T.astype(np.float32, "C")
    low, high = np.minimum(corners[:2], corners[2:]), np.maximum(corners[:2], corners[2:])
    areas = (high - low).prod(0)

    def overlap(best: int, others: Array) -> Array:
        end = np.minimum(high.take(others, 1), high[:, best, None])
        height, width = np.maximum(end - np.maximum(low.take(others, 1), low[:, best, None]), 0)
        shared = height * width
        return np.where(shared > 0, shared / (areas[others] + areas[best] - shared), 0)

    return overlap


def _select(
    overlap: _Overlap, scores: Array, most: Any, limit: Any, least: Any, sigma: Any = 0
) -> tuple[Array, Array]:
    """The chosen boxes and their scores. With `sigma`, an overlap lowers a score instead."""
    if most < 0 or sigma < 0:
        raise invalid(f"max_output_size, {most}, and soft_nms_sigma, {sigma}, cannot be negative")
    candidates = np.flatnonzero(scores > least)
    if sigma == 0 and len(candidates) > 8 * int(most) > 0:
        # No box affects a better one, so if the best few are enough, the rest need no look.
        bar = np.partition(scores[candidates], -4 * int(most))[-4 * int(most)]
        found = _greedy(overlap, scores, np.flatnonzero(scores >= bar), most, limit, least, sigma)
        if len(found[0]) == most:
            return found
    return _greedy(overlap, scores, candidates, most, limit, least, sigma)


def _greedy(
    overlap: _Overlap, scores: Array, left: Array, most: Any, limit: Any, least: Any, sigma: Any
) -> tuple[Array, Array]:
    chosen: list[int] = []
    current, kept = scores[left], []
    while left.size and len(chosen) < most:
        place = current.argmax()
        chosen.append(left[place])
        kept.append(current[place])
        overlaps = overlap(left[place], left)
        if sigma > 0:
            current = (current * np.exp(-0.5 / sigma * overlaps * overlaps)).astype(scores.dtype)
        stays = current > least if sigma > 0 else ~(overlaps > limit)
        stays[place] = False
        left, current = left[stays], current[stays]
    return np.array(chosen, np.int32), np.array(kept, scores.dtype)


def _check(table: Any, columns: Any, scores: Any, *scalars: Any) -> None:
    require_shape(table.shape, (None, columns), "boxes")
    require_shape(scores.shape, with_rank(table.shape, 2, "boxes")[:1], "scores")
    for scalar in scalars:
        indices.require_scalar(scalar.shape, "Each size and threshold")


def _version(number: int, more: str, outputs: str = "") -> Op:
    """Versions 4 and 5 can pad their results, and give the number that are valid."""
    lists = 2 if number == 5 else 1

    def kernel(
        boxes: Array, scores: Array, most: Array, limit: Array, *rest: Array, **attrs: Any
    ) -> Any:
        _check(boxes, 4, scores, most, limit, *rest)
        if not 0 <= limit <= 1:
            raise invalid(f"iou_threshold must be in [0, 1], not {limit}")
        overlap = _intersection_over_union(boxes)
        found = _select(overlap, scores, most, limit, *(rest or [_NO_THRESHOLD]))
        if not outputs:
            return found[0]
        count = len(found[0])
        missing = int(most) - count if attrs["pad_to_max_output_size"] else 0
        indices.check_room([missing], 8)
        return [*(np.pad(x, (0, missing)) for x in found[:lists]), np.int32(count)]

    def shape(boxes: Any, scores: Any, most: Any, *rest: Any, **attrs: Any) -> Any:
        _check(boxes, 4, scores, most, *rest)
        size = indices.single(most, "max_output_size") if any(attrs.values()) else None
        return [*[indices.as_shape([size])] * lists, ()] if outputs else (None,)

    threshold = "T" if number == 5 else "T_threshold"
    thresholds = ", ".join(f"{name}: {threshold}" for name in f"iou_threshold {more}".split())
    return Op(
        f"NonMaxSuppressionV{number}",
        f"boxes: T, scores: T, max_output_size: int32, {thresholds}",
        f"selected_indices: int32{outputs}",
        types={"T": _SCORES, threshold: _SCORES},
        attrs={"pad_to_max_output_size": False} if outputs else None,
        kernel=kernel,
        shape=shape,
        gradient=None if number == 5 else not_differentiable,
    )


_version(2, "")
_Hard = _version(3, "score_threshold")
_version(4, "score_threshold", ", valid_outputs: int32")
_Soft = _version(5, "score_threshold soft_nms_sigma", ", selected_scores: T, valid_outputs: int32")


def _overlaps_shape(overlaps: Any, scores: Any, *scalars: Any) -> Shape:
    _check(overlaps, with_rank(overlaps.shape, 2, "overlaps")[0], scores, *scalars)
    return (None,)


def _by_overlaps(overlaps: Array, scores: Array, *scalars: Array) -> Array:
    _overlaps_shape(overlaps, scores, *scalars)
    return _select(lambda best, others: overlaps[others, best], scores, *scalars)[0]


_ByOverlaps = Op(
    "NonMaxSuppressionWithOverlaps",
    "overlaps: float32, scores: float32, max_output_size: int32, overlap_threshold: float32, "
    "score_threshold: float32",
    "selected_indices: int32",
    kernel=_by_overlaps,
    shape=_overlaps_shape,
    gradient=not_differentiable,
)


def non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = _NO_THRESHOLD,
    name: str | None = None,
) -> Tensor:
    """The indices of the boxes that are kept, best first. A box is two opposite corners."""
    limit = to_tensor(iou_threshold, hint=dtypes.float32)
    return _Hard(boxes, scores, max_output_size, limit, score_threshold)


def non_max_suppression_with_scores(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = _NO_THRESHOLD,
    soft_nms_sigma: Any = 0.0,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The indices and scores of the boxes that are kept. A positive sigma makes it Soft-NMS."""
    found = _Soft(boxes, scores, max_output_size, iou_threshold, score_threshold, soft_nms_sigma)
    return found[0], found[1]


def non_max_suppression_overlaps(
    overlaps: Any,
    scores: Any,
    max_output_size: Any,
    overlap_threshold: Any = 0.5,
    score_threshold: Any = _NO_THRESHOLD,
    name: str | None = None,
) -> Tensor:
    """`non_max_suppression`, given how much each pair of boxes overlaps."""
    return _ByOverlaps(overlaps, scores, max_output_size, overlap_threshold, score_threshold)
