"""The code of a matrix product, with elementwise work on each tile while it is in the cache.

The columns are cut into panels one tile wide, the rows into blocks, and the depth into slices.
A slice of a panel is packed if it has to be, then multiplied by each tile of rows in a block.
"""

import math
from typing import Any

from keenflow.core.shapes import Size
from keenflow.jit.cpu import microkernel, runtime, vectors
from keenflow.jit.cpu.emit import Index, Module, Value, ceil_div
from keenflow.jit.cpu.frame import Code, Frame, Offsets, Setting, body_cycles, lanes_for, unit_axis
from keenflow.jit.cpu.llvm import Target
from keenflow.jit.cpu.microkernel import Tile
from keenflow.jit.cpu.vectors import Vector
from keenflow.jit.extents import hint, same
from keenflow.jit.loops import Axis, Kernel, merge_axes

_A, _B = 0, 1
_LINE = 64
_DEEPEST_SLICE = 256
_ROWS_PER_BLOCK = 256
_WIDE_PANELS = 4
# Packing costs about as much as multiplying by two rows. It pays where the rows of `b` lie so
# far apart that they crowd into few sets of the cache.
_PACK_BEYOND_ROW_BYTES = 1024
_PACK_FROM_ROWS = 48


def emit_matmul(module: Module, kernel: Kernel, setting: Setting) -> Code:
    return _MatMul(module, kernel, setting).emit()


