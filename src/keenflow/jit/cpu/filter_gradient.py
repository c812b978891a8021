"""The code of a filter's gradient: a matrix product whose depth is the pixels of a batch.

A tile's rows are weights of one output, each of which reads the image at a fixed distance from a
window's corner. The pixels go by in chunks. A strip of a chunk of the other image is packed, and
stays in the first-level cache while every tile of the strip adds its part of the sum.
"""

import math

from keenflow.jit.cpu import microkernel, panels, vectors
from keenflow.jit.cpu.emit import Function, Index, Module, Value, ceil_div
from keenflow.jit.cpu.frame import Code, Frame, Setting
from keenflow.jit.cpu.microkernel import Tile
from keenflow.jit.cpu.sliding import divided, mask_of, unravel
from keenflow.jit.cpu.vectors import Vector
from keenflow.jit.loops import Kernel

_IMAGE, _UPSTREAM, _RESULT = range(3)
_PACKED_BYTES = 8 << 10
_LEAST_CHUNK = 64
_UNROLL = 2


def emit_filter_gradient(module: Module, kernel: Kernel, setting: Setting) -> Code:
    return _FilterGradient(module, kernel, setting).emit()


class _FilterGradient:
    def __init__(self, module: Module, kernel: Kernel, setting: Setting) -> None:
        assert kernel.sweep is not None
        self.windows = kernel.sweep.windows
        self.image, self.upstream = kernel.sweep.operands
        self.pieces, *self.weight_shape, self.outputs = kernel.shape
        image_shape, (*self.counts, _) = kernel.sweep.shapes
        # With a group for each channel, a lane reads its own channel and not a row's.
        self.by_lane = kernel.sweep.rule == "correlate_each"
        self.groups = 1 if self.by_lane else image_shape[-1] // self.weight_shape[-1]
        self.rows, self.columns = math.prod(self.weight_shape), self.outputs // self.groups
        self.pixels = math.prod(self.counts)

        self.tile = panels.tile_for(module.target, self.image.dtype, self.rows, self.columns)
        dtype, width = self.tile.dtype, self.tile.width
        self.strips = ceil_div(self.columns, self.tile.columns)
        row_bytes = self.tile.columns * dtype.size
        self.chunk = max(_PACKED_BYTES // row_bytes, _LEAST_CHUNK)
        cycles = self.pixels * (self.groups * self.strips * width * (self.rows // 2 + 4))
        self.frame = Frame(module, kernel, setting, cycles)
        self.f = f = self.frame.f
        self.corners, self.packed = f.stack(8 * self.chunk), f.stack(self.chunk * row_bytes)
        self.starts, self.sums = f.stack(8 * self.tile.rows), f.stack(self.tile.rows * row_bytes)

    def emit(self) -> Code:
        f, frame, per_piece = self.f, self.frame, self.groups * self.strips
        first, last = frame.share(self.pieces * per_piece)

        def piece(number: Index) -> None:
            top, bottom = frame.cut(f.size(self.pixels), 1, number, self.pieces)
            low = f.most(first - number * per_piece, 0)
            high = f.least(last - number * per_piece, per_piece)

            def chunk(pixel: Index) -> None:
                count = f.least(bottom - pixel, self.chunk)
                f.repeat(low, high, 1, lambda s: self._strip(number, s, pixel, count, pixel - top))

            # At least once: a piece with no pixels still has to store zeros.
            f.repeat(top, f.most(bottom, top + 1), self.chunk, chunk)

        f.repeat(first // per_piece, ceil_div(last, per_piece), 1, piece)
        return frame.finish("filter_gradient")

    def _strip(self, piece: Index, strip: Index, pixel: Index, count: Index, adds: Index) -> None:
        f, size = self.f, self.tile.dtype.size
        group, place = divided(f, strip, self.strips) if self.groups > 1 else (0, strip)
        output = group * self.columns + place * self.tile.columns
        channel = output if self.by_lane else group * self.weight_shape[-1]
        image = f.advance(self.frame.address(_IMAGE, self.frame.origin), channel * size)
        offset = piece * (self.rows * self.outputs) + output
        result = f.advance(self.frame.address(_RESULT, self.frame.origin), offset * size)

        def strip_of(tile: Tile, columns: int) -> None:
            self._pack(tile, pixel, count, output, columns)
            routine = self._routine(tile, columns)

            def row_tile(row: Index) -> None:
                for n in range(tile.rows):
                    start = self._distance(f.least(row + n, self.rows - 1))
                    f.store_word(f.advance(image, start * size), self.starts, n)
                f.call("void", routine, self.starts, self.corners, self.packed, self.sums, count)
                self._put(tile, result, row, columns, adds)

            f.repeat(0, self.rows, tile.rows, row_tile)

        panels.for_strip(f, self.tile, self.columns, place, strip_of)

    def _distance(self, row: Index) -> Index:
        """The elements from a window's corner to what a row of the filter reads."""
        *taps, channel = unravel(self.f, row, self.weight_shape)
        steps = zip(taps, self.windows, self.image.strides[1:], strict=False)
        return sum((t * self.f.size(a.dilation * stride) for t, a, stride in steps), channel)

    def _pack(self, tile: Tile, pixel: Index, count: Index, output: Index, columns: int) -> None:
        """Fills `packed` and `corners`, a line of the image at a time."""
        f, size, width = self.f, tile.dtype.size, self.f.size(self.counts[-1])
        upstream = f.advance(self.frame.address(_UPSTREAM, self.frame.origin), output * size)
        strides = list(zip(self.windows, self.image.strides[1:], strict=False))
        image_steps = [self.image.strides[0], *(axis.stride * step for axis, step in strides)]
        origin = f.size(sum(-axis.before * step for axis, step in strides))

        def line(number: Index) -> None:
            outer = unravel(f, number, self.counts[:-1])
            corner, source = (
                sum(n * f.size(step) for n, step in zip(outer, steps, strict=False))
                for steps in (image_steps, self.upstream.strides)
            )
            skipped = pixel - number * width

            def one(n: Index) -> None:
                distance = origin + corner + n * f.size(image_steps[-1])
                f.store_word(distance * size, self.corners, n - skipped)
                row = f.advance(upstream, (source + n * f.size(self.upstream.strides[-2])) * size)
                for column in range(0, columns, tile.lanes):
                    vector = _load(tile, f.advance(row, column * size), columns - column)
                    place = ((n - skipped) * tile.columns + column) * size
                    vectors.store(vector, f.advance(self.packed, place))

            f.repeat(f.most(skipped, 0), f.least(skipped + count, width), 1, one)

        lines = [divided(f, n, width)[0] for n in (pixel, pixel + count + width - 1)]
        f.repeat(lines[0], lines[1], 1, line)

    def _routine(self, tile: Tile, columns: int) -> str:
        """`void(starts, corners, packed, sums, count)`."""
        f, size = Function(self.f.module, "void", *["ptr"] * 4, "i64"), tile.dtype.size
        table, corners, packed, sums, count = f.parameters
        starts = [f.load_word("ptr", table, row) for row in range(tile.rows)]
        places = range(0, tile.columns, tile.lanes)

        def step(k: Index, *totals: Vector) -> list[Vector]:
            corner = f.load_word("i64", corners, k)
            left = [f.advance(start, corner) for start in starts]
            right = [f.advance(packed, (k * tile.columns + column) * size) for column in places]
            if not self.by_lane:
                return microkernel.accumulate(tile, left, right, totals)
            factors = [vectors.load(pointer, tile.dtype, tile.lanes) for pointer in right]
            running = iter(totals)
            return [
                _load(tile, f.advance(row, n * size), columns - n).fma(factor, next(running))
                for row in left
                for n, factor in zip(places, factors, strict=True)
            ]

        def steps(k: Index, *totals: Vector) -> list[Vector]:
            result = list(totals)
            for n in range(_UNROLL):
                result = step(k + n, *result)
            return result

        middle = count - count % _UNROLL
        totals = f.repeat(0, middle, _UNROLL, steps, panels.zeros(f, tile))
        panels.put(f.repeat(middle, count, 1, step, totals), sums)
        f.do("ret void")
        return f.module.define(f, "pixels")

    def _put(self, tile: Tile, result: Value, top: Index, columns: int, adds: Index) -> None:
        f, size = self.f, tile.dtype.size

        def put(adding: bool) -> None:
            def row(n: Index) -> None:
                for column in range(0, columns, tile.lanes):
                    sums = f.advance(self.sums, (n * tile.columns + column) * size)
                    place = f.advance(result, ((top + n) * self.outputs + column) * size)
                    total = vectors.load(sums, tile.dtype, tile.lanes)
                    if adding:
                        total += _load(tile, place, columns - column)
                    vectors.store(total, place, 1, mask_of(f, columns - column, tile.lanes))

            f.repeat(0, f.least(self.rows - top, tile.rows), 1, row)

        f.branch(f.compare("ne", adds, 0), lambda: put(True), lambda: put(False))


def _load(tile: Tile, pointer: Value, left: int) -> Vector:
    """A vector, of which only `left` elements may exist."""
    return vectors.load(pointer, tile.dtype, tile.lanes, 1, mask_of(pointer.f, left, tile.lanes))
