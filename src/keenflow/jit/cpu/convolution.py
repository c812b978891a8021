"""The code of a convolution: a matrix product whose rows are read straight from the image.

A tile's rows are consecutive pixels of the result. A table has the address that each tap reads for
each of them, which is that of some zeros if the tap misses the image. The columns are cut into
strips one tile wide. Each tile of pixels meets as many strips as stay in the second-level cache.
"""

import math
from collections.abc import Sequence
from typing import Any

from keenflow.jit.cpu import panels, runtime, vectors
from keenflow.jit.cpu.emit import Function, Index, Module, Value, ceil_div
from keenflow.jit.cpu.frame import Code, Frame, Offsets, Setting, body_cycles, lanes_for
from keenflow.jit.cpu.microkernel import Tile
from keenflow.jit.cpu.sliding import below, divided, located, mask_of, result_axes, unravel
from keenflow.jit.cpu.vectors import Vector
from keenflow.jit.extents import hint, may_be_positive, same
from keenflow.jit.loops import Kernel, merge_axes
from keenflow.jit.windows import PANEL_BYTES, margins

_IMAGE, _FILTER, _ZEROS = range(3)
_BLOCK_BYTES = 128 << 10


def emit_convolution(module: Module, kernel: Kernel, setting: Setting) -> Code:
    return _Convolution(module, kernel, setting).emit()


