"""The code of windows in which channels do not mix: depthwise convolutions and pools.

The vectors run along the channels. A line of the result first works out which taps meet the image
on the outer axes. Along the line, a few windows at a time have their taps unrolled, so that they
share loads. Where that cannot be, a single window loops over the taps that meet the image.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from keenflow.core import dtypes
from keenflow.jit.contraction import identity_of
from keenflow.jit.cpu import vectors
from keenflow.jit.cpu.emit import Index, Module, ceil_div
from keenflow.jit.cpu.frame import Code, Frame, Offsets, Setting, body_cycles, lanes_for
from keenflow.jit.cpu.primitives import PRIMITIVES
from keenflow.jit.cpu.sliding import result_axes, unravel
from keenflow.jit.cpu.vectors import Vector, select
from keenflow.jit.loops import Kernel

_IMAGE, _OTHER = range(2)
_MOST_UNROLLED_TAPS = 7
_WINDOWS_AT_ONCE = 4
# Beyond this, windows at the ends of a line are not unrolled, as each would be code of its own.
_MOST_UNROLLED_AT_ENDS = 16

State = list[Vector]


class _Taps(NamedTuple):
    """The taps of a window that meet the image: the first, its element's index, and how many."""

    first: Index
    element: Index
    count: Index


class _Place(NamedTuple):
    """A tap's number in its window, and the offsets of what it reads in the two operands."""

    number: Index
    image: Index
    other: Index


def emit_stencil(module: Module, kernel: Kernel, setting: Setting) -> Code:
    return _Stencil(module, kernel, setting).emit()


class _Stencil:
    def __init__(self, module: Module, kernel: Kernel, setting: Setting) -> None:
        assert kernel.sweep is not None
        self.rule, self.windows, self.operands, shapes, depth = kernel.sweep
        self.sizes, self.dtype = shapes[_IMAGE][1:-1], self.operands[_IMAGE].dtype
        *self.outer, self.line, self.channels = result_axes(kernel)
        self.lanes = min(
            lanes_for(module, kernel, self.channels.size),
            module.target.vector_bytes // self.dtype.size,
        )
        vector_count = math.prod(kernel.shape[:-1]) * ceil_div(self.channels.size, self.lanes)
        self.frame = Frame(module, kernel, setting, vector_count * (depth + body_cycles(kernel)))
        self.f = self.frame.f

    def emit(self) -> Code:
        counts = [axis.size for axis in self.outer]
        lines = self.frame.share(self.f.size(math.prod(counts)))
        self.f.repeat(*lines, 1, lambda number: self._line(unravel(self.f, number, counts)))
        return self.frame.finish("stencil")

    # The rules

    def _start(self, is_cut: Callable[[], Any]) -> State:
        combiner: Any = "max" if self.rule in ("max", "max_or_zero", "winner") else "add"
        start = vectors.splat(self.f, identity_of(combiner, self.dtype), self.dtype, self.lanes)
        if self.rule == "winner":
            return [vectors.splat(self.f, -1, dtypes.int32, self.lanes), start]
        if self.rule == "max_or_zero":
            return self.f.branch(is_cut(), lambda: [start.like(0)], lambda: [start])
        return [start]

    def _step(self, state: State, place: _Place, channel: Index, mask: Vector | None) -> State:
        def load(position: int, offset: Index) -> Vector:
            offsets = [offset + channel] * len(self.operands)
            address = self.frame.address(position, offsets)
            return vectors.load(address, self.operands[position].dtype, self.lanes, 1, mask)

        x, total = load(_IMAGE, place.image), state[0]
        if self.rule == "weigh":
            return [x.fma(load(_OTHER, place.other), total)]
        if self.rule == "route":
            last = math.prod(axis.taps for axis in self.windows) - 1
            return [total + select(load(_OTHER, place.other).equal(last - place.number), x, 0)]
        if self.rule == "winner":
            best = state[1]
            wins = (~(x <= best) & best.equal(best)) | (total < 0)
            return [select(wins, total.like(place.number), total), select(wins, x, best)]
        return [total + x if self.rule == "add" else PRIMITIVES["max"](total, x)]

    # Taps

    def _meeting(self, axis: int, number: Index) -> _Taps:
        f, window, size = self.f, self.windows[axis], self.f.size(self.sizes[axis])
        start = number * window.stride - f.size(window.before)
        if window.spread > 1:
            element = f.most(ceil_div(start, window.spread), 0)
            stop = f.least((start + window.taps - 1) // window.spread + 1, size)
            return _Taps(element * window.spread - start, element, stop - element)
        first = ceil_div(f.most(0 - start, 0), window.dilation)
        stop = f.least(ceil_div(size - start, window.dilation), window.taps)
        return _Taps(first, start + first * window.dilation, stop - first)

    def _moved(self, place: _Place, axis: int, tap: Index, element: Index) -> _Place:
        f, other = self.f, place.other
        if self.rule == "weigh":
            other += tap * f.size(self.operands[_OTHER].strides[axis])
        elif self.rule == "route":
            other += element * f.size(self.operands[_OTHER].strides[axis + 1])
        image = place.image + element * f.size(self.operands[_IMAGE].strides[axis + 1])
        return _Place(place.number * self.windows[axis].taps + tap, image, other)

    def _over(
        self,
        taps: Sequence[_Taps],
        place: _Place,
        state: State,
        body: Callable[[_Place, State], State],
        axis: int = 0,
    ) -> State:
        """Loops over the taps of the first axes."""
        if axis == len(taps):
            return body(place, state)
        (first, element, count), window = taps[axis], self.windows[axis]

        def tap(n: Index, *state: Vector) -> State:
            moved = self._moved(
                place, axis, first + n * window.spread, element + n * window.dilation
            )
            return self._over(taps, moved, list(state), body, axis + 1)

        return self.f.repeat(0, count, 1, tap, state)

    # Windows

    def _line(self, numbers: Sequence[Index]) -> None:
        f, window = self.f, self.windows[-1]
        offsets = self.frame.origin
        for axis, number in zip(self.outer, numbers, strict=True):
            offsets = self.frame.moved(offsets, axis, number)
        image, other = (numbers[0] * f.size(self.operands[n].strides[0]) for n in (_IMAGE, -1))
        place = _Place(0, image, other if self.rule == "route" else 0)
        taps = [self._meeting(axis, number) for axis, number in enumerate(numbers[1:])]
        single = functools.partial(self._single, offsets, place, taps)
        several = functools.partial(self._several, offsets, place, taps)
        count, size, before = map(f.size, (window.count, self.sizes[-1], window.before))
        if window.taps > _MOST_UNROLLED_TAPS or window.spread > 1:
            f.repeat(0, count, 1, single)
            return
        # No tap of the windows from `low` up to `high` misses the image.
        step, span = _WINDOWS_AT_ONCE, (window.taps - 1) * window.dilation + 1
        low = f.least(f.most(ceil_div(before, window.stride), 0), count)
        high = f.most(f.least((size + before - span) // window.stride + 1, count), low)
        if isinstance(low, int) and isinstance(high, int) and isinstance(count, int):
            start, stop = ceil_div(low, step) * step, high // step * step
            ends = [n for n in range(0, count, step) if not start <= n < stop]
            if len(ends) * step <= _MOST_UNROLLED_AT_ENDS:
                for n in (n for n in ends if n < start):
                    several(n, min(step, count - n))
                f.repeat(start, stop, step, lambda n: several(n, step))
                for n in (n for n in ends if n >= start):
                    several(n, min(step, count - n))
                return
        high -= (high - low) % step
        f.repeat(0, low, 1, single)
        f.repeat(low, high, step, lambda n: several(n, step))
        f.repeat(high, count, 1, single)

    def _is_cut(self, taps: Sequence[_Taps], number: Index) -> Any:
        every = [*taps, self._meeting(len(taps), number)]
        missing = sum(a.taps - found.count for a, found in zip(self.windows, every, strict=True))
        return self.f.compare("ne", missing, 0)

    def _single(self, offsets: Offsets, place: _Place, taps: list[_Taps], number: Index) -> None:
        every = [*taps, self._meeting(len(taps), number)]
        start = self._start(lambda: self._is_cut(taps, number))

        def vector(channel: Index, mask: Vector | None) -> None:
            state = self._over(every, place, start, lambda at, s: self._step(s, at, channel, mask))
            self._finish(offsets, number, channel, mask, state[0])

        self.frame.sweep(0, self.channels.size, self.channels.size, self.lanes, vector)

    def _several(
        self, offsets: Offsets, place: _Place, taps: list[_Taps], first: Index, count: int
    ) -> None:
        """If `first` is known only at run time, no tap may miss the image along the line."""
        f, window, size = self.f, self.windows[-1], self.f.size(self.sizes[-1])
        corner = first * window.stride - f.size(window.before)
        starts = [
            self._start(functools.partial(self._is_cut, taps, first + n)) for n in range(count)
        ]
        width = len(starts[0])

        def vector(channel: Index, mask: Vector | None) -> None:
            def unrolled(at: _Place, state: State) -> State:
                base = self._moved(at, len(taps), 0, corner)
                base = base._replace(image=base.image + channel, other=base.other + channel)
                for tap in range(window.taps):
                    for n in range(count):
                        element = n * window.stride + tap * window.dilation
                        known = isinstance(corner, int) and isinstance(size, int)
                        if known and not 0 <= corner + element < size:
                            continue
                        step = self._moved(_Place(0, 0, 0), len(taps), tap, element)
                        here = _Place(*(a + b for a, b in zip(base, step, strict=True)))
                        own = slice(n * width, (n + 1) * width)
                        state[own] = self._step(state[own], here, 0, mask)
                return state

            state = self._over(taps, place, [v for start in starts for v in start], unrolled)
            for n in range(count):
                self._finish(offsets, first + n, channel, mask, state[n * width])

        self.frame.sweep(0, self.channels.size, self.channels.size, self.lanes, vector)

    def _finish(
        self, offsets: Offsets, number: Index, channel: Index, mask: Vector | None, total: Vector
    ) -> None:
        frame = self.frame
        at = frame.moved(frame.moved(offsets, self.line, number), self.channels, channel)
        values = frame.compute(at, self.channels, self.lanes, mask, total)
        frame.store(values, at, self.channels, mask)
