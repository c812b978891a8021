"""Works out how many turns a loop takes, and where its counters end."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from keenflow.core.shapes import Size
from keenflow.jit.extents import keys, same
from keenflow.jit.indexing import known
from keenflow.jit.terms import Map, Parameter, RoomCheck, Term


class _Counter(NamedTuple):
    """A number that is `first` in the first turn, and `step` more in each later one."""

    first: Size
    step: Size


class Counting:
    """`initial` and `following` have each parameter's value before the loop and after a turn.

    `turns` is None unless the loop is sure to take just that many.
    """

    def __init__(
        self,
        initial: Mapping[Parameter, Term],
        following: Mapping[Parameter, Term],
        goes: Parameter,
    ) -> None:
        self._initial = initial
        self._following = following
        self.turns: Size | None = None
        if known(initial[goes]):
            self.turns = self._turns(following[goes])

    def _turns(self, condition: Term) -> Size | None:
        """The number of the first turn after which the condition is false."""
        if not isinstance(condition, Map):
            return None
        if condition.primitive in ("and", "copy"):
            parts = [arg for arg in condition.args if not known(arg)]
            counts: list[Size] = list(map(self._turns, parts))
            return None if not counts or any(n is None for n in counts) else min(counts)
        if condition.primitive not in ("less", "less_equal"):
            return None
        low, high = map(self._counter, condition.args)
        if low is None or high is None or not low.step > high.step:
            return None
        gap = high.first - low.first + (condition.primitive == "less_equal")
        closing = low.step - high.step
        turns = 1 + max((gap + closing - 1) // closing, 0)
        limits = np.iinfo(condition.args[0].dtype._numpy)
        ends = [side.first + side.step * n for side in (low, high) for n in (0, turns - 1)]
        return turns if all(limits.min <= end <= limits.max for end in ends) else None

    def _counter(self, term: Term) -> _Counter | None:
        if not term.dtype.is_integer or term.shape:
            return None
        if (number := known(term)) is not None:
            return _Counter(number, 0)
        if isinstance(term, Map) and term.primitive == "select":
            return self._counter(term.args[1]) if self.always_holds(term.args[0]) else None
        base, offset = _offset(term)
        if not isinstance(base, Parameter) or base not in self._initial:
            return None
        first, (previous, step) = known(self._initial[base]), _offset(self._following[base])
        return _Counter(first + offset, step) if first is not None and previous is base else None

    def identity(self, parameter: Parameter) -> Hashable:
        """Equal for the parameters that count alike."""
        counter = self._counter(parameter)
        return parameter if counter is None else (parameter.dtype, keys(counter))

    def _ends(self, term: Term) -> tuple[Size, Size] | None:
        """A counter's values in the first and the last turn, if it never wraps around."""
        counter = self._counter(term)
        if counter is None or self.turns is None:
            return None
        ends = counter.first, counter.first + counter.step * (self.turns - 1)
        limits = np.iinfo(term.dtype._numpy)
        return ends if all(limits.min <= end <= limits.max for end in ends) else None

    def visits_all(self, index: Term, count: Size) -> bool:
        """Whether the index takes each value in `range(count)` once."""
        ends = self._ends(index)
        if ends is None or not same(self.turns, count):
            return False
        return keys(ends) in (keys((0, count - 1)), keys((count - 1, 0)))

    def always_holds(self, condition: Term) -> bool:
        if not isinstance(condition, Map) or isinstance(condition, RoomCheck):
            return False
        if condition.primitive in ("and", "copy"):
            return all(map(self.always_holds, condition.args))
        if condition.primitive not in ("less", "less_equal"):
            return False
        low, high = map(self._ends, condition.args)
        if low is None or high is None:
            return False
        return all(a + (condition.primitive == "less") <= b for a, b in zip(low, high, strict=True))

    def final(self, parameter: Parameter) -> Size | None:
        """The last value of a counter, or of the running maximum of one."""
        value, turns = self._following[parameter], self.turns
        if turns is None or parameter.shape or not parameter.dtype.is_integer:
            return None
        first = known(self._initial[parameter])
        ends: list[Size] = []
        if isinstance(value, Map) and value.primitive == "max" and value.args[0] is parameter:
            value, ends = value.args[1], [first]
        found = self._ends(value)
        if found is None or (ends and first is None):
            return None
        return max(*ends, *found) if ends else found[1]


def _offset(term: Term) -> tuple[Term, Size]:
    """A term and a known number, of which this term is the sum."""
    total = 0
    while isinstance(term, Map) and term.primitive in ("add", "sub"):
        (a, b), adds = term.args, term.primitive == "add"
        if (number := known(b)) is not None:
            term, total = a, total + (number if adds else -number)
        elif adds and (number := known(a)) is not None:
            term, total = b, total + number
        else:
            break
    return term, total
