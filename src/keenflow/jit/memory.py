"""The memory plan: temporaries share one arena, and a dead one gives its place to the next."""

from collections import defaultdict
from typing import Any

from keenflow.core.shapes import Size
from keenflow.jit.extents import key
from keenflow.jit.loops import Buffer, Kernel, Plan

ALIGNMENT = 64


def place_temporaries(plan: Plan) -> None:
    """Sets the offset of every temporary, and the size of the arena."""
    external = {*plan.arguments, *plan.results}
    uses = [[b for b in _buffers(kernel) if b not in external] for kernel in plan.kernels]
    last_use = {buffer: step for step, buffers in enumerate(uses) for buffer in buffers}
    # The place freed last is taken first, since it is the likeliest to be in the cache still.
    free: dict[Any, list[Size]] = defaultdict(list)
    for step, buffers in enumerate(uses):
        for buffer in buffers:
            if buffer.offset is None:
                room = _room(buffer)
                if free[key(room)]:
                    buffer.offset = free[key(room)].pop()
                else:
                    buffer.offset = plan.arena_bytes
                    plan.arena_bytes += room
        for buffer in buffers:
            if last_use[buffer] == step:
                free[key(_room(buffer))].append(buffer.offset)


def _buffers(kernel: Kernel) -> list[Buffer]:
    used = [kernel.verdict, *(access.buffer for access in kernel.accesses)]
    return list(dict.fromkeys(filter(None, used)))


def _room(buffer: Buffer) -> Size:
    return (buffer.bytes + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT
