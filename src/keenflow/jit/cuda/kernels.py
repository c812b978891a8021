"""The loops of each kind of kernel, spread over a card's threads."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from keenflow.core import dtypes
from keenflow.core.shapes import Size
from keenflow.jit.contraction import identity_of
from keenflow.jit.cuda import formulas
from keenflow.jit.cuda.writer import THREADS, Launch, Writer
from keenflow.jit.extents import hint
from keenflow.jit.loops import Access, Axis, Buffer, Kernel, merge_axes
from keenflow.jit.memory import ALIGNMENT

# About as many threads as a large card runs at once.
BUSY_THREADS = 1 << 17
_WARP = 32
_MOST_NARROW_ELEMENTS = 1 << 30
# Every card has 48 KB for a block. The reductions take 2.
_MOST_SHARED_BYTES = 44 << 10
_BLOCKS_WITH_SCRATCH = 512
_ATOMIC_TYPES = {
    dtypes.float32: "float32",
    dtypes.float64: "float64",
    **dict.fromkeys((dtypes.int32, dtypes.uint32), "uint32"),
    **dict.fromkeys((dtypes.int64, dtypes.uint64), "uint64"),
}


class _Team(NamedTuple):
    """The blocks that share some work: this one's number, their count, and all their threads."""

    block: str
    blocks: str
    threads: int


_GRID = _Team("(index)blockIdx.x", "(index)gridDim.x", BUSY_THREADS)
_ONE_BLOCK = _Team("0", "1", THREADS)


def launch_of(
    kernel: Kernel, status: Buffer | None, scratch: Buffer | None, is_deterministic: bool
) -> Launch:
    """`scratch` has the room that `scratch_bytes` asks for."""
    sizes = [math.prod(x.buffer.shape) for x in kernel.accesses if x.buffer]
    sizes += [math.prod(x.buffer.outermost.shape) for x in kernel.accesses if x.buffer]
    w = Writer(status, max(map(hint, [kernel.elements, *sizes])) > _MOST_NARROW_ELEMENTS)
    if kernel.band:
        return _band(w, kernel, scratch)
    if kernel.indexed:
        return w.finish("indexed", _indexed(w, kernel, is_deterministic))
    if kernel.product:
        return w.finish("product", _product(w, kernel))
    if kernel.reduction:
        return w.finish("reduce", _reduction(w, kernel, _GRID))
    return w.finish("map", _elementwise(w, kernel, _GRID))


def _axes(
    shape: Sequence[Size], accesses: Sequence[Access], reduced: Sequence[int] = ()
) -> list[Axis]:
    strides = zip(*(access.strides for access in accesses), strict=True)
    pairs = enumerate(zip(shape, strides, strict=True))
    return merge_axes([Axis(size, steps, n in reduced) for n, (size, steps) in pairs])


@contextmanager
def _each_element(
    w: Writer, shape: Sequence[Size], accesses: Sequence[Access], team: _Team
) -> Iterator[dict[Access, str]]:
    axes = _axes(shape, accesses)
    w.point_at(accesses)
    first, step = f"{team.block} * {THREADS} + threadIdx.x", f"{team.blocks} * {THREADS}"
    with w.counting(first, f"(index){w.word(math.prod(shape))}", step) as flat:
        yield w.places(accesses, axes, w.coordinates(flat, [axis.size for axis in axes]))


def _blocks_for(threads: Size) -> int:
    return -(-hint(threads) // THREADS)


def _compute(w: Writer, kernel: Kernel, places: dict[Access, str], product: str = "") -> None:
    values = w.values(kernel.body, places, product)
    for position, access in kernel.stores:
        w.line(f"{w.element(access, places)} = {values[position]};")


def _elementwise(w: Writer, kernel: Kernel, team: _Team) -> int:
    with _each_element(w, kernel.shape, kernel.accesses, team) as places:
        _compute(w, kernel, places)
    return _blocks_for(math.prod(kernel.shape))


def _product(w: Writer, kernel: Kernel) -> int:
    """A thread for each element. It is for small products, and those that cuBLAS cannot do."""
    assert kernel.product is not None
    a, b, depth = kernel.product
    left = Access(a.buffer, a.dtype, (*a.strides[:-1], 0), a.offset)
    right = Access(b.buffer, b.dtype, (*b.strides[:-2], 0, b.strides[-1]), b.offset)
    wide = dtypes.float32 if a.dtype in formulas.HALVES else a.dtype
    with _each_element(w, kernel.shape, [left, right, *kernel.element_accesses], _GRID) as places:
        total = w.let(wide.name, "0")
        with w.counting("0", w.size(depth), "1") as k:
            factors = []
            for access, step in ((left, a.strides[-1]), (right, b.strides[-2])):
                found = w.element(access, {access: f"{places[access]} + {k} * {w.size(step)}"})
                factors.append(w.let(wide.name, formulas.cast(found, a.dtype, wide)))
            w.line(f"{total} = {formulas.formula('fma', wide, wide, [*factors, total])};")
        _compute(w, kernel, places, formulas.cast(total, wide, a.dtype))
    return _blocks_for(math.prod(kernel.shape))


def _power_of_two_from(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


def _lanes(outputs: int, length: int, is_along_rows: bool, team: _Team) -> int:
    """How many threads share one output. Neighbouring threads must read neighbouring elements."""
    useful, spare = _power_of_two_from(length // 4), _power_of_two_from(team.threads // outputs)
    if is_along_rows:
        return min(useful, max(spare, _WARP), THREADS)
    return min(useful, spare, THREADS // min(_power_of_two_from(outputs), _WARP))


def _reduction(w: Writer, kernel: Kernel, team: _Team) -> int:
    """Each thread combines some elements, and then halves of an output's threads are combined."""
    assert kernel.reduction is not None
    combiner, reduced_axes, pieces, piece_stride = kernel.reduction
    ((position, target),), accesses = kernel.stores, kernel.accesses
    axes = _axes(kernel.shape, accesses, reduced_axes)
    kept, gone = ([axis for axis in axes if axis.reduced is which] for which in (False, True))
    outputs, length = pieces * math.prod(x.size for x in kept), math.prod(x.size for x in gone)
    piece_length, is_along_rows = (length + pieces - 1) // pieces, not axes or axes[-1].reduced
    lane_count = _lanes(hint(outputs), hint(piece_length), is_along_rows, team)
    type = target.dtype.name

    def combined(a: str, b: str) -> str:
        return formulas.formula(combiner, target.dtype, target.dtype, [a, b])

    w.declare(f"__shared__ uint64 partial[{THREADS}];")
    w.point_at(accesses)
    lanes, count = w.let("int", w.word(lane_count)), w.let("index", w.word(outputs))
    at_once = w.let("int", f"{THREADS} / {lanes}")
    split = lanes if is_along_rows else at_once
    fast, slow = w.let("int", f"threadIdx.x % {split}"), w.let("int", f"threadIdx.x / {split}")
    lane, own, gap = (fast, slow, "1") if is_along_rows else (slow, fast, at_once)
    mine = w.let(f"{type}*", f"({type}*)partial + threadIdx.x")
    with w.counting(f"{team.block} * {at_once}", count, f"{team.blocks} * {at_once}") as first:
        output = w.let("index", f"{first} + {own}")
        piece, *outer = w.coordinates(output, [pieces, *(axis.size for axis in kept)])
        total = w.let(type, w.number(identity_of(combiner, target.dtype), target.dtype))
        step, limit = w.let("index", w.word(piece_length)), w.let("index", w.word(length))
        with w.block(f"if ({output} < {count})"):
            start = w.let("index", f"{piece} * {step}")
            stop = w.let("index", f"{limit} - {start} < {step} ? {limit} : {start} + {step}")
            with w.counting(f"{start} + {lane}", stop, lanes) as flat:
                inner = w.coordinates(flat, [axis.size for axis in gone])
                values = w.values(kernel.body, w.places(accesses, kept + gone, outer + inner))
                w.line(f"{total} = {combined(total, values[position])};")
        w.line(f"*{mine} = {total};")
        with w.block(f"for (int half = {lanes} / 2; half; half /= 2)"):
            w.line("__syncthreads();")
            with w.block(f"if ({lane} < half)"):
                other = w.let(type, f"{mine}[half * {gap}]")
                w.line(f"*{mine} = {total} = {combined(total, other)};")
        with w.block(f"if ({lane} == 0 && {output} < {count})"):
            own_axes = [axis._replace(strides=axis.strides[-1:]) for axis in kept]
            place = w.places([target], [Axis(pieces, (piece_stride,)), *own_axes], [piece, *outer])
            w.line(f"{w.element(target, place)} = {total};")
        w.line("__syncthreads();")
    return _blocks_for(outputs * lane_count)


def _indexed(w: Writer, kernel: Kernel, is_deterministic: bool) -> int:
    """An index may come twice in a scatter. Unless the card can add atomically, rows go in turn."""
    assert kernel.indexed is not None
    indices, moved, stride, limit = kernel.indexed
    ((_, target),), (outer, rows, inner) = kernel.stores, kernel.shape
    is_sum = kernel.body[-1].primitive == "add" and target.dtype in _ATOMIC_TYPES
    is_atomic = is_sum and not (is_deterministic and target.dtype.is_floating)
    in_turn = target in moved and not is_atomic
    shape = (outer, 1 if in_turn else rows, inner)
    with (
        _each_element(w, shape, kernel.accesses, _GRID) as places,
        w.counting("0", w.size(rows if in_turn else 1), "1") as turn,
    ):
        moving = [x for x in moved if x in places]
        if in_turn:
            places = {x: f"{at} + {turn} * {w.size(x.strides[1])}" for x, at in places.items()}
        index = w.let("int64", w.element(indices, places))
        w.line(f"if ({index} < 0 || {index} >= {w.word(limit)}) continue;")
        places |= {x: f"{places[x]} + (index){index} * {w.size(stride)}" for x in moving}
        if is_atomic:
            type, (addend,) = _ATOMIC_TYPES[target.dtype], w.values(kernel.body[:1], places)
            w.line(f"atomicAdd(({type}*)&{w.element(target, places)}, ({type}){addend});")
        else:
            _compute(w, kernel, places)
    return _blocks_for(math.prod(shape))


def _private_buffers(kernel: Kernel) -> tuple[dict[Buffer | None, int], int]:
    """Where each buffer that one block of a band has to itself starts, and the bytes of all."""
    assert kernel.band is not None
    starts: dict[Buffer | None, int] = {}
    end = 0
    for access in (x for member in kernel.band.kernels for x in member.accesses):
        if access.buffer and access not in kernel.band.moves and access.buffer not in starts:
            starts[access.buffer] = end
            end += -(-access.buffer.bytes // ALIGNMENT) * ALIGNMENT
    return starts, end


def scratch_bytes(kernel: Kernel) -> int:
    size = _private_buffers(kernel)[1] if kernel.band else 0
    return size * _BLOCKS_WITH_SCRATCH if size > _MOST_SHARED_BYTES else 0


def _band(w: Writer, kernel: Kernel, scratch: Buffer | None) -> Launch:
    """A block of threads takes a block of rows through all the passes, in its shared memory."""
    assert kernel.band is not None
    members, moves = kernel.band
    (starts, size), blocks = _private_buffers(kernel), hint(math.prod(kernel.shape))
    if scratch is not None and scratch_bytes(kernel):
        room = f"({w.address(scratch, dtypes.uint8)} + blockIdx.x * {w.word(size)})"
        blocks, size = min(blocks, _BLOCKS_WITH_SCRATCH), 0
    else:
        w.declare("extern __shared__ uint64 rows[];")
        room = "(uint8*)rows"
    w.point_at(kernel.accesses)
    with w.counting(_GRID.block, w.size(math.prod(kernel.shape)), _GRID.blocks) as flat:
        axes = _axes(kernel.shape, kernel.accesses)
        places = w.places(kernel.accesses, axes, w.coordinates(flat, [x.size for x in axes]))
        for member in members:
            for x in member.accesses:
                if x in moves:
                    found = f"&{w.element(moves[x], places)}"
                else:
                    found = f"({x.dtype.name}*)({room} + {w.word(starts[x.buffer])})"
                w.pointers[x] = w.let(f"{x.dtype.name}*", found)
            (_reduction if member.reduction else _elementwise)(w, member, _ONE_BLOCK)
            w.line("__syncthreads();")
    return w.finish("band", blocks, size)


def clearing(status: Buffer) -> Launch:
    w = Writer(None)
    w.line(f"if (threadIdx.x == 0) *{w.address(status, status.dtype)} = 0;")
    return w.finish("clear", 1)


def judging(verdict: Buffer, status: Buffer, code: int) -> Launch:
    """Sets the status to `code` if the verdict is false, and no earlier one was."""
    w = Writer(None)
    flag, passed = w.address(status, status.dtype), w.address(verdict, verdict.dtype)
    w.line(f"if (threadIdx.x == 0 && !*{flag} && !*{passed}) *{flag} = {w.word(code)};")
    return w.finish("check", 1)
