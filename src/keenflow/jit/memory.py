"""The memory plan: temporaries share one arena, and a dead one gives its place to the next."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from keenflow.core import dtypes
from keenflow.core.shapes import Size
from keenflow.jit.extents import key
from keenflow.jit.loops import Buffer, Kernel, Plan

ALIGNMENT = 64


def place_temporaries(plan: Plan) -> None:
    """Sets the offset of every temporary, and the size of the arena."""
    # The place freed last is taken first, since it is the likeliest to be in the cache still.
    free: dict[Any, list[Size]] = defaultdict(list)

    def place(kernels: Sequence[Kernel], external: Collection[Buffer]) -> None:
        uses = [[b for b in buffers_of(kernel) if b not in external] for kernel in kernels]
        last_use = {buffer: step for step, buffers in enumerate(uses) for buffer in buffers}
        for step, (kernel, buffers) in enumerate(zip(kernels, uses, strict=True)):
            for buffer in buffers:
                if buffer.offset is None:
                    room = _room(buffer)
                    if free[key(room)]:
                        buffer.offset = free[key(room)].pop()
                    else:
                        buffer.offset = plan.arena_bytes
                        plan.arena_bytes += room
            for block in kernel.control.blocks if kernel.control else ():
                place(block, set(buffers_of(kernel)))
            for buffer in buffers:
                if last_use[buffer] == step:
                    free[key(_room(buffer))].append(buffer.offset)

    place(plan.kernels, {*plan.arguments, *plan.results})


def reserve_scratch(plan: Plan, size: int) -> Buffer:
    """Room in the arena that any kernel may use while it runs."""
    if plan.scratch is None or plan.scratch.bytes < size:
        plan.scratch = Buffer(dtypes.uint8, (size,), plan.arena_bytes)
        plan.arena_bytes += _room(plan.scratch)
    return plan.scratch


def buffers_of(kernel: Kernel) -> list[Buffer]:
    """Those with memory of their own that the kernel uses, apart from its blocks' temporaries."""
    used = [kernel.verdict, *(access.buffer for access in kernel.accesses)]
    used += kernel.control.shared if kernel.control else ()
    return list(dict.fromkeys(owner for buffer in used if buffer for owner in _owners(buffer)))


def _owners(buffer: Buffer) -> list[Buffer]:
    shift = buffer.within
    return [buffer] if shift is None else [*_owners(shift.base), *_owners(shift.number)]


def _room(buffer: Buffer) -> Size:
    return (buffer.bytes + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT
