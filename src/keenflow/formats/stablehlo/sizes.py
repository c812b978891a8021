"""Unknown sizes: the symbols that stand for them, and what the module comes to assume of them.

Shape rules and lowerings compare sizes. Each symbol answers as one large, round number would, and
every answer that the module relies on becomes an assertion in it.
"""

import itertools
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from keenflow.jit.extents import Extent, Polynomial, Scope, evaluate

# Small numbers divide it, and its cube fits an int32.
_TYPICAL = 840
_RELATIONS = {
    operator.eq: ("==", "!="),
    operator.lt: ("<", ">="),
    operator.le: ("<=", ">"),
    operator.gt: (">", "<="),
    operator.ge: (">=", "<"),
}


class Guard(NamedTuple):
    """`relation(polynomial, 0)` was taken to be `answer`."""

    polynomial: Polynomial
    relation: Callable[[Any, Any], Any]
    answer: bool

    @property
    def is_inequation(self) -> bool:
        return self.relation is operator.eq and not self.answer

    @property
    def always_holds(self) -> bool:
        """Whether it follows from sizes not being negative."""
        varying = [(atoms, factor) for atoms, factor in self.polynomial if atoms]
        signs = {1 if factor > 0 else -1 for _, factor in varying}
        if len(signs) > 1 or not all(type(atom) is int for atoms, _ in varying for atom in atoms):
            return False
        sign, bound = signs.pop(), dict(self.polynomial).get((), 0)
        nearest = (self.relation(value, 0) for value in (bound, bound + sign))
        return sign * bound >= 0 and all(answer is self.answer for answer in nearest)

    def solution(self) -> tuple[int, int] | None:
        """The one symbol of a linear polynomial, and the size at which that is zero."""
        factors = dict(self.polynomial)
        constant = factors.pop((), 0)
        (atoms, factor), *others = factors.items()
        if others or len(atoms) > 1 or type(atoms[0]) is not int or constant % factor:
            return None
        return (atoms[0], -constant // factor) if -constant // factor > 0 else None


class _Log(list[Guard]):
    """Takes the place of a scope's set of guards, to keep their order."""

    def add(self, guard: Any) -> None:
        self.append(Guard(*guard))


class Sizes:
    """`known` has the graph's known sizes, none of which an unknown one may equal by chance."""

    def __init__(self, known: Collection[int]) -> None:
        self._typical = next(n for n in itertools.count(_TYPICAL, _TYPICAL) if n not in known)
        self._scope = Scope()
        self._log = _Log()
        self._scope.guards = self._log  # type: ignore[assignment]
        # For each symbol, the place of its input and its axis.
        self.origins: list[tuple[int, int]] = []

    def symbol(self, place: int, axis: int) -> Extent:
        self.origins.append((place, axis))
        return self._scope.symbol(self._typical)

    def take_guards(self) -> list[Guard]:
        """The comparisons since the last call, in order, but those that no size can fail."""
        guards = [guard for guard in self._log if not guard.always_holds]
        self._log.clear()
        return guards

    def is_tie(self, guard: Guard) -> bool:
        """Whether the guard holds only for the number that the symbols answer as."""
        doubled = [2 * size for size in self._scope.hints]
        equates = guard.relation is operator.eq and guard.answer
        return equates and evaluate(guard.polynomial, doubled) != 0

    def forced(self, guards: Sequence[Guard]) -> tuple[tuple[int, int], int] | None:
        """After an op has rejected its shapes: an unknown size's origin, and the size it wanted."""
        found = [x for guard in guards if guard.is_inequation and (x := guard.solution())]
        if not found:
            return None
        # A comparison with 1 mostly asks whether the axis broadcasts.
        symbol, size = max(reversed(found), key=lambda solution: solution[1] > 1)
        return self.origins[symbol], size

    def describe(self, guard: Guard) -> str:
        relation = _RELATIONS[guard.relation][not guard.answer]
        return f"{self._show(guard.polynomial)} {relation} 0"

    def _show(self, polynomial: Polynomial) -> str:
        products = (
            "*".join(
                [*([str(factor)] if factor != 1 or not atoms else []), *map(self._atom, atoms)]
            )
            for atoms, factor in reversed(polynomial)
        )
        return " + ".join(products).replace("+ -", "- ")

    def _atom(self, atom: Any) -> str:
        if isinstance(atom, int):
            return "arg{}.dim{}".format(*self.origins[atom])
        return f"floordiv({self._show(atom[0])}, {self._show(atom[1])})"
