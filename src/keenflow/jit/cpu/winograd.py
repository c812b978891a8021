"""The code of a 3×3 convolution by Winograd's F(2×2, 3×3): 16 products in place of 36.

The result is cut into squares of 2×2 pixels, each of which reads 4×4 pixels of the image. For a
block of squares, sums and differences of those give 16 matrices. Each is multiplied by its own
matrix of the transformed filter, and sums and differences of the products are the result.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from keenflow.jit.cpu import panels, runtime, vectors
from keenflow.jit.cpu.emit import Function, Index, Module, ceil_div
from keenflow.jit.cpu.frame import Code, Frame, Setting, body_cycles, lanes_for
from keenflow.jit.cpu.microkernel import Tile
from keenflow.jit.cpu.sliding import below, divided, result_axes, unravel
from keenflow.jit.cpu.vectors import Vector
from keenflow.jit.extents import hint
from keenflow.jit.loops import Kernel
from keenflow.jit.windows import PANEL_BYTES

_IMAGE, _FILTER, _ZEROS = range(3)
_PRODUCTS = 16
# A filter up to this size stays in the second-level cache from one tile of squares to the next.
_CACHED_FILTER_BYTES = 288 << 10
_BLOCK_BYTES = 512 << 10

Line = Sequence[Vector]


def _before(d: Line) -> Line:
    return d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]


def _after(m: Line) -> Line:
    return m[0] + m[1] + m[2], m[1] - m[2] - m[3]


def _both_ways(transform: Callable[[Line], Line], at: Callable[[int], Vector]) -> list[Vector]:
    """Transforms the rows of a 4×4 matrix, then its columns. Both are in row-major order."""
    rows = [transform([at(4 * row + column) for column in range(4)]) for row in range(4)]
    columns = [transform(column) for column in zip(*rows, strict=True)]
    return [element for row in zip(*columns, strict=True) for element in row]


def emit_winograd(module: Module, kernel: Kernel, setting: Setting) -> Code:
    return _Winograd(module, kernel, setting).emit()


class _Winograd:
    def __init__(self, module: Module, kernel: Kernel, setting: Setting) -> None:
        assert kernel.sweep is not None
        self.windows = kernel.sweep.windows
        self.image, self.image_shape = kernel.sweep.operands[_IMAGE], kernel.sweep.shapes[_IMAGE]
        *self.axes, self.channels = result_axes(kernel)
        self.reads, self.columns = self.image_shape[-1], kernel.shape[-1]
        self.grid = (kernel.shape[0], *(ceil_div(count, 2) for count in kernel.shape[1:3]))
        self.squares = math.prod(self.grid)
        self.tile = tile = panels.tile_for(
            module.target, self.image.dtype, self.squares, self.columns
        )
        self.strips, size = ceil_div(self.columns, tile.columns), tile.dtype.size

        # The transformed image is [tiles of squares, products, squares of a tile, channels]. An odd
        # number of cache lines between squares keeps them out of each other's sets.
        self.row_bytes = (ceil_div(self.reads * size, PANEL_BYTES) | 1) * PANEL_BYTES
        self.tile_bytes = _PRODUCTS * tile.rows * self.row_bytes
        self.strip_bytes = _PRODUCTS * self.reads * tile.columns * size
        self.is_cached = self.strips * self.strip_bytes <= _CACHED_FILTER_BYTES
        threads, tiles = runtime.thread_count(), ceil_div(hint(self.squares), tile.rows)
        most = 1 if self.is_cached else max(_BLOCK_BYTES // self.tile_bytes, 1)
        # With few squares, threads that divided them would each fetch all of a large filter.
        self.divides_strips = tiles <= 2 * most and self.strips >= 4 * threads
        own = max(tiles if self.divides_strips else ceil_div(tiles, threads), 1)
        self.block = ceil_div(own, ceil_div(own, most))

        self.epilogue_lanes = lanes_for(module, kernel, self.columns)
        vector_count = self.squares * ceil_div(self.columns, tile.lanes)
        cycles = vector_count * (_PRODUCTS * self.reads // 2 + 4 * body_cycles(kernel))
        self.frame = Frame(module, kernel, setting, cycles)
        self.f = self.frame.f
        self.transformed = self.frame.scratch(self.block * self.tile_bytes)
        self.sums = self.frame.scratch(_PRODUCTS * tile.rows * tile.columns * size)

    def emit(self) -> Code:
        f, frame, rows, squares = self.f, self.frame, self.tile.rows, self.f.size(self.squares)
        if self.divides_strips:
            (first, last), (top, bottom) = frame.share(self.strips), (0, squares)
        else:
            (first, last), (top, bottom) = (0, self.strips), frame.share(squares, rows)

        def block(start: Index) -> None:
            tiles = f.least(ceil_div(bottom - start, rows), self.block)
            # The last square stands in for the rows that a tile has beyond it.
            f.repeat(
                0, tiles * rows, 1, lambda n: self._transform(f.least(start + n, bottom - 1), n)
            )

            def strip(number: Index) -> None:
                def strip_of(tile: Tile, columns: int) -> None:
                    def turn(n: Index) -> None:
                        square = start + n * rows
                        self._multiply(tile, number, n)
                        count = f.least(bottom - square, rows)
                        f.repeat(
                            0,
                            count,
                            1,
                            lambda row: self._finish(tile, number, columns, square, row),
                        )

                    f.repeat(0, tiles, 1, turn)

                panels.for_strip(f, self.tile, self.columns, number, strip_of)

            f.repeat(first, last, 1, strip)

        f.repeat(top, bottom, self.block * rows, block)
        return frame.finish("winograd")

    def _transform(self, square: Index, place: Index) -> None:
        f, tile, size = self.f, self.tile, self.tile.dtype.size
        image, zeros = (self.frame.address(n, self.frame.origin) for n in (_IMAGE, _ZEROS))
        batch, *numbers = unravel(f, square, self.grid)
        strides = [f.size(stride) * size for stride in self.image.strides]
        lines = []
        for axis, number in enumerate(numbers, 1):
            start, end = 2 * number - f.size(self.windows[axis - 1].before), self.image_shape[axis]
            places = [start + n for n in range(4)]
            lines.append([(n * strides[axis], below(f, n, f.size(end))) for n in places])
        image, sources = f.advance(image, batch * strides[0]), []
        for (down, in_height), (across, in_width) in itertools.product(*lines):
            inside = f.value("i1", f"and {in_height}, {in_width.name}")
            sources.append(
                f.value("ptr", f"select {inside}, {f.advance(image, down + across)}, {zeros}")
            )
        turn, row = divided(f, place, tile.rows)
        target = f.advance(self.transformed, turn * self.tile_bytes + row * self.row_bytes)

        def vector(channel: Index, mask: Vector | None) -> None:
            def at(n: int) -> Vector:
                return vectors.load(
                    f.advance(sources[n], channel * size), tile.dtype, tile.lanes, 1, mask
                )

            first = f.advance(target, channel * size)
            for n, value in enumerate(_both_ways(_before, at)):
                vectors.store(value, f.advance(first, n * tile.rows * self.row_bytes))

        self.frame.sweep(0, self.reads, self.reads, tile.lanes, vector)

    def _multiply(self, tile: Tile, strip: Index, turn: Index) -> None:
        f, depth = self.f, _PRODUCTS * self.reads
        offset = panels.column_at(f, tile, depth, strip * self.tile.columns)
        weights = f.advance(self.frame.address(_FILTER, self.frame.origin), offset)
        # Each tile of squares fetches its share of the next strip while it computes.
        ahead = f.advance(weights, self.strip_bytes + turn * (self.strip_bytes // self.block))
        rows = f.advance(self.transformed, turn * self.tile_bytes)
        f.call("void", self._routine(tile), rows, weights, self.sums, ahead)

    def _routine(self, tile: Tile) -> str:
        """`void(rows, weights, sums, ahead)`, which makes the 16 products of one tile."""
        f, size = Function(self.f.module, "void", *["ptr"] * 4), tile.dtype.size
        rows, weights, sums, ahead = f.parameters
        gap = ceil_div(tile.columns * size, self.block)

        def product(n: Index) -> None:
            first = f.advance(rows, n * (tile.rows * self.row_bytes))
            starts = [f.advance(first, row * self.row_bytes) for row in range(tile.rows)]
            own = f.advance(weights, n * (self.reads * PANEL_BYTES))
            later = None if self.is_cached else (f.advance(ahead, n * (self.reads * gap)), gap)
            depth, zeros = _PRODUCTS * self.reads, panels.zeros(f, tile)
            totals = panels.multiply(tile, starts, own, depth, self.reads, zeros, later)
            panels.put(totals, f.advance(sums, n * (tile.rows * tile.columns * size)))

        f.repeat(0, _PRODUCTS, 1, product)
        f.do("ret void")
        return f.module.define(f, "products")

    def _finish(self, tile: Tile, strip: Index, columns: int, first: Index, row: Index) -> None:
        f, frame, lanes, size = self.f, self.frame, self.epilogue_lanes, tile.dtype.size
        batch, *numbers = unravel(f, first + row, self.grid)
        corner = frame.moved(frame.origin, self.channels, strip * self.tile.columns)
        for axis, index in zip(self.axes, (batch, *(2 * n for n in numbers)), strict=True):
            corner = frame.moved(corner, axis, index)
        # If a size is odd, the last squares stick out.
        whole: list[Any] = [
            (isinstance(axis.size, int) and axis.size % 2 == 0)
            or f.compare("slt", 2 * number + 1, f.size(axis.size))
            for axis, number in zip(self.axes[1:], numbers, strict=True)
        ]

        def vector(column: Index, mask: Vector | None) -> None:
            sums = f.advance(self.sums, (row * tile.columns + column) * size)

            def at(n: int) -> Vector:
                return vectors.load(
                    f.advance(sums, n * tile.rows * tile.columns * size), tile.dtype, lanes
                )

            def pixel(down: int, across: int, total: Vector) -> None:
                here = frame.moved(frame.moved(corner, self.axes[1], down), self.axes[2], across)
                here = frame.moved(here, self.channels, column)
                values = frame.compute(here, self.channels, lanes, mask, total)
                frame.store(values, here, self.channels, mask)

            for n, total in enumerate(_both_ways(_after, at)):
                down, across = divmod(n, 2)
                store = functools.partial(pixel, down, across, total)
                inner = functools.partial(f.branch, not across or whole[1], store)
                f.branch(not down or whole[0], inner)

        frame.sweep(0, columns, columns, lanes, vector)
