"""Room for lists whose length only a run will tell.

The room is one more symbol. A call that outgrows it has changed nothing, and is run with more.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core.shapes import Size
from keenflow.core.tensor import Array
from keenflow.jit.extents import Extent, Scope, at
from keenflow.jit.loops import Plan

_FIRST_ROOM = 32
_GROWTH = 4
# A call that needs more runs on the kernels, which take memory only as they fill it.
_MOST_BYTES = 1 << 30
_MOST_ROOM = 1 << 27
# How many calls keep a larger room, or stay on the kernels after one was given up.
_CALLS_REMEMBERED = 32


class Room:
    """Makes the symbol when it is first needed."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.symbol: Extent | None = None

    def size(self) -> Size:
        if self.symbol is None:
            self.symbol = self._scope.symbol(_FIRST_ROOM)
        return self.symbol

    def is_in(self, size: Size) -> bool:
        if self.symbol is None or not isinstance(size, Extent):
            return False
        return any(len(self._scope.hints) - 1 in atoms for atoms, _ in size.terms)

    def larger(self, a: Size, b: Size) -> Size:
        """A size that is no less than either, however much room there is."""
        if not (self.is_in(a - b)):
            return b if b > a else a
        signs = {factor > 0 for _, factor in (a - b).terms}
        return a + b if len(signs) > 1 else a if signs.pop() else b


class Attempts:
    """A native call that may ask for more room or be given up, for one binding's symbols."""

    def __init__(
        self, native: Callable[..., Any], plan: Plan, scope: Scope, symbols: Sequence[int]
    ) -> None:
        self._native = native
        self._scope = scope
        self._bytes = plan.arena_bytes + sum(buffer.bytes for buffer in plan.results)
        self._symbols = list(symbols)
        self._has_room = len(scope.hints) > len(symbols)
        self._refusals = 0
        self._set_room(_FIRST_ROOM)

    def _set_room(self, room: int) -> None:
        values = self._symbols + [room] * self._has_room
        self._state = room, (np.array(values, np.int64),) if values else ()
        self._calls_left = _CALLS_REMEMBERED

    def __call__(self, *arrays: Array) -> Any:
        if self._refusals > 0:
            self._refusals -= 1
            return None
        room, sizes = self._state
        results = self._native(*sizes, *arrays)
        while results is False and self._admits(room := room * _GROWTH):
            self._set_room(room)
            results = self._native(np.array([*self._symbols, room], np.int64), *arrays)
        if isinstance(results, bool):
            self._set_room(_FIRST_ROOM)
            self._refusals = _CALLS_REMEMBERED
            return None
        if room > _FIRST_ROOM:
            # One long run must not make all later ones pay for its room.
            self._calls_left -= 1
            if self._calls_left <= 0:
                self._set_room(room // _GROWTH)
        return results

    def _admits(self, room: int) -> bool:
        values = [*self._symbols, room]
        fits = room <= _MOST_ROOM and at(self._bytes, values) <= _MOST_BYTES
        return fits and self._scope.admits(values)
