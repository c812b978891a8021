"""What the code of every kernel shares: its arguments, its loop nests and its body."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from keenflow.core.shapes import Size
from keenflow.jit.cpu import runtime, vectors
from keenflow.jit.cpu.emit import Function, Index, Module, Value, ceil_div
from keenflow.jit.cpu.primitives import CYCLES, PRIMITIVES, cast
from keenflow.jit.cpu.vectors import Vector
from keenflow.jit.extents import hint, same
from keenflow.jit.loops import Access, Axis, Kernel

# The least work, in cycles, that is worth handing to one more thread.
GRAIN = 5000
# A shorter body needs no interleaving, and a longer one would take too long to compile.
_INTERLEAVED_CYCLES = range(24, 200)
_INTERLEAVED_FROM = 1 << 9
_MOST_IDLE_LANES = 1.25
# The caller's thread may have a small stack.
_STACK_BYTES = 48 << 10
_PAGE = 4096

Offsets = Sequence[Index]


class Code(NamedTuple):
    """A kernel's function, about how many cycles it takes on one thread, the constants that it
    wants in its table, and the bytes of scratch memory whose address it wants after those.
    """

    function: str
    cycles: Size
    numbers: list[Value]
    scratch: int = 0


class Setting(NamedTuple):
    """`scattered` says that the kernel's data lies in the caches of several threads. `streamed`
    has the stores that should bypass the caches; their rows start on cache lines. With
    `passes_numbers`, float constants come through the table, so kernels that differ only in them
    share their code.
    """

    symbol_count: int
    scattered: bool = False
    streamed: frozenset[Access] = frozenset()
    passes_numbers: bool = False


def is_shared(cycles: Size) -> bool:
    """Whether a kernel may be run by several threads."""
    return not isinstance(cycles, int) or cycles >= 2 * GRAIN


def body_cycles(kernel: Kernel) -> int:
    """The cost of the body and its stores, for one vector."""
    return sum(CYCLES.get(step.primitive, 1) for step in kernel.body) + 2 * len(kernel.stores)


def lanes_for(module: Module, kernel: Kernel, size: Size) -> int:
    """A full register of the kernel's widest dtype, or less for a short loop."""
    lanes: int = module.target.vector_bytes // max(4, *(step.dtype.size for step in kernel.body))
    while isinstance(size, int) and lanes >= 2 * size and lanes > 1:
        lanes //= 2
    return lanes


def interleaved_lanes(module: Module, kernel: Kernel, size: Size) -> int:
    """As `lanes_for`, but several registers if the body is a long chain.

    Each step of such a chain waits for the one before, and the processor does not look far enough
    ahead to start on the next vector meanwhile.
    """
    lanes = lanes_for(module, kernel, size)
    cycles = body_cycles(kernel)
    if cycles not in _INTERLEAVED_CYCLES or hint(kernel.elements) < _INTERLEAVED_FROM:
        return lanes
    needed = ceil_div(hint(size), lanes)
    fitting = (n for n in (4, 2, 1) if ceil_div(needed, n) * n <= _MOST_IDLE_LANES * needed)
    return next(fitting) * lanes


def vector_count(outer: Sequence[Axis], inner: Axis, lanes: int) -> Size:
    return math.prod(axis.size for axis in outer) * ceil_div(inner.size, lanes)


def unit_axis(count: int) -> Axis:
    """The one step of a nest that has no loops."""
    return Axis(1, (0,) * count)


def densest(axes: Sequence[Axis]) -> int:
    """The axis to vectorise: the last of those along which the fewest accesses jump."""

    def jumps(index: int) -> int:
        return sum(not (same(s, 0) or same(s, 1)) for s in axes[index].strides)

    return min(reversed(range(len(axes))), key=jumps)


class Frame:
    """The function `void kernel(table, part, parts)`, which does its part of the kernel's work.

    The table holds the address of the symbols' values, then that of each access, then any
    constants. `Offsets` say how many elements from its address each access has come.
    """

    def __init__(self, module: Module, kernel: Kernel, setting: Setting, cycles: Size) -> None:
        self.kernel = kernel
        self._streamed = setting.streamed
        self.accesses = kernel.accesses
        self.f = f = Function(module, "void", "ptr", "i64", "i64")
        # Fetching data from other cores takes longer than handing the work to them.
        self._cycles = cycles + 2 * GRAIN * setting.scattered
        table, self._part, self._parts = f.parameters
        self._table, self._scratch, self._stack_left = table, 0, _STACK_BYTES
        self.symbols = f.load_word("ptr", table, 0)
        f.load_symbols(self.symbols, setting.symbol_count)
        self._pointers = [f.load_word("ptr", table, 1 + n) for n in range(len(self.accesses))]
        self.origin: Offsets = [0 if a.buffer else f.size(a.offset) for a in self.accesses]
        self._numbers: list[Value] = []
        self._passed: dict[int, Value] = {}
        for place, step in enumerate(kernel.body):
            if setting.passes_numbers and isinstance(step.detail, np.floating):
                number = vectors.scalar(f, step.detail, step.dtype)
                word = 1 + len(self.accesses) + len(self._numbers)
                self._passed[place] = f.load_word(number.type, table, word)
                self._numbers.append(number)

    def scratch(self, size: int) -> Value:
        """`size` bytes of this thread's own, which start on a cache line."""
        f = self.f
        if size <= self._stack_left:
            self._stack_left -= size
            return f.stack(size)
        # Apart by a page, since a processor fetches beyond what its thread reads.
        size = (ceil_div(size, _PAGE) + 1) * _PAGE
        shared = f.load_word("ptr", self._table, 1 + len(self.accesses) + len(self._numbers))
        own = f.advance(shared, self._scratch + self._part * size)
        self._scratch += size * runtime.thread_count()
        return own

    def is_streamed(self, access: Access) -> bool:
        return access in self._streamed

    def finish(self, name: str) -> Code:
        if self._streamed:
            # Streamed stores are not ordered with the one that tells the caller that we are done.
            self.f.call("void", "llvm.x86.sse.sfence")
        self.f.do("ret void")
        return Code(self.f.module.define(self.f, name), self._cycles, self._numbers, self._scratch)

    def share(self, count: Index, grain: int = 1) -> tuple[Index, Index]:
        """This thread's range out of `count` steps. It starts at a multiple of `grain`."""
        if not is_shared(self._cycles):
            return 0, count
        return self.cut(count, grain, self._part, self._parts)

    def cut(self, count: Index, grain: int, part: Index, parts: Index) -> tuple[Index, Index]:
        grains = ceil_div(count, grain)
        start, stop = (grains * edge // parts * grain for edge in (part, part + 1))
        return self.f.least(start, count), self.f.least(stop, count)

    def moved(self, offsets: Offsets, axis: Axis, index: Index) -> Offsets:
        pairs = zip(offsets, axis.strides, strict=True)
        return [offset + index * self.f.size(stride) for offset, stride in pairs]

    def at_step(self, offsets: Offsets, axes: Sequence[Axis], step: Index) -> Offsets:
        """Where the loops over `axes` have come after so many steps in all."""
        for axis in reversed(axes[1:]):
            size = self.f.size(axis.size)
            offsets, step = self.moved(offsets, axis, step % size), step // size
        return self.moved(offsets, axes[0], step) if axes else offsets

    def nest(
        self,
        axes: Sequence[Axis],
        offsets: Offsets,
        body: Callable[[Offsets], None],
        shared: bool = False,
    ) -> None:
        """Loops over `axes`. If `shared`, the threads divide the first of them."""
        if not axes:
            return body(offsets)
        size = self.f.size(axes[0].size)
        start, stop = self.share(size) if shared else (0, size)
        self.f.repeat(
            start, stop, 1, lambda i: self.nest(axes[1:], self.moved(offsets, axes[0], i), body)
        )
        return None

    def leftover(self, start: Index, stop: Index, size: Index, lanes: int) -> Index:
        """The steps that fill no vector, in a range that `cut` took from a loop of `size`."""
        return 0 if isinstance(size, int) and size % lanes == 0 else (stop - start) % lanes

    def sweep(
        self,
        start: Index,
        stop: Index,
        size: Index,
        lanes: int,
        body: Callable[[Index, Vector | None], None],
    ) -> None:
        """Calls `body(index, mask)` for each whole vector in the range, then for what is left."""
        f = self.f
        rest = self.leftover(start, stop, size, lanes)
        f.repeat(start, stop - rest, lanes, lambda index: body(index, None))
        f.branch(
            f.compare("ne", rest, 0), lambda: body(stop - rest, vectors.first_lanes(f, rest, lanes))
        )

    def address(self, position: int, offsets: Offsets) -> Value:
        size = self.accesses[position].dtype.size
        return self.f.advance(self._pointers[position], offsets[position] * size)

    def compute(
        self,
        offsets: Offsets,
        along: Axis,
        lanes: int,
        mask: Vector | None,
        product: Vector | None = None,
    ) -> list[Vector]:
        """Runs the body on one vector, and returns what is to be stored."""
        f = self.f
        values: list[Vector] = []
        for place, step in enumerate(self.kernel.body):
            args = [values[position] for position in step.args]
            if step.primitive == "load":
                position = self.accesses.index(step.detail)
                stride = f.size(along.strides[position])
                if step.detail.buffer is None:
                    value = vectors.ramp(f, offsets[position], stride, step.dtype, lanes)
                else:
                    address = self.address(position, offsets)
                    value = vectors.load(address, step.dtype, lanes, stride, mask)
            elif place in self._passed:
                value = vectors.spread(self._passed[place], step.dtype, lanes)
            elif step.primitive == "splat":
                value = vectors.splat(f, f.size(step.detail), step.dtype, lanes)
            elif step.primitive == "product":
                assert product is not None
                value = product
            elif step.primitive == "cast":
                value = cast(args[0], step.dtype)
            elif step.primitive == "bitcast":
                value = args[0].convert("bitcast", step.dtype)
            else:
                value = PRIMITIVES[step.primitive](*args)
            values.append(value)
        return [values[position] for position, _ in self.kernel.stores]

    def store(
        self, values: Sequence[Vector], offsets: Offsets, along: Axis, mask: Vector | None
    ) -> None:
        for position, value in enumerate(values, len(self.accesses) - len(values)):
            stride = self.f.size(along.strides[position])
            address = self.address(position, offsets)
            if self.accesses[position] in self._streamed and mask is None and same(stride, 1):
                vectors.stream(value, address)
            else:
                vectors.store(value, address, stride, mask)
