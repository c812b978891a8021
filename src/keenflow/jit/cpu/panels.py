"""The inner loop of a product with a filter that `jit/windows.py` has packed into panels."""

from collections.abc import Callable, Sequence

from keenflow.core.dtypes import DType
from keenflow.core.shapes import Size
from keenflow.jit.cpu import microkernel, vectors
from keenflow.jit.cpu.emit import Function, Index, Value, ceil_div
from keenflow.jit.cpu.llvm import Target
from keenflow.jit.cpu.microkernel import Tile
from keenflow.jit.cpu.sliding import divided
from keenflow.jit.cpu.vectors import Vector
from keenflow.jit.windows import PANEL_BYTES

_UNROLL = 4
_LONGEST_UNROLLED = 9


def column_at(f: Function, tile: Tile, depth: int, column: Index) -> Index:
    """The bytes from the first of some panels of `depth` rows to one of their columns."""
    panel, place = divided(f, column, PANEL_BYTES // tile.dtype.size)
    return panel * (depth * PANEL_BYTES) + place * tile.dtype.size


def multiply(
    tile: Tile,
    starts: Sequence[Value],
    weights: Value,
    depth: int,
    run: int,
    totals: Sequence[Vector],
    ahead: tuple[Value, int] | None,
) -> list[Vector]:
    """Adds `run` elements from each of `starts` times as many of the panels' `depth` rows.

    `ahead` is an address and the bytes to fetch from there for each row, for later use.
    """
    f, size = weights.f, tile.dtype.size
    unroll = run if run <= _LONGEST_UNROLLED else _UNROLL
    places = [column_at(f, tile, depth, n * tile.lanes) for n in range(tile.width)]

    def steps(count: int) -> Callable[..., list[Vector]]:
        def body(k: Index, *totals: Vector) -> list[Vector]:
            if ahead:
                later = f.advance(ahead[0], k * ahead[1])
                for line in range(ceil_div(count * ahead[1], PANEL_BYTES)):
                    vectors.prefetch(f.advance(later, line * PANEL_BYTES))
            row = f.advance(weights, k * PANEL_BYTES)
            lefts, result = [f.advance(start, k * size) for start in starts], list(totals)
            for n in range(count):
                left = [f.advance(pointer, n * size) for pointer in lefts]
                right = [f.advance(row, n * PANEL_BYTES + place) for place in places]
                result = microkernel.accumulate(tile, left, right, result)
            return result

        return body

    rest = run % unroll
    result = f.repeat(0, run - rest, unroll, steps(unroll), totals)
    return steps(rest)(run - rest, *result) if rest else result


def zeros(f: Function, tile: Tile) -> list[Vector]:
    return [vectors.splat(f, 0, tile.dtype, tile.lanes)] * (tile.rows * tile.width)


def put(totals: Sequence[Vector], sums: Value) -> None:
    for n, total in enumerate(totals):
        vectors.store(total, sums.f.advance(sums, n * total.lanes * total.dtype.size))


def for_strip(
    f: Function, tile: Tile, columns: int, strip: Index, body: Callable[[Tile, int], None]
) -> None:
    """Calls `body(tile, its columns)` for a strip out of `columns`. The last may be narrower."""
    whole, rest = divmod(columns, tile.columns)
    is_whole = f.compare("slt", strip, whole) if whole and rest else bool(whole)
    narrow = tile._replace(width=ceil_div(rest, tile.lanes))
    f.branch(is_whole, lambda: body(tile, tile.columns), lambda: body(narrow, rest))


def tile_for(target: Target, dtype: DType, rows: Size, columns: int) -> Tile:
    lanes = target.vector_bytes // dtype.size
    width = min(ceil_div(columns, lanes), target.registers // 8)
    return Tile(dtype, microkernel.tile_rows(target, rows, width), width, lanes)