class _Convolution:
    def __init__(self, module: Module, kernel: Kernel, setting: Setting) -> None:
        assert kernel.sweep is not None
        self.windows, self.depth = kernel.sweep.windows, kernel.sweep.depth
        self.image, self.image_shape = kernel.sweep.operands[_IMAGE], kernel.sweep.shapes[_IMAGE]
        self.groups, self.panels, *_, self.reads, _ = kernel.sweep.shapes[_FILTER]
        *axes, self.channels = result_axes(kernel)
        self.counts, self.pixel_axes = kernel.shape[:-1], merge_axes(axes)
        self.pixels, self.columns = math.prod(self.counts), kernel.shape[-1] // self.groups
        reaches = margins(self.image_shape, self.windows)
        self.misses = [any(map(may_be_positive, pair)) for pair in reaches]

        # Taps that lie end to end in the image make one run of the innermost loop.
        pairs = zip(self.windows, self.image.strides[1:], strict=False)
        self.taps = [(axis.taps, axis.dilation * stride) for axis, stride in pairs]
        self.run = self.reads
        if self.groups == 1 and not any(self.misses) and same(self.taps[-1][1], self.run):
            self.run *= self.taps.pop()[0]

        self.tile = panels.tile_for(module.target, self.image.dtype, self.pixels, self.columns)
        dtype, lanes = self.tile.dtype, self.tile.lanes
        self.strips_per_group = ceil_div(self.columns, self.tile.columns)
        self.strips = self.groups * self.strips_per_group
        self.strip_bytes = self.depth * self.tile.columns * dtype.size
        self.block = ceil_div(self.strips, ceil_div(self.strips * self.strip_bytes, _BLOCK_BYTES))
        self.divides_strips = self._threads_divide_strips()
        sharers = 1 if self.divides_strips else runtime.thread_count()
        self.turns = ceil_div(hint(self.pixels), self.tile.rows * sharers)

        self.epilogue_lanes = lanes_for(module, kernel, self.columns)
        vector_count = self.pixels * self.groups * ceil_div(self.columns, lanes)
        cycles = vector_count * (self.depth // 2 + body_cycles(kernel))
        self.frame = Frame(module, kernel, setting, cycles)
        self.f = self.frame.f
        entries = math.prod(count for count, _ in self.taps) if any(self.misses) else 1
        self.table = self.frame.scratch(8 * self.tile.rows * entries)
        self.sums = self.f.stack(self.tile.rows * self.tile.columns * dtype.size)

    def _threads_divide_strips(self) -> bool:
        """Each thread must read either the whole image or the whole filter: let it be the less."""
        threads = runtime.thread_count()
        even = ceil_div(self.strips, threads) * threads <= 1.1 * self.strips
        weights = self.depth * self.groups * self.columns
        return bool(even and weights > 2 * hint(math.prod(self.image_shape)))

    def emit(self) -> Code:
        f, frame, rows = self.f, self.frame, self.tile.rows
        if self.divides_strips:
            (first, last), (top, bottom) = frame.share(self.strips), (0, f.size(self.pixels))
        else:
            (first, last), (top, bottom) = (0, self.strips), frame.share(f.size(self.pixels), rows)

        def block(start: Index) -> None:
            def pixel_tile(pixel: Index) -> None:
                count = f.least(bottom - pixel, rows)
                turn, _ = divided(f, pixel - top, rows)
                self._fill_table(pixel, count)
                stop = f.least(start + self.block, last)
                f.repeat(start, stop, 1, lambda strip: self._strip(strip, pixel, count, turn))

            f.repeat(top, bottom, rows, pixel_tile)

        f.repeat(first, last, self.block, block)
        return frame.finish("convolution")

    def _fill_table(self, pixel: Index, count: Index) -> None:
        """The last of the `count` pixels stands in for the rows that the tile has beyond it."""
        f, rows, size = self.f, self.tile.rows, self.tile.dtype.size
        image, zeros = (self.frame.address(n, self.frame.origin) for n in (_IMAGE, _ZEROS))

        def row(place: Index) -> None:
            batch, *numbers = unravel(f, pixel + f.least(place, count - 1), self.counts)
            pairs = zip(numbers, self.windows, strict=True)
            starts = [number * axis.stride - f.size(axis.before) for number, axis in pairs]
            steps = zip((batch, *starts), self.image.strides, strict=False)
            corner = f.advance(image, sum(n * f.size(stride) for n, stride in steps) * size)
            if not any(self.misses):
                return f.store_word(corner, self.table, place)

            def taps(axis: int, number: Index, address: Value, meets: Any) -> None:
                if axis == len(starts):
                    chosen = f.value("ptr", f"select {meets}, {address}, {zeros}")
                    return f.store_word(chosen, self.table, number * rows + place)
                total, step = self.taps[axis]

                def tap(t: Index) -> None:
                    also = meets
                    if self.misses[axis]:
                        position = starts[axis] + t * self.windows[axis].dilation
                        inside = below(f, position, f.size(self.image_shape[axis + 1]))
                        also = f.value("i1", f"and {meets}, {inside.name}")
                    moved = f.advance(address, t * f.size(step) * size)
                    taps(axis + 1, number * total + t, moved, also)

                if total <= 3:
                    list(map(tap, range(total)))
                else:
                    f.repeat(0, total, 1, tap)
                return None

            return taps(0, 0, corner, f.constant("i1", "true"))

        f.repeat(0, rows, 1, row)

    def _strip(self, strip: Index, pixel: Index, count: Index, turn: Index) -> None:
        f, frame = self.f, self.frame
        group, place = divided(f, strip, self.strips_per_group) if self.groups > 1 else (0, strip)
        column = place * self.tile.columns
        offset = group * (self.panels * self.depth * PANEL_BYTES)
        offset += panels.column_at(f, self.tile, self.depth, column)
        weights = f.advance(frame.address(_FILTER, frame.origin), offset)
        # Each tile of pixels fetches its share of the next block while it computes.
        share = turn * (self.strip_bytes // self.turns)
        ahead = f.advance(weights, share + self.block * self.strip_bytes)

        def strip_of(tile: Tile, columns: int) -> None:
            shift = group * (self.reads * tile.dtype.size)
            steps = [f.size(step) for _, step in self.taps]
            routine = self._routine(tile)
            f.call("void", routine, self.table, weights, self.sums, ahead, shift, *steps)
            self._epilogue(tile, pixel, count, group * self.columns + column, columns)

        panels.for_strip(f, self.tile, self.columns, place, strip_of)

    def _routine(self, tile: Tile) -> str:
        """`void(table, weights, sums, ahead, shift, *steps)`. `shift` is added to each address."""
        size = tile.dtype.size
        f = Function(self.f.module, "void", *["ptr"] * 4, *["i64"] * (1 + len(self.taps)))
        table, weights, sums, ahead, shift, *passed = f.parameters
        gap = ceil_div(tile.columns * size, max(self.turns, 4))

        def run(number: Index, offset: Index, totals: Sequence[Vector]) -> list[Vector]:
            entry = number * tile.rows if any(self.misses) else 0
            offset += shift if self.groups > 1 else 0
            starts = [f.load_word("ptr", table, entry + row) for row in range(tile.rows)]
            starts = [f.advance(start, offset) for start in starts]
            own = f.advance(weights, number * (self.run * PANEL_BYTES))
            later = f.advance(ahead, number * (self.run * gap)), gap
            fetched = later if self.block < self.strips else None
            return panels.multiply(tile, starts, own, self.depth, self.run, totals, fetched)

        def taps(axis: int, number: Index, offset: Index, totals: Sequence[Vector]) -> list[Vector]:
            if any(self.misses):
                count = math.prod(count for count, _ in self.taps)
                return f.repeat(0, count, 1, lambda t, *totals: run(t, 0, totals), totals)
            if axis == len(self.taps):
                return run(number, offset, totals)
            count, step = self.taps[axis][0], passed[axis] * size

            def tap(t: Index, *totals: Vector) -> list[Vector]:
                return taps(axis + 1, number * count + t, offset + t * step, totals)

            return f.repeat(0, count, 1, tap, totals)

        panels.put(taps(0, 0, 0, panels.zeros(f, tile)), sums)
        f.do("ret void")
        return f.module.define(f, "taps")

    def _epilogue(self, tile: Tile, pixel: Index, count: Index, first: Index, columns: int) -> None:
        f, frame, lanes = self.f, self.frame, self.epilogue_lanes

        def row(index: Index) -> None:
            start = frame.moved(
                located(frame, self.pixel_axes, pixel + index), self.channels, first
            )
            self._fetch_ahead(start, columns)
            for column in range(0, columns, lanes):
                mask = mask_of(f, columns - column, lanes)
                place = f.advance(self.sums, (index * tile.columns + column) * tile.dtype.size)
                product = vectors.load(place, tile.dtype, lanes)
                at = frame.moved(start, self.channels, column)
                values = frame.compute(at, self.channels, lanes, mask, product)
                frame.store(values, at, self.channels, mask)

        f.repeat(0, count, 1, row)

    def _fetch_ahead(self, offsets: Offsets, columns: int) -> None:
        """Asks for the lines that this row's epilogue will touch in the next tile of pixels."""
        for axis in self.pixel_axes[-1:]:
            later = self.frame.moved(offsets, axis, self.tile.rows)
            for position, access in enumerate(self.frame.accesses):
                dense = same(self.channels.strides[position], 1)
                if access.buffer and dense and not same(axis.strides[position], 0):
                    address = self.frame.address(position, later)
                    for line in range(0, columns * access.dtype.size, PANEL_BYTES):
                        vectors.prefetch(self.f.advance(address, line))
