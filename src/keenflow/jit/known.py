"""Works out small integer terms while compiling, so that they can serve as shapes and axes."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from keenflow.core.dtypes import DType
from keenflow.core.shapes import Size
from keenflow.core.tensor import Array
from keenflow.jit.extents import objects
from keenflow.jit.terms import Assemble, Input, Map, Ramp, Reduce, Splat, Term, View

_MOST_ELEMENTS = 64
_DEEPEST = 100


def _truncated(a: Size, b: Size) -> Size:
    if b == 0:
        return 0
    return a // b if (a < 0) == (b < 0) else -(-a // b)


_PRIMITIVES: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _truncated,
    "rem": lambda a, b: a - _truncated(a, b) * b,
    "neg": operator.neg,
    "abs": abs,
    "max": max,
    "min": min,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "select": lambda condition, a, b: a if condition else b,
    "copy": lambda a: a,
    "cast": lambda a: a + 0,
}
_LOGIC: dict[str, Callable[..., Any]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.not_,
    "cast": bool,
}


def integer_rule(primitive: str, dtype: DType) -> Callable[..., Any] | None:
    """A primitive that gives `dtype`, on Python or symbolic integers."""
    logic = _LOGIC.get(primitive) if dtype.is_bool else None
    return logic or _PRIMITIVES.get(primitive)


class KnownIntegers:
    """Follows the terms that depend only on constants and sizes.

    Their elements are worked out when asked for, since comparing symbolic sizes adds guards.
    """

    def __init__(self) -> None:
        self._depths: dict[Term, int] = {}
        self._elements: dict[Term, Array | None] = {}

    def notice(self, term: Term) -> None:
        exact = term.dtype.is_integer or term.dtype.is_bool
        if not exact or not isinstance(term.size, int) or term.size > _MOST_ELEMENTS:
            return
        if not all(isinstance(size, int) for size in term.shape):
            return
        if not isinstance(term, Input | Splat | Ramp | View | Map | Reduce | Assemble):
            return
        if isinstance(term, Input) and term.constant is None:
            return
        if isinstance(term, Map) and integer_rule(term.primitive, term.dtype) is None:
            return
        depth = max((self._depths.get(arg, _DEEPEST) for arg in term.args), default=0)
        if depth < _DEEPEST:
            self._depths[term] = depth + 1

    def elements(self, term: Term) -> Array | None:
        """An object array of ints and symbolic sizes, or None if the elements depend on data."""
        if term not in self._depths:
            return None
        if term not in self._elements:
            result = self._work_out(term)
            if result is not None and term.dtype.is_integer:
                # Native arithmetic would wrap around; Python's does not.
                limits = np.iinfo(term.dtype._numpy)
                if not all(limits.min <= value <= limits.max for value in result.flat):
                    result = None
            self._elements[term] = result
        return self._elements[term]

    def _work_out(self, term: Term) -> Array | None:
        if term.constant is not None:
            return term.constant.astype(object)
        if isinstance(term, Splat):
            return objects([term.value] * term.size, term.shape)
        if isinstance(term, View) and isinstance(term.args[0], Ramp):
            return objects(_positions(term.shape, term.strides, term.offset), term.shape)
        args: list[Any] = [self.elements(arg) for arg in term.args]
        if any(arg is None for arg in args):
            return None
        if isinstance(term, View):
            positions = _positions(term.shape, term.strides, term.offset)
            return objects([args[0].flat[int(position)] for position in positions], term.shape)
        if isinstance(term, Reduce):
            rows = np.moveaxis(args[0], term.axes, range(-len(term.axes), 0))
            combine = _PRIMITIVES[term.combiner]
            totals = [reduce(combine, rows[(*at, ...)].flat) for at in np.ndindex(term.shape)]
            return objects(totals, term.shape)
        if isinstance(term, Assemble):
            flat = [0] * term.size
            for part, (strides, offset) in zip(args, term.places, strict=True):
                positions = _positions(part.shape, strides, offset)
                for position, value in zip(positions, part.flat, strict=True):
                    flat[position] = value
            return objects(flat, term.shape)
        assert isinstance(term, Map)
        rule: Any = integer_rule(term.primitive, term.dtype)
        return objects(list(map(rule, *(arg.flat for arg in args))), term.shape)


def _positions(shape: Sequence[int], strides: Sequence[Size], offset: Size) -> list[Size]:
    return [offset + sum(map(operator.mul, index, strides)) for index in np.ndindex(*shape)]
