"""The terms of the StableHLO back end: one instruction each."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core.shapes import Size
from keenflow.core.tensor import Array
from keenflow.formats.stablehlo import syntax
from keenflow.jit.extents import Extent, hint, objects
from keenflow.jit.terms import Term, reachable

_MOST_FOLLOWED_ELEMENTS = 64
_DEEPEST = 100


def is_fixed(*size_lists: Sequence[Size]) -> bool:
    return not any(isinstance(size, Extent) for sizes in size_lists for size in sizes)


class Instruction(Term):
    """`template` is its text, with `{0}` for an argument, `{type}` and `{signature}`.

    Small integer terms that depend only on constants and sizes are followed, so that they can
    serve as shapes and axes. That is done on demand, since comparing unknown sizes adds guards.
    """

    template = ""
    _depth = _DEEPEST
    _rule: Callable[..., Any] | None = None
    _sources: Sequence["Instruction"] = ()
    _elements: Array | None = None

    @property
    def type(self) -> str:
        return syntax.tensor_type(self.dtype, self.shape)

    def fma(self, factor: Any, addend: Any) -> Term:
        return self * factor + addend

    def __floordiv__(self, positive: Any) -> Term:
        return self / positive - self.builder.cast(self.builder.rem(self, positive) < 0, self.dtype)

    def __rfloordiv__(self, dividend: int) -> Term:
        return self.builder.literal(dividend, self.dtype) // self  # type: ignore[operator]

    def follows(self, rule: Callable[..., Any] | None, *sources: "Instruction") -> "Instruction":
        """Says that `rule` gives this term's elements from those of `sources`."""
        exact = self.dtype.is_integer or self.dtype.is_bool
        fixed = all(isinstance(size, int) for size in self.shape)
        if rule and exact and fixed and (self.size <= _MOST_FOLLOWED_ELEMENTS or not sources):
            depth = 1 + max((source._depth for source in sources), default=0)
            if depth < self._depth:
                self._depth, self._rule, self._sources = depth, rule, sources
        return self

    def elements(self) -> Array | None:
        """An object array of ints and unknown sizes, or None if the elements depend on data."""
        rule, self._rule = self._rule, None
        if rule is not None:
            known = [source.elements() for source in self._sources]
            if all(array is not None for array in known):
                flat = list(np.asarray(rule(*known), object).flat)
                # The module's arithmetic would wrap around; Python's does not.
                if self.dtype.is_bool or all(
                    self.dtype.min <= hint(value) <= self.dtype.max for value in flat
                ):
                    self._elements = objects(flat, self.shape)
        return self._elements


def write_body(
    parameters: Sequence[Term], effects: Sequence[Term], results: Sequence[Any]
) -> list[str]:
    """The lines of a function: what its effects and results depend on, then the return."""
    names = {term: f"%arg{place}" for place, term in enumerate(parameters)}
    lines: list[str] = []
    terms: list[Any] = reachable([*effects, *results])
    for term in terms:
        if term in names:
            continue
        signature = f"({', '.join(arg.type for arg in term.args)}) -> {term.type}"
        text = term.template.format(
            *(names[arg] for arg in term.args), type=term.type, signature=signature
        )
        if term not in effects:
            names[term] = f"%{len(names) - len(parameters)}"
            text = f"{names[term]} = {text}"
        lines.append(text)
    returned = f" {', '.join(names[x] for x in results)} : {', '.join(x.type for x in results)}"
    return [*lines, f"return{returned if results else ''}"]
