"""One plan on a card, which is called as the CPU's machine code is (`jit/cpu/entry.py`)."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from keenflow.core.tensor import Array
from keenflow.devices.gpu import replaying
from keenflow.devices.gpu.card import Card, CardArray
from keenflow.devices.gpu.sending import GAVE_UP, Sender
from keenflow.jit.cuda.script import FAILED, NEEDS_ROOM, Script, is_in_order
from keenflow.jit.extents import Scope, at, same
from keenflow.jit.flow.room import Attempts
from keenflow.jit.loops import Buffer, Kernel, Plan, nested

Call = Callable[..., Any]

_ANSWERS = {FAILED: None, NEEDS_ROOM: False, GAVE_UP: True}


def call_of(card: Card, script: Script, scope: Scope, may_replay: bool) -> Call:
    """It takes `CardArray`s inside `with card:`, and gives a list of them, or None to decline."""
    plan = script.plan
    if (place := _merely_reshaped(plan)) is not None:
        return _reshaping(place, plan.results[0].shape)
    if not scope.hints:
        call = _Call(card, script, (), may_replay)
        return Attempts(call, plan, scope, ()) if plan.has_loops else call
    by_room: dict[int, _Call] = {}

    def with_room(symbols: Array, *arguments: CardArray) -> Any:
        room = symbols.item()
        if room not in by_room:
            by_room[room] = _Call(card, script, (room,), False)
        return by_room[room](*arguments)

    return Attempts(with_room, plan, scope, ())


class _Call:
    def __init__(
        self, card: Card, script: Script, symbols: Sequence[int], may_replay: bool
    ) -> None:
        plan = script.plan
        self._card, self._has_checks = card, script.status is not None
        self._sender = Sender(card, script, symbols)
        self._arena_bytes = at(plan.arena_bytes, symbols)
        self._results = [
            (at(x.bytes, symbols), tuple([at(size, symbols) for size in x.shape]), x.dtype._numpy)
            for x in plan.results
        ]
        self._replay = None
        if may_replay and replaying.is_replayable(self._sender):
            targets = [x.buffer for kernel in _every_kernel(plan) for _, x in kernel.stores]
            stored = {buffer.outermost for buffer in targets if buffer}
            written = {place for place, x in enumerate(plan.arguments) if x in stored}
            self._replay = replaying.Replay(card, self._sender, self._arena_bytes, written)

    def __call__(self, *arguments: CardArray) -> Any:
        card = self._card
        results = [CardArray(card, card.allocate(n), shape, x) for n, shape, x in self._results]
        status = None if self._replay is None else self._replay(arguments, results)
        if status is None:
            arena = card.allocate(self._arena_bytes) if self._arena_bytes else None
            bases = [0 if arena is None else arena.ptr]
            bases += [x.address for x in (*arguments, *results)]
            status = self._sender.send(bases)
            if self._has_checks and not status:
                status = self._sender.status(bases)
        return _ANSWERS[status] if status else results


def _every_kernel(plan: Plan) -> list[Kernel]:
    return [x for k in nested(plan.kernels) for x in (k.band.kernels if k.band else [k])]


def replaced_whole(plan: Plan) -> set[Buffer | None]:
    """The buffers that the plan fills, and of which it reads nothing."""
    filled: set[Buffer | None] = set()
    read: set[Buffer | None] = set()
    for kernel in _every_kernel(plan):
        stores = [access for _, access in kernel.stores]
        read.update(x.buffer.outermost for x in kernel.accesses if x.buffer and x not in stores)
        read.update(kernel.control.shared if kernel.control else ())
        read.update(x.buffer.within.number for x in kernel.accesses if x.buffer and x.buffer.within)
        read.add(kernel.verdict)
    for kernel in plan.kernels:
        if not (kernel.indexed or kernel.reduction):
            size = math.prod(kernel.shape)
            targets = [x.buffer for _, x in kernel.stores if x.buffer]
            filled.update(x for x in targets if same(math.prod(x.shape), size))
    return filled - read


def _merely_reshaped(plan: Plan) -> int | None:
    """The place of the argument whose elements are the plan's one result, in their order."""
    if len(plan.kernels) != 1 or len(plan.results) != 1:
        return None
    (kernel,), (result,) = plan.kernels, plan.results
    if [step.primitive for step in kernel.body] != ["load", "copy"] or len(kernel.accesses) != 2:
        return None
    source, target = kernel.accesses
    is_plain = not kernel.reduction and all(is_in_order(kernel.shape, x) for x in kernel.accesses)
    if not is_plain or source.buffer not in plan.arguments or target.buffer is not result:
        return None
    assert source.buffer is not None
    is_whole = source.buffer.bytes == result.bytes == math.prod(kernel.shape) * result.dtype.size
    return plan.arguments.index(source.buffer) if is_whole else None


def _reshaping(place: int, shape: tuple[int, ...]) -> Call:
    def call(*arguments: CardArray) -> list[CardArray]:
        x = arguments[place]
        x.is_shared = True
        return [CardArray(x.card, x.memory, shape, x.dtype)]

    return call
