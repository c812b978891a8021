"""The code of a reduction, along the vectors' lanes or across them."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

from keenflow.jit.contraction import identity_of
from keenflow.jit.cpu import vectors
from keenflow.jit.cpu.emit import Index, Module
from keenflow.jit.cpu.frame import (
    Code,
    Frame,
    Offsets,
    Setting,
    body_cycles,
    densest,
    interleaved_lanes,
    lanes_for,
    vector_count,
)
from keenflow.jit.cpu.primitives import PRIMITIVES
from keenflow.jit.cpu.vectors import Vector
from keenflow.jit.extents import hint
from keenflow.jit.loops import Axis, Kernel, merge_axes

# Several totals at once hide the latency of combining, if the body is too short to hide it.
_UNROLL = 4
_SHORT_BODY = 12
# A long float sum is made of block sums, so that its rounding error grows slowly.
_BLOCK = 128
_HORIZONTAL_CYCLES = 12

Totals = list[Vector]


def emit_reduction(module: Module, kernel: Kernel, setting: Setting) -> Code:
    return _Reduction(module, kernel, setting).emit()


class _Reduction:
    def __init__(self, module: Module, kernel: Kernel, setting: Setting) -> None:
        assert kernel.reduction is not None
        self.spec = spec = kernel.reduction
        strides = zip(*(access.strides for access in kernel.accesses), strict=True)
        flags = [axis in spec.axes for axis in range(len(kernel.shape))]
        axes = merge_axes(list(map(Axis, kernel.shape, strides, flags)))
        self.first_reduced = next(axis for axis in axes if axis.reduced)
        self.inner = axes.pop(densest(axes))
        self.kept = [axis for axis in axes if not axis.reduced]
        self.reduced = [axis for axis in axes if axis.reduced]
        self.lanes = lanes = interleaved_lanes(module, kernel, self.inner.size)
        per_vector = body_cycles(kernel)
        cycles = vector_count(axes, self.inner, lanes_for(module, kernel, self.inner.size))
        cycles *= per_vector
        if self.inner.reduced:
            cycles += vector_count(self.kept, Axis(_HORIZONTAL_CYCLES, ()), 1)
        long = hint(self.inner.size) >= _UNROLL * lanes * (2 if self.inner.reduced else 1)
        self.unroll = _UNROLL if long and per_vector <= _SHORT_BODY else 1
        self.frame = Frame(module, kernel, setting, cycles)
        self.f = self.frame.f
        dtype = kernel.stores[0][1].dtype
        self.identity = vectors.splat(self.f, identity_of(spec.combiner, dtype), dtype, lanes)
        self.combine = PRIMITIVES[spec.combiner]
        self.blocked = dtype.is_floating and spec.combiner == "add"
        self.piece: Index = 0

    def emit(self) -> Code:
        frame, spec = self.frame, self.spec
        finish = self._along_lanes if self.inner.reduced else self._across_lanes

        def piece(index: Index) -> None:
            self.piece = index
            offsets = [*frame.origin[:-1], index * self.f.size(spec.piece_stride)]
            frame.nest(self.kept, offsets, finish)

        if spec.pieces > 1:
            self.f.repeat(*frame.share(spec.pieces), 1, piece)
        elif self.kept or not self.inner.reduced:
            frame.nest(self.kept, frame.origin, finish, shared=True)
        else:
            self.f.repeat(*frame.share(1), 1, lambda _: finish(frame.origin))
        return frame.finish("reduction")

    def _range(self, axis: Axis) -> tuple[Index, Index]:
        size = self.f.size(axis.size)
        if self.spec.pieces == 1 or axis is not self.first_reduced:
            return 0, size
        grain = self.lanes if axis is self.inner else 1
        return self.frame.cut(size, grain, self.piece, self.spec.pieces)

    def _fold(
        self, start: Index, stop: Index, step: int, width: int, part: Callable[[Index], Totals]
    ) -> Totals:
        """`width` totals of `part(index)` over a range."""

        def over(start: Index, stop: Index, step: int, part: Callable[[Index], Totals]) -> Totals:
            def body(index: Index, *totals: Vector) -> Totals:
                return list(map(self.combine, totals, part(index)))

            return self.f.repeat(start, stop, step, body, [self.identity] * width)

        def blocks(start: Index, stop: Index, levels: int) -> Totals:
            if not levels:
                return over(start, stop, step, part)
            span = step * _BLOCK**levels
            return over(
                start, stop, span, lambda i: blocks(i, self.f.least(i + span, stop), levels - 1)
            )

        most = stop // step if isinstance(stop, int) else math.inf
        return blocks(start, stop, self.blocked * ((most > 2 * _BLOCK) + (most > 2 * _BLOCK**2)))

    def _fold_nest(
        self, axes: Sequence[Axis], offsets: Offsets, width: int, part: Callable[[Offsets], Totals]
    ) -> Totals:
        if not axes:
            return part(offsets)

        def deeper(index: Index) -> Totals:
            return self._fold_nest(axes[1:], self.frame.moved(offsets, axes[0], index), width, part)

        return self._fold(*self._range(axes[0]), 1, width, deeper)

    def _vectors(
        self, offsets: Offsets, index: Index, count: int, mask: Vector | None = None
    ) -> Totals:
        places = [index + n * self.lanes for n in range(count)]
        moved = [self.frame.moved(offsets, self.inner, place) for place in places]
        return [self.frame.compute(at, self.inner, self.lanes, mask)[0] for at in moved]

    def _unrolled_end(self, start: Index, stop: Index) -> Index:
        return stop - (stop - start) % (self.unroll * self.lanes) if self.unroll > 1 else start

    def _along_lanes(self, offsets: Offsets) -> None:
        f, lanes = self.f, self.lanes

        def row(at: Offsets) -> Totals:
            start, stop = self._range(self.inner)
            rest = self.frame.leftover(start, stop, f.size(self.inner.size), lanes)
            middle = self._unrolled_end(start, stop)

            def run(start: Index, stop: Index, count: int) -> Totals:
                if f.compare("slt", start, stop) is False or start is stop:
                    return []
                return self._fold(
                    start, stop, count * lanes, count, lambda i: self._vectors(at, i, count)
                )

            def tail() -> Totals:
                mask = vectors.first_lanes(f, rest, lanes)
                (last,) = self._vectors(at, stop - rest, 1, mask)
                return [vectors.select(mask, last, self.identity)]

            totals = run(start, middle, self.unroll) + run(middle, stop - rest, 1)
            if (ragged := f.compare("ne", rest, 0)) is not False:
                totals += f.branch(ragged, tail, lambda: [self.identity])
            return [reduce(self.combine, totals)]

        (total,) = self._fold_nest(self.reduced, offsets, 1, row)
        while total.lanes > 1:
            half = total.lanes // 2
            halves = (total.shuffle(total, range(n, n + half)) for n in (0, half))
            total = self.combine(*halves)
        self.frame.store([total], offsets, self.inner, None)

    def _across_lanes(self, offsets: Offsets) -> None:
        frame, lanes = self.frame, self.lanes

        def columns(index: Index, mask: Vector | None, count: int = 1) -> None:
            totals = self._fold_nest(
                self.reduced, offsets, count, lambda at: self._vectors(at, index, count, mask)
            )
            for n, total in enumerate(totals):
                at = frame.moved(offsets, self.inner, index + n * lanes)
                frame.store([total], at, self.inner, mask)

        size = self.f.size(self.inner.size)
        divided = self.kept or self.spec.pieces > 1
        start, stop = (0, size) if divided else frame.share(size, lanes)
        middle = self._unrolled_end(start, stop)
        if self.unroll > 1:
            self.f.repeat(
                start, middle, self.unroll * lanes, lambda i: columns(i, None, self.unroll)
            )
        frame.sweep(middle, stop, size, lanes, columns)
