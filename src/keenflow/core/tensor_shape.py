"""The public shape class."""

import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from keenflow.core import shapes
from keenflow.core.shapes import Shape

__all__ = ["TensorShape"]


class Dimension(NamedTuple):
    """An entry of `TensorShape.dims`, for programs that still write `shape.dims[0].value`."""

    value: int | None

    def __index__(self) -> int:
        return operator.index(self.value)  # type: ignore[arg-type]

    def __eq__(self, other: object) -> bool:
        return self.value == (other.value if isinstance(other, Dimension) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return f"Dimension({self.value})"


def _size(value: Any) -> int | None:
    if isinstance(value, Dimension):
        return value.value
    if value is None:
        return None
    try:
        size = operator.index(value)
    except TypeError:
        raise TypeError(f"A dimension must be an integer or None, not {value!r}") from None
    if size < 0:
        raise ValueError(f"A dimension must be at least 0, not {size}")
    return size


def as_shape(value: Any) -> Shape:
    """Anything that `TensorShape` takes, as the runtime holds it."""
    if value is None:
        return None
    if isinstance(value, TensorShape):
        return value._dims
    try:
        sizes = iter(value)
    except TypeError:
        return (_size(value),)
    return tuple(map(_size, sizes))


class TensorShape:
    """The sizes of a tensor as far as they are known. None is an unknown size, or rank."""

    __slots__ = ("_dims",)

    def __init__(self, dims: Any) -> None:
        self._dims = as_shape(dims)

    @property
    def rank(self) -> int | None:
        return None if self._dims is None else len(self._dims)

    ndims = rank

    @property
    def dims(self) -> list[Dimension] | None:
        return None if self._dims is None else [Dimension(size) for size in self._dims]

    def _sizes(self, wanted: str) -> tuple[Any, ...]:
        if self._dims is None:
            raise ValueError(f"{wanted} is not defined for a shape of unknown rank")
        return self._dims

    def as_list(self) -> list[Any]:
        return list(self._sizes("as_list()"))

    def __len__(self) -> int:
        return len(self._sizes("The length"))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._sizes("Iteration"))

    def __bool__(self) -> bool:
        """Whether the rank is known. A scalar's shape is true, unlike an empty tuple."""
        return self._dims is not None

    def __getitem__(self, key: Any) -> Any:
        if self._dims is not None:
            return of_sizes(self._dims[key]) if type(key) is slice else self._dims[key]
        if type(key) is not slice:
            return None
        if key.step is not None:
            raise ValueError("A shape of unknown rank cannot be sliced with a step")
        start = key.start or 0
        if key.stop is None or start < 0 or key.stop < 0:
            return self
        return of_sizes((None,) * (key.stop - start))

    def num_elements(self) -> int | None:
        try:
            return math.prod(self._dims)  # type: ignore[arg-type]
        except TypeError:  # The rank or a size is None.
            return None

    def is_fully_defined(self) -> bool:
        return shapes.is_known(self._dims)

    def is_compatible_with(self, other: Any) -> bool:
        """Whether one tensor could have both shapes."""
        return shapes.compatible(self._dims, as_shape(other))

    def is_subtype_of(self, other: Any) -> bool:
        """Whether every tensor of this shape also has the shape `other`."""
        return isinstance(other, TensorShape) and shapes.covers(other._dims, self._dims)

    def merge_with(self, other: Any) -> "TensorShape":
        """All that is known of a tensor that has both shapes."""
        self.assert_is_compatible_with(other)
        return of_sizes(shapes.merge(self._dims, as_shape(other)))

    def most_specific_compatible_shape(self, other: Any) -> "TensorShape":
        """All that is known of a tensor that has one shape or the other."""
        return of_sizes(shapes.generalize(self._dims, as_shape(other)))

    def most_specific_common_supertype(self, others: Iterable[Any]) -> "TensorShape | None":
        common = self
        for other in others:
            if not isinstance(other, TensorShape):
                return None
            common = common.most_specific_compatible_shape(other)
        return common

    def concatenate(self, other: Any) -> "TensorShape":
        more = as_shape(other)
        return of_sizes(None if self._dims is None or more is None else self._dims + more)

    __add__ = concatenate

    def __radd__(self, other: Any) -> "TensorShape":
        return TensorShape(other).concatenate(self)

    def with_rank(self, rank: int | None) -> "TensorShape":
        if rank is None:
            return self
        self.assert_has_rank(rank)
        return self if self else of_sizes((None,) * rank)

    def with_rank_at_least(self, rank: int) -> "TensorShape":
        if self and len(self) < rank:
            raise ValueError(f"Shape {self} must have rank at least {rank}")
        return self

    def with_rank_at_most(self, rank: int) -> "TensorShape":
        if self and len(self) > rank:
            raise ValueError(f"Shape {self} must have rank at most {rank}")
        return self

    def assert_has_rank(self, rank: int) -> None:
        if self.rank not in (None, rank):
            raise ValueError(f"Shape {self} must have rank {rank}")

    def assert_same_rank(self, other: Any) -> None:
        other = TensorShape(other)
        if self and other and self.rank != other.rank:
            raise ValueError(f"Shapes {self} and {other} must have the same rank")

    def assert_is_compatible_with(self, other: Any) -> None:
        if not self.is_compatible_with(other):
            raise ValueError(f"Shapes {self} and {TensorShape(other)} are incompatible")

    def assert_is_fully_defined(self) -> None:
        if not self.is_fully_defined():
            raise ValueError(f"Shape {self} is not fully defined")

    def __eq__(self, other: object) -> bool:
        try:
            return self._dims == as_shape(other)
        except TypeError:
            return NotImplemented

    def __hash__(self) -> int:
        return hash(self._dims)

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorShape, (self._dims,)

    def __repr__(self) -> str:
        return f"TensorShape({None if self._dims is None else list(self._dims)})"

    def __str__(self) -> str:
        return "<unknown>" if self._dims is None else str(self._dims)


def of_sizes(sizes: Shape) -> TensorShape:
    """A `TensorShape` of sizes that need no checking."""
    shape = object.__new__(TensorShape)
    shape._dims = sizes
    return shape
