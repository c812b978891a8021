"""The loop IR: kernels over buffers, which is all that a back end has to turn into code."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from keenflow.core.dtypes import DType
from keenflow.core.lowering import Combiner, Window
from keenflow.core.shapes import Size
from keenflow.jit.extents import hint, same


class Shift(NamedTuple):
    """`stride` elements into `base` for each unit of `number`, which is kept in `range(limit)`."""

    base: "Buffer"
    number: "Buffer"
    stride: Size
    limit: Size


@dataclass(eq=False)
class Buffer:
    """An argument, a result, a temporary at `offset` in the arena, or a place `within` one."""

    dtype: DType
    shape: tuple[Size, ...]
    offset: Size = None
    within: Shift | None = None

    @property
    def bytes(self) -> Size:
        return math.prod(self.shape) * self.dtype.size

    @property
    def outermost(self) -> "Buffer":
        """The buffer with memory of its own that this one lies in, or else itself."""
        return self if self.within is None else self.within.base.outermost


@dataclass(eq=False)
class Access:
    """The element at `offset` plus the loop indices times `strides`.

    With no buffer, it is that position itself, as a number.
    """

    buffer: Buffer | None
    dtype: DType
    strides: tuple[Size, ...]
    offset: Size


class Instruction(NamedTuple):
    """One scalar step of a loop body. `args` are the positions of earlier instructions.

    Besides the primitives there are "load" (of the access in `detail`), "splat" (of the number or
    size in `detail`) and "product" (the element that the kernel's `product` or `sweep` gives).
    """

    primitive: str
    dtype: DType
    args: tuple[int, ...] = ()
    detail: Any = None


class Reduction(NamedTuple):
    """The kernel combines what it stores along `axes`; piece `p` goes `p * piece_stride` on."""

    combiner: Combiner
    axes: tuple[int, ...]
    pieces: int
    piece_stride: Size


class Product(NamedTuple):
    """A matrix product whose batch axes, rows and columns are the kernel's shape.

    The strides of `a` are over (batch..., row, depth), those of `b` over (batch..., depth, column).
    """

    a: Access
    b: Access
    depth: Size


class Sweep(NamedTuple):
    """A rule of `jit/windows.py`. The strides of each operand are over its own shape."""

    rule: str
    windows: tuple[Window, ...]
    operands: tuple[Access, ...]
    shapes: tuple[tuple[Size, ...], ...]
    # The steps of the rule for each element of the kernel's shape.
    depth: Size


class Indexed(NamedTuple):
    """At each step of the kernel's middle axis, an index takes the `moved` accesses `stride` on.

    A step whose index is not in `range(limit)` is left out.
    """

    indices: Access
    moved: tuple[Access, ...]
    stride: Size
    limit: Size


class Control(NamedTuple):
    """The code of a `Flow`. Its blocks share only the buffers in `shared` with other kernels."""

    selector: Buffer
    blocks: list[list["Kernel"]]
    shared: list[Buffer]
    repeats: bool
    hurried: bool
    turns: Size | None


class Band(NamedTuple):
    """Kernels that run in turn on a block of rows, for each index in the band's shape.

    `moves` has the strides with which their accesses go from block to block. An access that is not
    in it has a buffer of one block, which each thread has to itself.
    """

    kernels: list["Kernel"]
    moves: dict[Access, Access]


@dataclass(eq=False)
class Kernel:
    """For each index in `shape`, runs `body`, then stores. No store comes before a load."""

    shape: tuple[Size, ...]
    body: list[Instruction]
    stores: list[tuple[int, Access]]
    reduction: Reduction | None = None
    product: Product | None = None
    # Set for a check: unless this scalar is true after the kernel, the run ends.
    verdict: Buffer | None = None
    sweep: Sweep | None = None
    indexed: Indexed | None = None
    control: Control | None = None
    band: Band | None = None
    # The verdict is that of a `RoomCheck`.
    wants_room: bool = False
    # Working memory that a back end has asked for.
    scratch: Buffer | None = None

    @property
    def depth(self) -> Size:
        """How many steps it takes to make the "product" of one element."""
        source = self.product or self.sweep
        return source.depth if source else 0

    @property
    def elements(self) -> Size:
        """In a band, those of its largest kernel in all blocks."""
        inner = [kernel.elements for kernel in self.band.kernels] if self.band else [1]
        return math.prod(self.shape) * max(inner, key=hint)

    @property
    def element_accesses(self) -> list[Access]:
        loads = [step.detail for step in self.body if step.primitive == "load"]
        return loads + [access for _, access in self.stores]

    @property
    def accesses(self) -> list[Access]:
        if self.band:
            return list(self.band.moves.values())
        factors = [self.product.a, self.product.b] if self.product else []
        indices = [self.indexed.indices] if self.indexed else []
        operands = self.sweep.operands if self.sweep else ()
        return [*indices, *factors, *operands, *self.element_accesses]


def nested(kernels: Sequence[Kernel]) -> Iterator[Kernel]:
    """The kernels, and those of their blocks at any depth."""
    for kernel in kernels:
        yield kernel
        for block in kernel.control.blocks if kernel.control else ():
            yield from nested(block)


@dataclass
class Plan:
    """One native call. It may overwrite an argument only if that is a variable's array."""

    arguments: list[Buffer]
    results: list[Buffer]
    kernels: list[Kernel] = field(default_factory=list)
    arena_bytes: Size = 0
    scratch: Buffer | None = None

    @property
    def has_loops(self) -> bool:
        return any(kernel.control and kernel.control.repeats for kernel in nested(self.kernels))


class Axis(NamedTuple):
    """One loop of a nest, with the stride of each access along it."""

    size: Size
    strides: tuple[Size, ...]
    reduced: bool = False


def merge_axes(axes: Sequence[Axis]) -> list[Axis]:
    """Drops loops of one step, and joins neighbours that every access runs through evenly."""
    merged: list[Axis] = []
    for axis in axes:
        if same(axis.size, 1):
            continue
        if merged and merged[-1].reduced == axis.reduced:
            pairs = zip(merged[-1].strides, axis.strides, strict=True)
            if all(same(outer, inner * axis.size) for outer, inner in pairs):
                merged[-1] = axis._replace(size=merged[-1].size * axis.size)
                continue
        merged.append(axis)
    return merged


def split_axes(axes: Sequence[Axis], shape: Sequence[Size]) -> list[Axis] | None:
    """Loops over `shape` that visit the same elements in the same order, if there are any."""
    found: list[Axis] = []
    remaining = list(shape)
    for axis in reversed(merge_axes(axes)):
        covered: Size = 1
        while not same(covered, axis.size):
            if not remaining:
                return None
            found.append(Axis(remaining.pop(), tuple(step * covered for step in axis.strides)))
            covered *= found[-1].size
    if not all(same(size, 1) for size in remaining):
        return None
    return [Axis(1, (0,) * len(axes[0].strides))] * len(remaining) + found[::-1]
