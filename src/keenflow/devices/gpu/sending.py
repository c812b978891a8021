"""Sends a script's steps to a card, for any addresses of its arena, arguments and results."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from keenflow.core import precision
from keenflow.core.contexts import running
from keenflow.devices.gpu.card import Card
from keenflow.jit.cuda.script import Choice, Loop, Multiply, Script, Step
from keenflow.jit.cuda.writer import Address, Launch
from keenflow.jit.extents import at
from keenflow.jit.loops import Buffer

# What `Sender.send` gives besides a script's status: a hurried loop has taken too long.
GAVE_UP = -1
_SECONDS_IN_A_HURRY = 1.0

Bases = Sequence[int]
Send = Callable[[Bases], None]


class _StoppedError(Exception):
    """Its argument is the status."""


class Sender:
    """`launches` counts what one run sends. It is None if the host must look at data on the way."""

    def __init__(self, card: Card, script: Script, symbols: Sequence[int]) -> None:
        self._card, self._symbols, self._status = card, symbols, script.status
        plan = script.plan
        self._places = {x: n for n, x in enumerate([*plan.arguments, *plan.results], 1)}
        self.launches = self._count(script.steps)
        self._steps = self._bound(script.steps)

    def send(self, bases: Bases) -> int:
        """`bases` has the arena's address, then the others'. It gives 0 unless the run stopped."""
        try:
            for step in self._steps:
                step(bases)
        except _StoppedError as stop:
            return int(stop.args[0])
        return 0

    def status(self, bases: Bases) -> int:
        """If the script has checks, this waits for the card."""
        return 0 if self._status is None else self._read(self._status, bases)

    def _count(self, steps: Sequence[Step]) -> int | None:
        total = 0
        for step in steps:
            if isinstance(step, Launch | Multiply):
                total += 1
                continue
            if isinstance(step, Choice) or step.turns is None:
                return None
            inner = self._count(step.steps)
            if inner is None:
                return None
            total += inner * at(step.turns, self._symbols)
        return total

    def _located(self, address: Address) -> tuple[int, int]:
        """Which base it is found from, and how far on."""
        place = self._places.get(address.buffer, 0)
        return place, at(address.offset + (0 if place else address.buffer.offset), self._symbols)

    def _read(self, buffer: Buffer, bases: Bases, offset: int = 0) -> int:
        if buffer.within is not None:
            base, number, stride, count = buffer.within
            row = max(0, min(self._read(number, bases), at(count, self._symbols) - 1))
            return self._read(base, bases, offset + row * at(stride, self._symbols))
        place, start = self._located(Address(buffer, offset * buffer.dtype.size))
        found = np.empty((), buffer.dtype._numpy)
        self._card.download(bases[place] + start, found)
        return int(found)

    def _selector(self, buffer: Buffer, bases: Bases) -> int:
        """After a check has failed, nothing has computed it."""
        if status := self.status(bases):
            raise _StoppedError(status)
        return self._read(buffer, bases)

    def _bound(self, steps: Sequence[Step]) -> list[Send]:
        binders: dict[type, Callable[..., Send]] = {
            Launch: self._launch,
            Multiply: self._multiply,
            Loop: self._loop,
            Choice: self._choice,
        }
        return [binders[type(step)](step) for step in steps]

    def _launch(self, launch: Launch) -> Send:
        numbers = [0 if type(x) is Address else at(x, self._symbols) for x in launch.words]
        patches = [(n, *self._located(x)) for n, x in enumerate(launch.words) if type(x) is Address]
        array, kernel = np.array(numbers, np.int64), self._card.kernels[launch.name]
        fire = self._card.launcher(kernel, launch.blocks, launch.shared_bytes, array)
        words = array.data

        def send(bases: Bases) -> None:
            for word, place, offset in patches:
                words[word] = bases[place] + offset
            fire()

        return send

    def _multiply(self, step: Multiply) -> Send:
        located = list(map(self._located, (*step.gemm.operands, step.target)))
        card, tf32 = self._card, precision.settings.tf32

        def send(bases: Bases) -> None:
            a, b, target = (bases[place] + offset for place, offset in located)
            card.multiply(step.gemm, a, b, target, tf32)

        return send

    def _loop(self, loop: Loop) -> Send:
        steps = self._bound(loop.steps)

        def turn(bases: Bases) -> None:
            for step in steps:
                step(bases)
            if (cancellation := running().cancellation) is not None:
                cancellation.check()

        def counted(bases: Bases) -> None:
            for _ in range(at(loop.turns, self._symbols)):
                turn(bases)

        def tested(bases: Bases) -> None:
            deadline = time.monotonic() + _SECONDS_IN_A_HURRY
            while self._selector(loop.selector, bases):
                turn(bases)
                if loop.hurried and time.monotonic() > deadline:
                    raise _StoppedError(GAVE_UP)

        return tested if loop.turns is None else counted

    def _choice(self, choice: Choice) -> Send:
        blocks = list(map(self._bound, choice.blocks))

        def send(bases: Bases) -> None:
            index = self._selector(choice.selector, bases)
            for step in blocks[index if 0 <= index < len(blocks) else -1]:
                step(bases)

        return send
