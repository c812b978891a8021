"""The base of the descriptions that a signature is made of."""

from collections.abc import Hashable
from typing import Any

from keenflow.core import nest

__all__ = ["TypeSpec"]


class TypeSpec:
    """Describes tensors, or composites of one class."""

    __slots__ = ()

    @property
    def value_type(self) -> type:
        raise NotImplementedError


class CompositeSpec(TypeSpec, nest.Composite):
    """Its `_components` are specs, and `_rebuilt` makes a value of tensors that fit them.

    So it can stand for a value among a function's arguments. `_static` is what the value's is.
    """

    __slots__ = ()

    def _fields(self) -> Hashable:
        return self._static(), tuple(self._components())

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        other = spec_or_value
        kind = other.value_type if isinstance(other, TypeSpec) else type(other)
        if not (issubclass(kind, self.value_type) and other._fits(self._static())):
            return False
        mine, theirs = self._components(), other._components()
        return len(mine) == len(theirs) and all(map(_is_compatible, mine, theirs))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._fields() == other._fields()

    def __hash__(self) -> int:
        return hash(self._fields())


def _is_compatible(spec: Any, other: Any) -> bool:
    return other is spec if spec is None or other is None else spec.is_compatible_with(other)
