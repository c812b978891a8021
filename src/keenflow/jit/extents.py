"""Symbolic integers, with which one compilation serves every batch size.

An `Extent` is a polynomial in the symbols of a `Scope`, and has a hint: its value in the call
being compiled. A comparison answers by the hints and records a guard, so ordinary shape rules run
on extents. The compiled code then serves each later call whose sizes pass all the guards.
"""

import contextlib
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from keenflow.core.shapes import Size
from keenflow.core.tensor import Array

# Sizes 0 and 1 change what broadcasting means, so they are never symbolic.
SMALLEST = 2
# Every remainder of a short stride, then numbers that fall evenly on those of a power of two.
_STEPS_TRIED = [*range(15), *(n * (n + 1) // 2 for n in range(5, 32))]

# An atom is a symbol's index, or the pair of polynomials of a floor division.
Atom: TypeAlias = Any
Polynomial: TypeAlias = tuple[tuple[tuple[Atom, ...], int], ...]


class Scope:
    """The symbols of one compilation, and the guards that it has come to rely on."""

    def __init__(self) -> None:
        self.hints: list[int] = []
        self.guards: set[tuple[Polynomial, Callable[[int, int], bool], bool]] = set()

    def symbol(self, hint: int) -> "Extent":
        self.hints.append(hint)
        return Extent(self, (((len(self.hints) - 1,), 1),))

    def admits(self, values: Sequence[int]) -> bool:
        """Symbols that the compiler has added keep their hints, unless `values` goes that far."""
        values = [*values, *self.hints[len(values) :]]
        try:
            return all(value >= SMALLEST for value in values) and all(
                relation(evaluate(polynomial, values), 0) is answer
                for polynomial, relation, answer in self.guards
            )
        except ZeroDivisionError:
            return False


def evaluate(polynomial: Polynomial, values: Any) -> Any:
    """The polynomial at `values`, which may be ints or a back end's run-time integers."""
    total = 0
    for atoms, product in polynomial:
        for atom in atoms:
            if isinstance(atom, int):
                product *= values[atom]
            else:
                product *= evaluate(atom[0], values) // evaluate(atom[1], values)
        total += product
    return total


def _terms(size: Size) -> Polynomial:
    if isinstance(size, Extent):
        return size.terms
    return (((), operator.index(size)),) if size else ()


class Extent:
    """An integer that differs from call to call. Arithmetic that cancels it out gives an int."""

    __slots__ = ("scope", "terms")

    def __init__(self, scope: Scope, terms: Polynomial) -> None:
        self.scope = scope
        self.terms = terms

    def _of(self, terms: Iterable[tuple[tuple[Atom, ...], int]]) -> Size:
        factors: dict[tuple[Atom, ...], int] = {}
        for atoms, factor in terms:
            atoms = tuple(sorted(atoms, key=repr))
            factors[atoms] = factors.get(atoms, 0) + factor
        kept = tuple(sorted((term for term in factors.items() if term[1]), key=repr))
        if not any(atoms for atoms, _ in kept):
            return factors.get((), 0)
        return Extent(self.scope, kept)

    def __add__(self, other: Size) -> Size:
        if type(other) is int and not other:
            return self
        return self._of(self.terms + _terms(other))

    def __mul__(self, other: Size) -> Size:
        if type(other) is int and other:
            # The order of the terms depends only on their atoms.
            return Extent(self.scope, tuple((atoms, n * other) for atoms, n in self.terms))
        return self._of((a + b, m * n) for a, m in self.terms for b, n in _terms(other))

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __abs__(self) -> Size:
        return -self if self < 0 else self

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def _divide(self, dividend: Size, divisor: Size) -> Size:
        if divisor == 0:
            raise ZeroDivisionError
        if divisor < 0:
            dividend, divisor = -dividend, -divisor
        top, bottom = _terms(dividend), _terms(divisor)
        if isinstance(divisor, int):
            return self._divide_by_number(top, divisor)
        if len(bottom) == 1:
            quotients = [_divide_term(term, bottom[0]) for term in top]
            if None not in quotients:
                return self._of(filter(None, quotients))
        return self._of([(((top, bottom),), 1)])

    def _divide_by_number(self, top: Polynomial, divisor: int) -> Size:
        """Keeps quotients flat, or each strided layer would nest its input's size once more."""
        whole = [(atoms, n // divisor) for atoms, n in top if not (atoms and n % divisor)]
        rest = [(a, n if a else n % divisor) for a, n in top if n % divisor]
        if not any(atoms for atoms, _ in rest):
            return self._of(whole)
        for term in rest:
            atoms, factor = term
            if factor == 1 and len(atoms) == 1 and (inner := _number_below(atoms[0])):
                # (a // c + b) // d is (a + b * c) // (c * d).
                others = [(a, n * inner) for a, n in rest if (a, n) != term]
                return self._of(whole) + self._of([*atoms[0][0], *others]) // (inner * divisor)
        return self._of([*whole, (((_terms(self._of(rest)), _terms(divisor)),), 1)])

    def __floordiv__(self, other: Size) -> Size:
        return self._divide(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return self._divide(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: Size) -> Size:
        return other - other // self * self

    def _compare(self, relation: Callable[[int, int], bool], other: Any) -> Any:
        if not hasattr(other, "__index__"):
            return NotImplemented
        difference = self - other
        answer = relation(hint(difference), 0)
        if isinstance(difference, Extent):
            self.scope.guards.add((difference.terms, relation, answer))
        return answer

    def __eq__(self, other: object) -> Any:
        return self._compare(operator.eq, other)

    def __lt__(self, other: Size) -> Any:
        return self._compare(operator.lt, other)

    def __le__(self, other: Size) -> Any:
        return self._compare(operator.le, other)

    def __gt__(self, other: Size) -> Any:
        return self._compare(operator.gt, other)

    def __ge__(self, other: Size) -> Any:
        return self._compare(operator.ge, other)

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        """The hint, to which the compiled code is tied from now on."""
        value = hint(self)
        self._compare(operator.eq, value)
        return value

    def __hash__(self) -> int:
        return hash(self.__index__())

    def __repr__(self) -> str:
        return str(hint(self))


def _number_below(atom: Atom) -> int | None:
    """The divisor, if the atom is a division by a number."""
    if isinstance(atom, int) or len(atom[1]) > 1:
        return None
    ((atoms, factor),) = atom[1]
    return None if atoms else int(factor)


def _divide_term(term: Any, divisor: Any) -> tuple[tuple[Atom, ...], int] | None:
    atoms = list(term[0])
    for atom in divisor[0]:
        if atom not in atoms:
            return None
        atoms.remove(atom)
    return None if term[1] % divisor[1] else (tuple(atoms), term[1] // divisor[1])


def hint(size: Size) -> int:
    """The size in the call being compiled. Fit for choices of speed only: it adds no guard."""
    return at(size, size.scope.hints) if isinstance(size, Extent) else int(size)


def may_be_positive(size: Size) -> bool:
    """For a choice in which True is always safe.

    `size > 0` would tie the code to, say, the odd sizes. This adds a guard only if it answers
    False, which it does only if that holds for many other values of the symbols too.
    """
    if isinstance(size, Extent):
        for step in _STEPS_TRIED:
            with contextlib.suppress(ZeroDivisionError):
                if at(size, [value + step for value in size.scope.hints]) > 0:
                    return True
    return bool(size > 0)


def at(size: Size, values: Any) -> Any:
    """The size when the symbols have these values."""
    return evaluate(size.terms, values) if isinstance(size, Extent) else size


def key(size: Size) -> Any:
    """A hashable form that is equal only for sizes that are equal in every call."""
    return size.terms if isinstance(size, Extent) else size


def keys(sizes: Iterable[Size]) -> tuple[Any, ...]:
    return tuple(map(key, sizes))


def same(a: Size, b: Size) -> bool:
    """Whether two sizes are equal in every call. Unlike `==`, it adds no guard."""
    return bool(key(a) == key(b))


def objects(values: Sequence[Any], shape: Sequence[int]) -> Array:
    """An array of ints and extents."""
    return np.fromiter(values, object, len(values)).reshape(shape)


def concrete(elements: Array, dtype: np.dtype[Any], symbols: Sequence[int]) -> Array:
    """Known elements as a plain array, when the symbols have these values."""
    values = [at(value, symbols) for value in elements.flat]
    return np.array(values, dtype).reshape(elements.shape)
