"""A plan as the steps that a card is sent: launches, cuBLAS calls, loops and branches."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from keenflow.core import dtypes
from keenflow.core.shapes import Size
from keenflow.jit import memory
from keenflow.jit.cuda import blas, formulas, kernels
from keenflow.jit.cuda.writer import Address, Launch
from keenflow.jit.extents import keys
from keenflow.jit.loops import Access, Axis, Buffer, Instruction, Kernel, Plan, merge_axes, nested
from keenflow.jit.terms import row_major

# The values of the status, besides 0.
FAILED, NEEDS_ROOM = 1, 2


class Multiply(NamedTuple):
    gemm: blas.Gemm
    target: Address


class Loop(NamedTuple):
    """If the number of `turns` is known, nobody need wait for the selector."""

    selector: Buffer
    turns: Size | None
    hurried: bool
    steps: Sequence["Step"]


class Choice(NamedTuple):
    selector: Buffer
    blocks: Sequence[Sequence["Step"]]


Step: TypeAlias = Launch | Multiply | Loop | Choice


class Script:
    """It adds its own room to the plan's arena.

    A check that fails sets `status`, after which no kernel does anything. So the host need look
    only once, at the end, and no variable has changed by then.
    """

    def __init__(self, plan: Plan, is_deterministic: bool) -> None:
        self.plan = plan
        self._is_deterministic = is_deterministic
        every = list(nested(plan.kernels))
        self.status: Buffer | None = None
        if any(kernel.verdict for kernel in every):
            self.status = Buffer(dtypes.int32, (), plan.arena_bytes)
            plan.arena_bytes += memory.ALIGNMENT
        size = max(map(self._scratch_bytes, every), default=0)
        self._scratch = memory.reserve_scratch(plan, size) if size else None
        self.steps: list[Step] = [kernels.clearing(self.status)] if self.status else []
        self.steps += self._steps_of(plan.kernels)

    def _scratch_bytes(self, kernel: Kernel) -> int:
        gemm = blas.gemm_of(kernel)
        if gemm is None:
            return kernels.scratch_bytes(kernel)
        return 0 if self._own_target(kernel) else int(math.prod(kernel.shape)) * gemm.dtype.size

    def _own_target(self, kernel: Kernel) -> Address | None:
        """Where cuBLAS may store the product itself. It ignores the status, so in no variable."""
        if len(kernel.body) > 1 or len(kernel.stores) != 1:
            return None
        ((_, target),) = kernel.stores
        is_free = target.buffer not in self.plan.arguments and is_in_order(kernel.shape, target)
        return blas.address_of(target) if is_free else None

    def _steps_of(self, block: Sequence[Kernel]) -> list[Step]:
        return [step for kernel in block for step in self._steps(kernel)]

    def _steps(self, kernel: Kernel) -> Iterator[Step]:
        if kernel.verdict:
            assert self.status is not None
            code = NEEDS_ROOM if kernel.wants_room else FAILED
            yield kernels.judging(kernel.verdict, self.status, code)
        elif control := kernel.control:
            blocks = list(map(self._steps_of, control.blocks))
            if control.repeats:
                yield Loop(control.selector, control.turns, control.hurried, blocks[0])
            else:
                yield Choice(control.selector, blocks)
        elif (gemm := blas.gemm_of(kernel)) is None:
            yield kernels.launch_of(kernel, self.status, self._scratch, self._is_deterministic)
        elif target := self._own_target(kernel):
            yield Multiply(gemm, target)
        else:
            assert self._scratch is not None
            yield Multiply(gemm, Address(self._scratch))
            product = Access(self._scratch, gemm.dtype, row_major(kernel.shape), 0)
            load = Instruction("load", gemm.dtype, (), product)
            body = [load if step.primitive == "product" else step for step in kernel.body]
            yield from self._steps(dataclasses.replace(kernel, body=body, product=None))


def is_in_order(shape: Sequence[Size], access: Access) -> bool:
    """Whether the access runs through its elements as they lie in memory."""
    axes = merge_axes(list(map(Axis, shape, zip(access.strides))))
    return [keys(axis.strides) for axis in axes] in ([], [(1,)])


def launches(steps: Iterable[Step]) -> Iterator[Launch]:
    for step in steps:
        if isinstance(step, Launch):
            yield step
        elif isinstance(step, Loop):
            yield from launches(step.steps)
        elif isinstance(step, Choice):
            yield from launches(inner for block in step.blocks for inner in block)


def source_of(sources: Iterable[str]) -> str:
    """One file with each of these kernels once."""
    return "\n".join([formulas.PRELUDE, *dict.fromkeys(sources)])
