"""The two inner routines of a matrix product: the register tile, and packing its right operand."""

from collections.abc import Sequence
from typing import NamedTuple

from keenflow.core.dtypes import DType
from keenflow.core.shapes import Size
from keenflow.jit.cpu import vectors
from keenflow.jit.cpu.emit import Function, Index, Module, Value, ceil_div
from keenflow.jit.cpu.llvm import Target
from keenflow.jit.cpu.vectors import Vector

# Fewer sums than this cannot keep two multiply-add units of latency four busy.
_LEAST_SUMS = 8
# Each row of a tile may need an address register of its own.
MOST_ROWS = 8
UNROLL = 4


class Tile(NamedTuple):
    """A block of the result that stays in registers: `rows` by `width` vectors of `lanes`."""

    dtype: DType
    rows: int
    width: int
    lanes: int

    @property
    def columns(self) -> int:
        return self.width * self.lanes


class Ahead(NamedTuple):
    """Cache lines that a tile fetches for later use: one for each step, `stride` bytes apart.

    If it `is_sparse`, only every `UNROLL`th of them is asked for.
    """

    address: Value
    stride: Index
    is_sparse: bool = False


def tile_rows(target: Target, rows: Size, width: int) -> int:
    """The rows of a tile that waste the least on a ragged last tile and on loads."""
    most = min((target.registers - width - 2) // width, MOST_ROWS)
    if not isinstance(rows, int):
        return most

    def cost(count: int) -> float:
        per_step = max(count * width, _LEAST_SUMS) + (count + width) / 4
        return float(ceil_div(rows, count) * per_step)

    return min(range(1, most + 1), key=cost)


def accumulate(
    tile: Tile, left: Sequence[Value], right: Sequence[Value], totals: Sequence[Vector]
) -> list[Vector]:
    """One step of depth: adds the element at each of `left` times the vector at each of `right`."""
    factors = [vectors.load(pointer, tile.dtype, tile.lanes) for pointer in right]
    running, following = iter(totals), []
    for pointer in left:
        element = vectors.load(pointer, tile.dtype, tile.lanes, stride=0)
        following += [element.fma(factor, next(running)) for factor in factors]
    return following


def _routine(module: Module, pointers: int, *sizes: Index) -> tuple[Function, list[Index]]:
    """A function of some pointers and sizes, in which the sizes that are constant stay so."""
    f = Function(module, "void", *["ptr"] * pointers, *["i64"] * len(sizes))
    passed = zip(sizes, f.parameters[pointers:], strict=True)
    return f, [size if isinstance(size, int) else parameter for size, parameter in passed]


def multiply(
    tile: Tile,
    pointers: tuple[Value, Value, Value],
    rows: Index,
    depth: Index,
    strides: tuple[Index, Index, Index, int],
    adds: Index,
    ahead: Ahead | None,
) -> None:
    """Sets the tile `c` to `a @ b`, or adds that to it if `adds` is not zero.

    `strides` are both of `a`, then those of the rows of `b` and `c`, which are contiguous and as
    long as the tile's. `a` may have fewer `rows` than the tile; its last row then stands in for the
    missing ones.
    """
    caller, size = pointers[0].f, tile.dtype.size
    upcoming, upcoming_stride, _ = ahead or Ahead(pointers[0], 0)
    sizes = (rows, depth, *strides[:3], adds, upcoming_stride)
    f, (rows, depth, row_stride, a_step, b_step, adds, gap) = _routine(caller.module, 4, *sizes)
    a, b, c, later = f.parameters[:4]
    starts = [f.least(row, rows - 1) * row_stride * size for row in range(tile.rows)]
    vector_bytes = tile.lanes * size

    def step(k: Index, *totals: Vector) -> list[Vector]:
        a_column, b_row = f.advance(a, k * a_step * size), f.advance(b, k * b_step * size)
        right = [f.advance(b_row, n * vector_bytes) for n in range(tile.width)]
        return accumulate(tile, [f.advance(a_column, start) for start in starts], right, totals)

    zero = vectors.splat(f, 0, tile.dtype, tile.lanes)

    def steps(k: Index, *totals: Vector) -> Sequence[Vector]:
        following: Sequence[Vector] = totals
        for n in range(UNROLL):
            if ahead and (n == 0 or not ahead.is_sparse):
                vectors.prefetch(f.advance(later, (k + n) * gap))
            following = step(k + n, *following)
        return following

    unrolled = depth - depth % UNROLL
    totals = f.repeat(0, unrolled, UNROLL, steps, [zero] * (tile.rows * tile.width))
    totals = f.repeat(unrolled, depth, 1, step, totals)

    def put(adding: bool) -> None:
        for n, total in enumerate(totals):
            row, column = divmod(n, tile.width)
            place = f.advance(c, row * strides[3] * size + column * vector_bytes)
            earlier = vectors.load(place, tile.dtype, tile.lanes) if adding else None
            vectors.store(earlier + total if earlier else total, place)

    f.branch(f.compare("ne", adds, 0), lambda: put(True), lambda: put(False))
    f.do("ret void")
    caller.call("void", caller.module.define(f, "tile"), *pointers, upcoming, *sizes)


def gather_rows(
    tile: Tile,
    source: Value,
    target: Value,
    rows: Index,
    depth: Index,
    strides: tuple[Index, Index],
) -> None:
    """Copies a tile's `rows` of `a`, with `MOST_ROWS` elements for each step of depth."""
    f, size = source.f, tile.dtype.size
    mask = vectors.first_lanes(f, rows, MOST_ROWS)

    def steps(start: Index, count: int = 1) -> None:
        for k in (start + n for n in range(count)):
            column = f.advance(source, k * strides[1] * size)
            elements = vectors.load(column, tile.dtype, MOST_ROWS, strides[0], mask)
            vectors.store(elements, f.advance(target, k * (MOST_ROWS * size)))

    unrolled = depth - depth % UNROLL
    f.repeat(0, unrolled, UNROLL, lambda k: steps(k, UNROLL))
    f.repeat(unrolled, depth, 1, steps)


def pack(
    tile: Tile,
    source: Value,
    panel: Value,
    depth: Index,
    columns: Index,
    strides: tuple[Index, Index],
) -> None:
    """Copies `depth` rows of `columns` elements to contiguous rows as long as the tile's.

    The panel must have room for `depth` rounded up to whole vectors.
    """
    caller, lanes, size = source.f, tile.lanes, tile.dtype.size
    sizes = (depth, columns, *strides)
    f, (depth, columns, row_stride, column_stride) = _routine(caller.module, 2, *sizes)
    b, packed = f.parameters[:2]

    def element(row: Index, column: Index) -> Value:
        return f.advance(b, (row * row_stride + column * column_stride) * size)

    def put(vector: Vector, row: Index, column: Index) -> None:
        vectors.store(vector, f.advance(packed, (row * tile.columns + column) * size))

    def mask(start: Index, stop: Index) -> Vector | None:
        whole = isinstance(stop, int) and stop % lanes == 0
        return None if whole else vectors.first_lanes(f, f.least(stop - start, lanes), lanes)

    def copy_row(row: Index) -> None:
        for column in range(0, tile.columns, lanes):
            # A stride of 0 loads one element whatever the mask, so stay inside the operand.
            address = element(row, f.least(column, columns - 1))
            vector = vectors.load(address, tile.dtype, lanes, column_stride, mask(column, columns))
            put(vector, row, column)

    def transpose_block(row: Index, column: Index) -> None:
        valid, whole = mask(row, depth), isinstance(columns, int) and columns == tile.columns
        picks = [column + n if whole else f.least(column + n, columns - 1) for n in range(lanes)]
        block = [vectors.load(element(row, pick), tile.dtype, lanes, 1, valid) for pick in picks]
        for n, vector in enumerate(vectors.transposed(block)):
            put(vector, row + n, column)

    def transpose_columns(column: Index) -> None:
        f.repeat(0, depth, lanes, lambda row: transpose_block(row, column))

    if f.compare("eq", row_stride, 1) is True and lanes > 1:
        f.repeat(0, tile.columns, lanes, transpose_columns)
    else:
        f.repeat(0, depth, 1, copy_row)
    f.do("ret void")
    caller.call("void", caller.module.define(f, "pack"), source, panel, *sizes)
