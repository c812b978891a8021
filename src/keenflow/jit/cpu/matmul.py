"""The code of a matrix product, with elementwise work on each row while it is in the cache.

The columns are cut into strips of panels one tile wide, the rows into blocks, and the depth into
slices. A slice of a strip is packed if it has to be, then multiplied by each tile of rows in a
block. With many rows, a strip fills part of the second-level cache, so that `a` is read seldom and
the result is written along its rows. With few, the time goes to fetching `b`, a panel at a time.
"""

import math
from collections.abc import Callable
from typing import Any

from keenflow.core.shapes import Size
from keenflow.jit.cpu import caches, microkernel, runtime, vectors
from keenflow.jit.cpu.emit import Index, Module, Value, ceil_div
from keenflow.jit.cpu.frame import (
    Code,
    Frame,
    Offsets,
    Setting,
    body_cycles,
    interleaved_lanes,
    unit_axis,
)
from keenflow.jit.cpu.llvm import Target
from keenflow.jit.cpu.microkernel import Ahead, Tile
from keenflow.jit.cpu.vectors import LINE, Vector
from keenflow.jit.extents import hint, same
from keenflow.jit.loops import Axis, Kernel, merge_axes

_A, _B = 0, 1
_DEEPEST_SLICE = 256
_ROWS_PER_BLOCK = 256
_WIDE_PANELS = 4
# From here on, each thread has enough rows to repay packing a strip.
_TALL_FROM_ROWS = 24
_VERY_TALL = 256
_LARGE_OPERAND = 1 << 17
_STRIPS_PER_CACHE = 4
# A tile of a transposed `a` is copied if this many panels will read it.
_GATHER_FROM_PANELS = 4
# The rows of `b` that are read side by side while a strip is packed.
_PACKED_TOGETHER = 8
# Rows of `b` this far apart crowd into few sets of the cache.
_PACK_BEYOND_ROW_BYTES = 1024


def emit_matmul(module: Module, kernel: Kernel, setting: Setting) -> Code:
    return _MatMul(module, kernel, setting).emit()


def _evenly(count: int, most: int) -> int:
    """The size of the fewest equal parts of `count` that are no larger than `most`."""
    return int(ceil_div(count, ceil_div(count, most)))


