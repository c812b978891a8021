"""What the ops on sparse tensors share: checks, order, and the plumbing of gradients."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import shapes
from keenflow.core.errors import InvalidArgumentError, invalid
from keenflow.core.op import Forward, Gradient
from keenflow.core.shapes import Shape, Size, show
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import measures, ranges
from keenflow.ops.gathering import unsorted_segment_sum
from keenflow.ops.movement import reshape

PARTS = "{0}indices: int64, {0}values: T, {0}shape: int64"
# Up to this many places, one call that does everything is quicker than several vectorised ones.
_FEW = 2048


def measure(places: Any, values: Any, sizes: Any) -> tuple[Size, Size]:
    """The number of entries and the rank, from the three parts as arrays or as operands."""
    if type(places) is np.ndarray and places.ndim == 2:
        count, rank = places.shape
        if values.shape == (count,) and sizes.shape == (rank,):
            return count, rank
    try:
        count, rank = shapes.merge(places.shape, (None, None)) or ()
        (count,) = shapes.merge(values.shape, (count,)) or ()
        (rank,) = shapes.merge(sizes.shape, (rank,)) or ()
    except InvalidArgumentError:
        raise invalid(
            "A sparse tensor needs indices [count,rank], values [count] and a shape [rank], not "
            f"{show(places.shape)}, {show(values.shape)} and {show(sizes.shape)}"
        ) from None
    return count, rank


def part_shapes(rank: Size, count: Size = None) -> list[Shape]:
    return [(count, rank), (count,), (rank,)]


def check(places: Array, values: Array, sizes: Array) -> None:
    """The parts must fit each other, and every index must lie within the dense shape."""
    measure(places, values, sizes)
    check_bounds(places, sizes)


def check_bounds(places: Array, sizes: Array) -> None:
    if min(sizes.tolist(), default=0) < 0:
        raise invalid(f"The dense shape {show(sizes.tolist())} has a negative size")
    for column, size in zip(places.T, sizes.tolist(), strict=True):
        if len(column) and (column[column.argmin()] < 0 or column[column.argmax()] >= size):
            row = ((places < 0) | (places >= sizes)).any(1).argmax()
            raise invalid(
                f"indices[{row}] = {show(places[row].tolist())} is out of bounds for the shape "
                f"{show(sizes.tolist())}"
            )


def check_order(places: Array, order: Array) -> None:
    """`order` holds the `keys` of the places."""
    if np.count_nonzero(wrong := order[1:] <= order[:-1]):
        row = wrong.argmax() + 1
        fault = "is repeated" if order[row] == order[row - 1] else "is out of order"
        raise invalid(
            f"indices[{row}] = {show(places[row].tolist())} {fault}. tf.sparse.reorder sorts them."
        )


def offsets(places: Array, sizes: Sequence[int]) -> Array:
    """The position of each place in a dense array of `sizes`, laid out by rows."""
    result = np.zeros(len(places), np.int64)
    for column, size in zip(places.T, sizes, strict=True):
        result *= size
        result += column
    return result


def are_all(places: Array, sizes: tuple[int, ...]) -> bool:
    """Whether a few places are all those of the shape, in order, as in most feature columns."""
    is_full = 0 < len(places) == math.prod(sizes) <= _FEW and min(sizes, default=0) > 0
    return is_full and places.tobytes() == _all_places(sizes, places.dtype)


@functools.lru_cache(32)
def _all_places(sizes: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    return np.argwhere(np.ones(sizes, bool)).astype(dtype).tobytes()


def checked_offsets(places: Array, sizes: Array) -> Array:
    """`offsets`, of places that must lie within the dense shape."""
    if 0 < len(places) <= _FEW:
        try:
            return np.asarray(np.ravel_multi_index(places.T, sizes.tolist()))
        except ValueError:
            pass  # A place is out of bounds, or NumPy could not have such a shape.
    check_bounds(places, sizes)
    return offsets(places, sizes.tolist())


def keys(places: Array) -> Array:
    """One integer for each place, which sorts as the places do. The dense shape may be vast."""
    spans = [int(column.max(initial=0)) + 1 for column in places.T]
    if places.min(initial=0) >= 0 and math.prod(spans) < 2**63:
        return offsets(places, spans)
    return np.unique(places, axis=0, return_inverse=True)[1].ravel()


def distinct(places: Array) -> tuple[Array, Array]:
    """The places in order, without repeats, and which of those each given one is."""
    _, first, numbers = np.unique(keys(places), return_index=True, return_inverse=True)
    return places.take(first, 0), numbers


def gradient_of(rule: Callable[..., Any], *positions: int, output: int | None = None) -> Gradient:
    """`rule(forward, upstream)` gives the gradients of the inputs `positions`, from `output`'s."""

    def gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> list[Tensor | None]:
        given = upstream if output is None else upstream[output]
        results: list[Tensor | None] = [None] * len(needs)
        if given is not None:
            for position, result in zip(positions, rule(forward, given), strict=True):
                results[position] = result
        return results

    return gradient


def moved_back(move: Callable[[Tensor], Tensor], values: Tensor, upstream: Tensor) -> Tensor:
    """The gradient of an op that only moves `values`. Moving their numbers shows where each went.

    `move` gives a negative number for a result that is none of them.
    """
    count, sizes = measures.size(values), measures.shape(values)
    sources = move(reshape(ranges.range(count), sizes))
    return reshape(unsorted_segment_sum(upstream, sources, count), sizes)