def _tile_width(target: Target, columns: Size, lanes: int) -> int:
    """The vectors across a tile: as many as fit, spread evenly over the panels."""
    needed = ceil_div(max(hint(columns), 1), lanes)
    return int(ceil_div(needed, ceil_div(needed, target.registers // 8)))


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

        lanes = module.target.vector_bytes // max(4, a.dtype.size)
        width = _tile_width(module.target, self.columns.size, lanes)
        self.tile = Tile(
            a.dtype, microkernel.tile_rows(module.target, self.rows.size, width), width, lanes
        )
        self.epilogue_lanes = lanes_for(module, kernel, self.columns.size)
        self.slices = max(1, ceil_div(hint(self.depth), _DEEPEST_SLICE))
        self.panels = ceil_div(self.columns.size, self.tile.columns)
        self.batch_size = math.prod(axis.size for axis in self.batch)
        vector_count = self.batch_size * self.rows.size * ceil_div(self.columns.size, lanes)
        cycles = vector_count * (self.depth + body_cycles(kernel))
        self.frame = Frame(module, kernel, setting, cycles)
        self.f = self.frame.f

        self.slice_depth = _DEEPEST_SLICE
        if isinstance(self.depth, int):
            self.slice_depth = ceil_div(ceil_div(self.depth, self.slices), lanes) * lanes
        self.sliced = not isinstance(self.depth, int) or self.slices > 1
        self.block_rows = _ROWS_PER_BLOCK // self.tile.rows * self.tile.rows
        row_bytes = self.tile.columns * a.dtype.size
        self.packed = self.f.stack(self.slice_depth * row_bytes)
        self.sums = self.f.stack((self.block_rows if self.sliced else self.tile.rows) * row_bytes)

    def emit(self) -> Code:
        f, frame = self.f, self.frame
        panels, rows = f.size(self.panels), f.size(self.rows.size)
        tasks = f.size(self.batch_size) * panels
        if self._threads_divide_panels():
            (first, last), (top, bottom) = frame.share(tasks), (0, rows)
        else:
            (first, last), (top, bottom) = (0, tasks), frame.share(rows, self.tile.rows)

        def task(index: Index) -> None:
            offsets, panel, batch = frame.origin, index % panels, index // panels
            for axis in reversed(self.batch):
                offsets = frame.moved(offsets, axis, batch % f.size(axis.size))
                batch //= f.size(axis.size)
            self._panel(offsets, panel, top, bottom)

        f.repeat(first, last, 1, task)
        return frame.finish("matmul")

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

    def _panel(self, offsets: Offsets, panel: Index, top: Index, bottom: Index) -> None:
        f, tile = self.f, self.tile
        offsets = self.frame.moved(offsets, self.columns, panel * tile.columns)
        size = f.size(self.columns.size)

        def blocks(columns: Index) -> None:
            width = ceil_div(columns, tile.lanes) if isinstance(columns, int) else tile.width
            fitted = tile._replace(width=width)

            def block(start: Index) -> None:
                self._block(
                    fitted, offsets, columns, start, f.least(start + self.block_rows, bottom)
                )

            f.repeat(top, bottom, self.block_rows, block)

        if not isinstance(size, int):
            blocks(f.least(size - panel * tile.columns, tile.columns))
        elif size % tile.columns == 0 or size < tile.columns:
            blocks(min(size, tile.columns))
        else:
            whole = f.compare("slt", panel, size // tile.columns)
            f.branch(whole, lambda: blocks(tile.columns), lambda: blocks(size % tile.columns))

    def _must_pack(self, tile: Tile, columns: Index) -> bool:
        ragged = not isinstance(columns, int) or columns != tile.columns
        if ragged or not same(self.columns.strides[_B], 1):
            return True
        sparse = abs(hint(self.depths.strides[_B])) * tile.dtype.size > _PACK_BEYOND_ROW_BYTES
        return sparse and hint(self.rows.size) >= _PACK_FROM_ROWS

    def _block(self, tile: Tile, offsets: Offsets, columns: Index, top: Index, end: Index) -> None:
        f, frame = self.f, self.frame
        total_depth = f.size(self.depth)
        a_strides = (f.size(self.rows.strides[_A]), f.size(self.depths.strides[_A]))
        b_strides = (f.size(self.depths.strides[_B]), f.size(self.columns.strides[_B]))
        row_bytes = tile.columns * tile.dtype.size
        even = isinstance(self.rows.size, int) and self.rows.size % tile.rows == 0

        def depth_slice(start: Index) -> None:
            depth = f.least(total_depth - start, self.slice_depth)
            at = frame.moved(offsets, self.depths, start)
            b, b_stride = frame.address(_B, at), b_strides[0]
            if self._must_pack(tile, columns):
                microkernel.pack(tile, b, self.packed, depth, columns, b_strides)
                b, b_stride = self.packed, tile.columns

            def row_tile(row: Index) -> None:
                rows = tile.rows if even else f.least(end - row, tile.rows)
                here = frame.moved(at, self.rows, row)
                sums = f.advance(self.sums, (row - top) * row_bytes if self.sliced else 0)
                pointers = (frame.address(_A, here), b, sums)
                last = f.compare("sle", total_depth, start + self.slice_depth)
                ahead = self._ahead(at, (row - top) // tile.rows, last, start)
                microkernel.multiply(tile, pointers, rows, depth, a_strides, b_stride, start, ahead)
                f.branch(last, lambda: self._epilogue(tile, sums, here, rows, columns))

            f.repeat(top, end, tile.rows, row_tile)

        # At least once: a depth of zero still has to store zeros.
        f.repeat(0, f.most(total_depth, 1), self.slice_depth, depth_slice)

    def _ahead(
        self, offsets: Offsets, turn: Index, last: Any, start: Index
    ) -> tuple[Value, Index] | None:
        """The lines of the next slice of `b` that this tile fetches while it computes."""
        f, frame, tile = self.f, self.frame, self.tile
        if same(self.panels, 1) and not self.sliced:
            return None
        deeper = frame.moved(offsets, self.depths, self.slice_depth)
        onward = frame.moved(
            frame.moved(offsets, self.depths, 0 - start), self.columns, tile.columns
        )
        (b,) = f.branch(
            last, lambda: [frame.address(_B, onward)], lambda: [frame.address(_B, deeper)]
        )
        if same(self.columns.strides[_B], 1):
            return f.advance(b, turn * _LINE), f.size(self.depths.strides[_B]) * tile.dtype.size
        if self.sliced:
            return None
        return f.advance(b, turn * f.size(self.depth) * _LINE), _LINE

    def _epilogue(
        self, tile: Tile, sums: Value, offsets: Offsets, rows: Index, columns: Index
    ) -> None:
        frame, lanes = self.frame, self.epilogue_lanes

        def row(index: Index) -> None:
            start = frame.moved(offsets, self.rows, index)

            def vector(column: Index, mask: Vector | None) -> None:
                place = self.f.advance(sums, (index * tile.columns + column) * tile.dtype.size)
                product = vectors.load(place, tile.dtype, lanes)
                at = frame.moved(start, self.columns, column)
                values = frame.compute(at, self.columns, lanes, mask, product)
                frame.store(values, at, self.columns, mask)

            frame.sweep(0, columns, columns, lanes, vector)

        self.f.repeat(0, rows, 1, row)
