"""Shapes as the runtime holds them: plain tuples, with None for what is unknown.

Shape rules also run while a function is compiled for every batch size. A size is then a symbolic
integer that supports arithmetic and comparison, so rules should not pass sizes through NumPy.
"""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, TypeAlias

from keenflow.core.errors import invalid

Size: TypeAlias = Any
Shape: TypeAlias = tuple[Size, ...] | None
# NumPy's limit, and so that of a tensor with elements.
MAX_RANK = 64


def is_known(shape: Shape) -> bool:
    return shape is not None and all(size is not None for size in shape)


# A tensor of up to so many elements may be a shape or a constant, rather than data.
FEW_ELEMENTS = 8


def is_index_list(array: Any) -> bool:
    """Whether an array looks like a size, an axis, or a list of them, and not like data."""
    return bool(
        array.dtype in ("int32", "int64") and array.ndim <= 1 and array.size <= FEW_ELEMENTS
    )


def element_count(shape: Shape) -> Size:
    """The number of elements, or None if that is unknown."""
    return math.prod(shape) if shape is not None and is_known(shape) else None


def show(shape: Sequence[Size] | None) -> str:
    """A shape as error messages print it, such as `[2,?]`."""
    if shape is None:
        return "<unknown>"
    return "[" + ",".join("?" if size is None else str(size) for size in shape) + "]"


def compatible(a: Shape, b: Shape) -> bool:
    """Whether one tensor could have both shapes."""
    if a is None or b is None:
        return True
    return len(a) == len(b) and all(
        m is None or n is None or m == n for m, n in zip(a, b, strict=True)
    )


def merge(a: Shape, b: Shape) -> Shape:
    """All that is known of a tensor that has both shapes."""
    if not compatible(a, b):
        raise invalid(f"Shapes {show(a)} and {show(b)} must be equal")
    if a is None or b is None:
        return b if a is None else a
    return tuple(n if m is None else m for m, n in zip(a, b, strict=True))


def broadcast(a: Shape, b: Shape) -> Shape:
    if a is None or b is None:
        return None
    sizes = []
    for m, n in zip_longest(reversed(a), reversed(b), fillvalue=1):
        if m is None or n is None:
            other = n if m is None else m
            sizes.append(None if other is None or other == 1 else other)
        elif m == n or n == 1:
            sizes.append(m)
        elif m == 1:
            sizes.append(n)
        else:
            raise invalid(f"Incompatible shapes: {show(a)} vs. {show(b)}")
    return tuple(reversed(sizes))


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise invalid(f"Axis {axis} is not in the range [{-rank}, {rank}) for rank {rank}")
    return axis + rank if axis < 0 else axis


def covers(general: Shape, shape: Shape) -> bool:
    """Whether every tensor of `shape` is also one of `general`."""
    if general is None or shape is None:
        return general is None
    return len(general) == len(shape) and all(
        wanted is None or wanted == size for wanted, size in zip(general, shape, strict=True)
    )


def generalize(a: Shape, b: Shape) -> Shape:
    """The most specific shape that covers both."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(m if m == n else None for m, n in zip(a, b, strict=True))


def with_rank(shape: Shape, rank: int, name: str) -> tuple[Size, ...]:
    if shape is not None and len(shape) != rank:
        raise invalid(f"The {name} must have rank {rank}, but has shape {show(shape)}")
    return (None,) * rank if shape is None else shape


def require_shape(actual: Shape, expected: Shape, name: str) -> None:
    if not compatible(actual, expected):
        raise invalid(f"The {name} must have shape {show(expected)}, not {show(actual)}")