def _tile_width(target: Target, columns: Size, lanes: int) -> int:
    """The vectors across a tile: as many as fit, spread evenly over the panels."""
    return _evenly(ceil_div(max(hint(columns), 1), lanes), target.registers // 8)


class _MatMul:
    def __init__(self, module: Module, kernel: Kernel, setting: Setting) -> None:
        assert kernel.product is not None
        a, b, self.depth = kernel.product
        strides = [
            (*a.strides[:-1], 0),
            (*b.strides[:-2], 0, b.strides[-1]),
            *(access.strides for access in kernel.element_accesses),
        ]
        *outer, self.columns = map(Axis, kernel.shape, zip(*strides, strict=True))
        self.batch = merge_axes(outer)
        shares_b = self.batch and same(self.batch[-1].strides[_B], 0)
        self.rows = self.batch.pop() if shares_b else unit_axis(len(strides))
        self.depths = Axis(self.depth, (a.strides[-1], b.strides[-2], *[0] * (len(strides) - 2)))
        self.batch_size = math.prod(axis.size for axis in self.batch)

        lanes = module.target.vector_bytes // max(4, a.dtype.size)
        width = _tile_width(module.target, self.columns.size, lanes)
        rows = microkernel.tile_rows(module.target, self.rows.size, width)
        self.tile = tile = Tile(a.dtype, rows, width, lanes)
        self.slice_depth = _DEEPEST_SLICE
        if isinstance(self.depth, int):
            self.slice_depth = ceil_div(_evenly(max(self.depth, 1), _DEEPEST_SLICE), lanes) * lanes
        self.sliced = not isinstance(self.depth, int) or self.depth > _DEEPEST_SLICE
        self.block_rows = _ROWS_PER_BLOCK // tile.rows * tile.rows if self.sliced else None
        self.panel_bytes = self.slice_depth * tile.columns * a.dtype.size
        self.divides_rows = not self._threads_divide_panels()
        self.span = self._panels_per_strip()
        self.strip_columns = self.span * tile.columns
        # The width of every strip is a multiple of this.
        self.column_grain = self.columns.size
        if isinstance(self.columns.size, int) and self.columns.size > self.strip_columns:
            self.column_grain = math.gcd(self.columns.size, self.strip_columns)
        epilogue = min(hint(self.columns.size), self.strip_columns)
        self.epilogue_lanes = interleaved_lanes(module, kernel, epilogue)
        self.packs_a = self.span >= _GATHER_FROM_PANELS and not same(self.depths.strides[_A], 1)

        vector_count = self.batch_size * self.rows.size * ceil_div(self.columns.size, lanes)
        self.frame = frame = Frame(
            module, kernel, setting, vector_count * (self.depth + body_cycles(kernel))
        )
        self.f = frame.f
        # A line more than a strip's row, so that the rows of a tile lie in different cache sets.
        self.sums_bytes = self.strip_columns * a.dtype.size + LINE * (self.span > 1)
        spare = self.epilogue_lanes * a.dtype.size
        self.packed = frame.scratch(self.span * self.panel_bytes)
        self.sums = frame.scratch((self.block_rows or tile.rows) * self.sums_bytes + spare)
        gathered = self.slice_depth * microkernel.MOST_ROWS * a.dtype.size
        self.gathered = frame.scratch(gathered * self.packs_a)

    def _threads_divide_panels(self) -> bool:
        """Only where rows do not divide well: threads that write parts of the same rows
        take cache lines from each other, since the processor fetches ahead along a row.
        """

        def longest_share(count: int, grain: int) -> float:
            return min(
                1.0,
                ceil_div(ceil_div(count, grain), runtime.thread_count()) * grain / max(count, 1),
            )

        batch, columns = hint(self.batch_size), hint(self.columns.size)
        rows = hint(self.rows.size)
        by_rows = longest_share(rows, self.tile.rows)
        by_columns = longest_share(columns, self.tile.columns)
        if longest_share(batch, 1) <= 1.1 * by_rows and batch > 1:
            return True
        # With few rows, reading all of a wide `b` on every thread would take most of the time.
        wide = (
            columns >= _WIDE_PANELS * self.tile.columns * runtime.thread_count()
            and rows < columns // 8
        )
        return wide or 1.3 * by_columns < by_rows

    def _panels_per_strip(self) -> int:
        is_large = hint(self.batch_size * self.depth * self.columns.size) >= _LARGE_OPERAND
        # Unlike a hint, the last comparison is a guard: far more rows get code of their own.
        if hint(self.rows.size) < _TALL_FROM_ROWS and (not is_large or self.rows.size < _VERY_TALL):
            return 1
        panels = ceil_div(max(hint(self.columns.size), 1), self.tile.columns)
        if not self.divides_rows:
            panels = ceil_div(panels, ceil_div(runtime.thread_count(), hint(self.batch_size) or 1))
        return _evenly(
            panels, max(1, caches.second_level_bytes() // _STRIPS_PER_CACHE // self.panel_bytes)
        )

    def emit(self) -> Code:
        f, frame = self.f, self.frame
        size, rows = f.size(self.columns.size), f.size(self.rows.size)
        strips = ceil_div(size, self.strip_columns)
        tasks = f.size(self.batch_size) * strips
        if self.divides_rows:
            (first, last), (top, bottom) = (0, tasks), frame.share(rows, self.tile.rows)
        else:
            (first, last), (top, bottom) = frame.share(tasks), (0, rows)

        def task(index: Index) -> None:
            only = isinstance(strips, int) and strips == 1
            left, batch = (0, index) if only else (index % strips, index // strips)
            left *= self.strip_columns
            offsets = frame.at_step(
                frame.moved(frame.origin, self.columns, left), self.batch, batch
            )
            whole = isinstance(size, int) and size % self.strip_columns == 0
            columns = self.strip_columns if whole else f.least(size - left, self.strip_columns)
            if (step := self.block_rows) is None:
                self._block(offsets, columns, top, bottom)
            else:
                f.repeat(
                    top,
                    bottom,
                    step,
                    lambda row: self._block(offsets, columns, row, f.least(row + step, bottom)),
                )

        f.repeat(first, last, 1, task)
        return frame.finish("matmul")

    def _each_panel(self, columns: Index, body: Callable[[Tile, Index, Index], None]) -> None:
        """Calls `body(tile, panel, its columns)` across a strip. The last may be narrower."""
        f, tile, size = self.f, self.tile, self.columns.size
        if not isinstance(size, int):
            f.repeat(
                0,
                ceil_div(columns, tile.columns),
                1,
                lambda n: body(tile, n, f.least(columns - n * tile.columns, tile.columns)),
            )
            return
        whole, rest = columns // tile.columns, size % tile.columns
        f.repeat(0, whole, 1, lambda n: body(tile, n, tile.columns))
        if rest:
            narrow = tile._replace(width=ceil_div(rest, tile.lanes))
            f.branch(f.compare("ne", columns % tile.columns, 0), lambda: body(narrow, whole, rest))

    def _must_pack(self, tile: Tile, columns: Index) -> bool:
        ragged = not isinstance(columns, int) or columns != tile.columns
        if ragged or not same(self.columns.strides[_B], 1):
            return True
        row_bytes = abs(hint(self.depths.strides[_B])) * tile.dtype.size
        if hint(self.rows.size) < _TALL_FROM_ROWS:
            return False
        return self.span > 1 or row_bytes > _PACK_BEYOND_ROW_BYTES

    def _pack(self, offsets: Offsets, columns: Index, depth: Index) -> None:
        f, frame = self.f, self.frame
        strides = (f.size(self.depths.strides[_B]), f.size(self.columns.strides[_B]))

        def across(start: Index, count: Index) -> None:
            def panel(tile: Tile, index: Index, width: Index) -> None:
                if self._must_pack(tile, width):
                    at = frame.moved(offsets, self.columns, index * self.tile.columns)
                    source = frame.address(_B, frame.moved(at, self.depths, start))
                    place = index * self.panel_bytes + start * (tile.columns * tile.dtype.size)
                    target = f.advance(self.packed, place)
                    microkernel.pack(tile, source, target, count, width, strides)

            self._each_panel(columns, panel)

        if self.span == 1 or not same(self.columns.strides[_B], 1):
            across(0, depth)
        else:
            step = _PACKED_TOGETHER
            f.repeat(0, depth, step, lambda k: across(k, f.least(depth - k, step)))

    def _block(self, offsets: Offsets, columns: Index, top: Index, end: Index) -> None:
        f, frame, tile = self.f, self.frame, self.tile
        total_depth = f.size(self.depth)
        even = isinstance(self.rows.size, int) and self.rows.size % tile.rows == 0

        def depth_slice(start: Index) -> None:
            depth = f.least(total_depth - start, self.slice_depth)
            last = f.compare("sle", total_depth, start + self.slice_depth)
            at = frame.moved(offsets, self.depths, start)
            self._pack(at, columns, depth)

            def row_tile(row: Index) -> None:
                rows = tile.rows if even else f.least(end - row, tile.rows)
                here = frame.moved(at, self.rows, row)
                sums = f.advance(self.sums, (row - top) * self.sums_bytes if self.sliced else 0)
                a = frame.address(_A, here)
                a_strides = (f.size(self.rows.strides[_A]), f.size(self.depths.strides[_A]))
                if self.packs_a:
                    microkernel.gather_rows(tile, a, self.gathered, rows, depth, a_strides)
                    a, a_strides = self.gathered, (1, microkernel.MOST_ROWS)

                def panel(fitted: Tile, index: Index, width: Index) -> None:
                    column = index * tile.columns
                    b = f.advance(self.packed, index * self.panel_bytes)
                    b_stride = fitted.columns
                    if not self._must_pack(fitted, width):
                        b = frame.address(_B, frame.moved(at, self.columns, column))
                        b_stride = f.size(self.depths.strides[_B])
                    if self.span == 1:
                        ahead = self._next_slice(at, (row - top) // tile.rows, last, start)
                    else:
                        ahead = self._next_rows(here, index)
                        f.branch(last, lambda: self._fetch_elements(here, column))
                    microkernel.multiply(
                        fitted,
                        (a, b, f.advance(sums, column * tile.dtype.size)),
                        tile.rows if self.packs_a else rows,
                        depth,
                        (*a_strides, b_stride, self.sums_bytes // tile.dtype.size),
                        start,
                        ahead,
                    )

                self._each_panel(columns, panel)
                f.branch(last, lambda: self._epilogue(sums, here, rows, columns))

            f.repeat(top, end, tile.rows, row_tile)

        # At least once: a depth of zero still has to store zeros.
        f.repeat(0, f.most(total_depth, 1), self.slice_depth, depth_slice)

    def _next_slice(self, offsets: Offsets, turn: Index, last: Any, start: Index) -> Ahead | None:
        """The lines of the next slice of `b` that this tile fetches while it computes."""
        f, frame, tile = self.f, self.frame, self.tile
        if hint(self.columns.size) <= tile.columns and not self.sliced:
            return None
        deeper = frame.moved(offsets, self.depths, self.slice_depth)
        onward = frame.moved(
            frame.moved(offsets, self.depths, 0 - start), self.columns, tile.columns
        )
        (b,) = f.branch(
            last, lambda: [frame.address(_B, onward)], lambda: [frame.address(_B, deeper)]
        )
        turn = f.least(turn, ceil_div(tile.columns * tile.dtype.size, LINE) - 1)
        if same(self.columns.strides[_B], 1):
            step = f.size(self.depths.strides[_B]) * tile.dtype.size
            return Ahead(f.advance(b, turn * LINE), step)
        if self.sliced:
            return None
        return Ahead(f.advance(b, turn * f.size(self.depth) * LINE), LINE)

    def _next_rows(self, offsets: Offsets, panel: Index) -> Ahead:
        """The lines of the next tile of `a` that this panel fetches while it computes."""
        f, frame, tile = self.f, self.frame, self.tile
        step = f.size(self.depths.strides[_A]) * tile.dtype.size
        if same(self.depths.strides[_A], 1):
            row = tile.rows + f.least(panel, tile.rows - 1)
        else:
            # The panels take turns, each with every so many steps of depth.
            offsets = frame.moved(offsets, self.depths, panel % microkernel.UNROLL)
            row = 2 * tile.rows - 1
        return Ahead(frame.address(_A, frame.moved(offsets, self.rows, row)), step, is_sparse=True)

    def _fetch_elements(self, offsets: Offsets, column: Index) -> None:
        """Asks for the lines that the epilogue will touch for one tile."""
        frame, tile = self.frame, self.tile
        offsets = frame.moved(offsets, self.columns, column)
        for position in range(_B + 1, len(frame.accesses)):
            access = frame.accesses[position]
            varies = same(self.columns.strides[position], 1) and hint(self.rows.strides[position])
            if access.buffer is None or not varies or frame.is_streamed(access):
                continue
            for row in range(tile.rows):
                start = frame.address(position, frame.moved(offsets, self.rows, row))
                for line in range(0, tile.columns * access.dtype.size, LINE):
                    vectors.prefetch(self.f.advance(start, line))

    def _epilogue(self, sums: Value, offsets: Offsets, rows: Index, columns: Index) -> None:
        frame, lanes, dtype = self.frame, self.epilogue_lanes, self.tile.dtype

        def row(index: Index) -> None:
            start = frame.moved(offsets, self.rows, index)

            def vector(column: Index, mask: Vector | None) -> None:
                place = self.f.advance(sums, index * self.sums_bytes + column * dtype.size)
                product = vectors.load(place, dtype, lanes)
                at = frame.moved(start, self.columns, column)
                values = frame.compute(at, self.columns, lanes, mask, product)
                frame.store(values, at, self.columns, mask)

            frame.sweep(0, columns, self.f.size(self.column_grain), lanes, vector)

        self.f.repeat(0, rows, 1, row)
