"""Replays a plan as one CUDA graph.

A graph has its addresses built in. So its arena and its results have memory that stays, and so has
each argument that keeps coming at new addresses, such as a batch. Those are copied in and out.
"""

from collections.abc import Collection, Sequence

from keenflow.devices.gpu.card import Card, CardArray, Memory, Work
from keenflow.devices.gpu.sending import Sender

_FEWEST_LAUNCHES, _MOST_LAUNCHES = 3, 50_000
# A card copies about this much in the time that the host takes for a launch.
_BYTES_PER_LAUNCH = 4 << 20
# One that moves less often, as a variable does after a checkpoint, has the graph recorded anew.
_CALLS_BETWEEN_MOVES = 64


def is_replayable(sender: Sender) -> bool:
    return sender.launches is not None and _FEWEST_LAUNCHES <= sender.launches <= _MOST_LAUNCHES


class Replay:
    """`written` has the places of the arguments that the plan changes."""

    def __init__(
        self, card: Card, sender: Sender, arena_bytes: int, written: Collection[int]
    ) -> None:
        self._card, self._sender, self._written = card, sender, written
        self._arena_bytes = arena_bytes
        self._calls = 0
        self._addresses: list[int] = []
        self._last_moves: dict[int, int] = {}
        self._moving: set[int] = set()
        self._graph: Work | None = None
        self._kept: list[Memory] = []
        self._bases: list[int] = []

    def __call__(self, arguments: Sequence[CardArray], results: Sequence[CardArray]) -> int | None:
        """The script's status, or None if this call is better sent launch by launch."""
        self._follow(arguments)
        if self._graph is None and not self._record(arguments, results):
            return None
        assert self._graph is not None
        card, bases = self._card, self._bases
        for place in self._moving:
            card.copy(bases[1 + place], arguments[place].address, arguments[place].nbytes, card)
        self._graph()
        if status := self._sender.status(bases):
            return status
        changed = [(place, arguments[place]) for place in self._moving if place in self._written]
        for place, array in (*changed, *enumerate(results, len(arguments))):
            card.copy(array.address, bases[1 + place], array.nbytes, card)
        return 0

    def _follow(self, arguments: Sequence[CardArray]) -> None:
        self._calls += 1
        addresses = [x.address for x in arguments]
        for place in self._moving:
            addresses[place] = self._addresses[place]
        if addresses != self._addresses:
            for place, (old, new) in enumerate(zip(self._addresses, addresses, strict=False)):
                if old != new:
                    last = self._last_moves.get(place)
                    if last is not None and self._calls - last < _CALLS_BETWEEN_MOVES:
                        self._moving.add(place)
                    self._last_moves[place] = self._calls
            self._addresses, self._graph = addresses, None

    def _record(self, arguments: Sequence[CardArray], results: Sequence[CardArray]) -> bool:
        """The first calls show what moves, and let cuBLAS set itself up outside a recording."""
        copied = {place: arguments[place] for place in self._moving}
        copied.update(enumerate(results, len(arguments)))
        size = sum(array.nbytes for array in copied.values())
        if self._calls < 3 or size > _BYTES_PER_LAUNCH * (self._sender.launches or 0):
            return False
        self._kept = []  # First, so that its memory can serve again.
        self._kept = [self._card.allocate(self._arena_bytes)]
        bases = self._bases = [self._kept[0].ptr, *self._addresses, *[0] * len(results)]
        for place, array in copied.items():
            self._kept.append(self._card.allocate(array.nbytes))
            bases[1 + place] = self._kept[-1].ptr
        self._graph = self._card.record(lambda: self._sender.send(bases))
        return True
